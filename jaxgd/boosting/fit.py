"""Gradient boosting as a pure function."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgd.boosting import rounds
from jaxgd.boosting.model import Fit, Model
from jaxgd.boosting.problem import pose
from jaxgd.boosting.rounds import Log, Problem, Start, State
from jaxgd.boosting.settings import Settings
from jaxgd.rows import Data
from jaxgd.runtime import cache
from jaxgd.runtime.looping import batchable, without_derivatives
from jaxgd.runtime.progress import Bar
from jaxgd.runtime.slices import run_in_slices
from jaxgd.runtime.staging import is_tracing


def fit(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    start: Model | None = None,
    validation: Data | None = None,
    **settings: Any,
) -> Fit:
    """Boost a model of `y`. It composes with `jit` and `vmap`.

    Args:
        X: (rows, columns) numbers, with NaN where one is missing.
        y: (rows,) or (rows, targets). With `n_classes`, the number of each row's class.
        sample_weight: (rows,). Only their ratios matter.
        offset: (rows,) or (rows, outputs), added to the raw scores.
        start: A model to add `n_estimators` more rounds to.
        validation: Rows on which to stop early. The model keeps its best round. With
            `keeps_best=False` their loss is only recorded.
        **settings: Those of `BoostingRegressor` that are not about tables or held-out rows, with
            100 rounds at a rate of 0.1 by default; and `n_classes`; `categories`, a dict from each
            categorical column to its number of levels, which X numbers from 0; `key`; and `dtype`.

    >>> import jax, jax.numpy as jnp, jaxgd
    >>> def last_loss(rate):
    ...     fit = jaxgd.boosting.fit([[0], [1]], [0, 4], n_estimators=2, learning_rate=rate)
    ...     return fit.curve[-1]
    >>> print(jax.vmap(last_loss)(jnp.array([0.5, 1.0])))
    [0.125 0.   ]
    """
    chosen = Settings(**settings)
    problem, first, model, valid = pose(
        Data(X, y, sample_weight, offset), validation, start, chosen
    )
    bar = Bar() if chosen.progress else None
    if is_tracing(problem, first):
        problem = dataclasses.replace(problem, room=chosen.n_estimators + 1)
        run = without_derivatives(batchable(_whole, _whole), "boosting.fit")
        state, log = run((problem, first))
        count, success = chosen.n_estimators, valid & state.watch.is_finite
        constant = jnp.where(success, state.origin.constant, np.nan)
        if bar:
            bar.report_from_device(
                state.watch.round - 1,
                problem.schedule.last,
                jnp.nanmin(log.losses[:, 0]),
                jnp.bool(False),
            )
        kept, xp = state.watch.best_round, jnp
    else:
        try:
            state, log = _in_slices(problem, first, bar)
        finally:
            if bar:
                bar.close()
        if not state.watch.is_finite:
            raise _fault(problem, state, np.shape(y)[0])
        kept, constant, success, xp = (
            np.array(state.watch.best_round),
            np.array(state.origin.constant),
            np.True_,
            np,
        )
        count = kept - problem.schedule.first

    members = jax.tree.map(lambda part: part[:count], log.members)
    if start is not None:
        members = jax.tree.map(
            lambda *parts: _joined(xp, *parts, start.rounds), start.members, members
        )
    model = dataclasses.replace(model, constant=constant, members=members, rounds=kept)
    return Fit(model, log.losses[:, 0], None if validation is None else log.losses[:, 1], success)


def _whole(inputs: tuple[Problem, Start]) -> tuple[State, Log]:
    problem, first = inputs
    return cache.call(
        rounds.advance, problem, cache.call(rounds.begin, problem, first), problem.room
    )


def _in_slices(problem: Problem, first: Start, bar: Bar | None) -> tuple[State, Log]:
    begin, advance = (cache.jitted(f, problem, {}) for f in (_begin, _advance))
    begin.compile_beside(advance, (problem, first), np.int32(0))
    (state,), logs = begin.run((problem, first)), []

    def run(count: np.int32) -> bool:
        nonlocal state
        before = int(state.watch.round)
        state, log = advance.run((problem, first), state, count)
        done, is_running = int(state.watch.round), bool(state.watch.is_running)
        logs.append(jax.tree.map(lambda part: np.array(np.asarray(part)[: done - before]), log))
        if bar:
            bar.report(
                done - (not is_running), problem.schedule.last, logs[-1].losses[-1, 0], is_running
            )
        return is_running

    run_in_slices(run, most=problem.room)
    return state, jax.tree.map(lambda *parts: np.concatenate(parts), *logs)


def _begin(inputs: tuple[Problem, Start]) -> tuple[State]:
    return (rounds.begin(*inputs),)


def _advance(inputs: tuple[Problem, Start], state: State, count: Any) -> tuple[State, Log]:
    return rounds.advance(inputs[0], state, count)


def _joined(xp: Any, earlier: Any, later: Any, count: Any) -> Any:
    """`later` after the first `count` of `earlier`."""
    if xp is np:
        return np.concatenate([np.asarray(earlier[:count], later.dtype), later])
    whole = jnp.concatenate([earlier.astype(later.dtype), later])
    return jax.lax.dynamic_update_slice_in_dim(whole, later, count, 0)


def _fault(problem: Problem, state: State, training_rows: int) -> ValueError:
    objective, round = problem.objective, int(state.watch.round)
    values, slopes = map(np.asarray, objective.slopes(state.scores))
    counts = (
        np.asarray(
            objective.weights + (0 if objective.validation is None else objective.validation)
        )
        > 0
    )
    is_bad = counts & ~(np.isfinite(values) & np.isfinite(slopes).all(axis=0))
    if not is_bad.any():
        return ValueError(
            f"The sum of the loss overflows in round {round}. Rescale it, or use float64."
        )
    row = int(np.argmax(is_bad))
    where = f"row {row}" if row < training_rows else f"validation row {row - training_rows}"
    score, target = np.asarray(state.scores)[:, row].squeeze(), np.asarray(objective.targets)[row]
    if np.isfinite(slopes[:, row]).all() or np.isinf(values[row]):
        what, advice = (
            "loss",
            "It must take any raw score and have a minimum; a lower learning_rate may help.",
        )
    else:
        what, advice = (
            "loss's gradient",
            "The usual cause is sqrt or log at zero or below, even in the unused branch of jnp.where.",
        )
    return ValueError(
        f"The {what} is not finite (NaN or infinite) in round {round}, at {where}, where the "
        f"prediction is {score} and the target is {target}. {advice}"
    )
