"""Gradient boosting as a pure function."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgd.boosting import faults, running
from jaxgd.boosting.model import Fit, Model
from jaxgd.boosting.problem import Posed, pose
from jaxgd.boosting.settings import Settings
from jaxgd.rows import Data
from jaxgd.runtime import devices, memory
from jaxgd.runtime.progress import Bar
from jaxgd.runtime.staging import is_tracing

_IF_TOO_LARGE = (
    "Pass X as a NumPy array, of which a device keeps only a byte to a cell; share its rows with "
    "devices='all'; or lower max_depth."
)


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
            100 rounds on all columns by default; and `n_classes`; `categories`, a dict from each
            categorical column to its number of levels, which X numbers from 0; `key`; and `dtype`.

    >>> import jax, jax.numpy as jnp, jaxgd
    >>> def last_loss(rate):
    ...     fit = jaxgd.boosting.fit([[0], [1]], [0, 4], n_estimators=2, learning_rate=rate)
    ...     return fit.curve[-1]
    >>> print(jax.vmap(last_loss)(jnp.array([0.5, 1.0])))
    [0.125 0.   ]
    """
    chosen, data = Settings(**settings), Data(X, y, sample_weight, offset)
    with memory.advising(_IF_TOO_LARGE), devices.using(chosen.devices) as mesh:
        return _boost(pose(data, validation, start, chosen, mesh), start, chosen)


def _boost(posed: Posed, start: Model | None, chosen: Settings) -> Fit:
    problem, first, model, layout, valid = posed
    bar = Bar() if chosen.progress else None
    if is_tracing(problem, first):
        state, log = running.at_once(problem, first, chosen.n_estimators, bar)
        success, count = valid & state.watch.is_finite, chosen.n_estimators
        constant: Any = jnp.where(success, state.origin.constant, np.nan)
        rounds, stride = state.watch.best_round, state.origin.pace.length
    else:
        state, log = running.in_slices(problem, first, bar)
        if not state.watch.is_finite:
            raise faults.not_finite(problem, state, layout)
        kept = state.origin.constant, state.watch.best_round, state.origin.pace.length
        constant, rounds, stride = jax.tree.map(np.array, kept)
        success, count = np.True_, rounds - problem.schedule.first

    members = jax.tree.map(lambda part: part[:count], log.members)
    if start is not None:
        members = jax.tree.map(functools.partial(_joined, start.rounds), start.members, members)
    model = dataclasses.replace(
        model, constant=constant, members=members, rounds=rounds, stride=stride
    )
    held_out = None if problem.objective.validation is None else log.losses[:, 1]
    return Fit(model, log.losses[:, 0], held_out, success)


def _joined(count: Any, earlier: Any, later: Any) -> Any:
    """`later` after the first `count` of `earlier`."""
    if isinstance(later, np.ndarray):
        return np.concatenate([np.asarray(earlier[:count], later.dtype), later])
    whole = jnp.concatenate([earlier.astype(later.dtype), later])
    return jax.lax.dynamic_update_slice_in_dim(whole, later, count, 0)
