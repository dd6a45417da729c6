"""Say where a fit met a number that is not finite."""

import numpy as np

from jaxgd.boosting.rounds import Problem, State

_ADVICE = {
    "loss": "It must take any raw score and have a minimum. A lower learning_rate may help.",
    "loss's gradient": (
        "The usual cause is sqrt or log at zero or below, even in the unused branch of jnp.where."
    ),
    "learner's prediction": "Check the learner, and that X holds nothing that it cannot read.",
}


def not_finite(problem: Problem, state: State, training_rows: int) -> ValueError:
    objective, round, scores = problem.objective, int(state.watch.round), np.asarray(state.scores)
    values, slopes = map(np.asarray, objective.slopes(state.scores))
    held = 0 if objective.validation is None else np.asarray(objective.validation)
    has_slopes = np.isfinite(slopes).all(axis=0)
    is_bad = (np.asarray(objective.weights) + held > 0) & ~(np.isfinite(values) & has_slopes)
    if not is_bad.any():
        return ValueError(f"The sum of the loss overflows in round {round}. Rescale it.")

    row = int(np.argmax(is_bad))
    what = "loss" if has_slopes[row] or np.isinf(values[row]) else "loss's gradient"
    if round > 1 and np.isnan(scores[:, row]).any():
        what, round = "learner's prediction", round - 1
    where = f"row {row}" if row < training_rows else f"validation row {row - training_rows}"
    return ValueError(
        f"The {what} is NaN or infinite in round {round}, at {where}, where the prediction is "
        f"{scores[:, row].squeeze()} and the target is {np.asarray(objective.targets)[row]}. "
        + _ADVICE[what]
    )
