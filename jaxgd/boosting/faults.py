"""Say where a fit met a number that is not finite."""

from typing import Any

import jax
import numpy as np

from jaxgd.boosting.layout import Layout
from jaxgd.boosting.objective import Objective
from jaxgd.boosting.rounds import Problem, State
from jaxgd.runtime import dealing, devices, processes

_ADVICE = {
    "loss": "It must take any raw score and have a minimum. A lower learning_rate may help.",
    "loss's gradient": (
        "The usual cause is sqrt or log at zero or below, even in the unused branch of jnp.where."
    ),
    "learner's prediction": "Check the learner, and that X holds nothing that it cannot read.",
}


def not_finite(problem: Problem, state: State, layout: Layout) -> ValueError:
    def of_this_process(leaf: Any) -> Any:
        return dealing.held(leaf) if devices.is_dealt(leaf) else leaf

    objective, round = jax.tree.map(of_this_process, problem.objective), int(state.watch.round)
    found = _bad_row(objective, dealing.held(state.scores, 1), round, layout)
    for process, message in enumerate(processes.gathered(found)):
        if message:
            return ValueError(found or f"On process {process}: {message}")
    return ValueError(f"The sum of the loss overflows in round {round}. Rescale it.")


def _bad_row(objective: Objective, scores: Any, round: int, layout: Layout) -> str | None:
    values, slopes = map(np.asarray, objective.slopes(scores))
    held = 0 if objective.validation is None else np.asarray(objective.validation)
    has_slopes = np.isfinite(slopes).all(axis=0)
    is_bad = (np.asarray(objective.weights) + held > 0) & ~(np.isfinite(values) & has_slopes)
    if not is_bad.any():
        return None

    row = int(np.argmax(is_bad))
    what = "loss" if has_slopes[row] or np.isinf(values[row]) else "loss's gradient"
    if round > 1 and np.isnan(scores[:, row]).any():
        what, round = "learner's prediction", round - 1
    where = layout.name(row)
    return (
        f"The {what} is NaN or infinite in round {round}, at {where}, where the prediction is "
        f"{scores[:, row].squeeze()} and the target is {np.asarray(objective.targets)[row]}. "
        + _ADVICE[what]
    )
