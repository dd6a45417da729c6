"""Where a fit begins, and the sizes of things there. Nothing here reads the features."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.linear.data.features import take
from jaxgd.linear.data.table import Rows, Table
from jaxgd.losses.derivatives import RowLoss

_SAMPLE, _CANDIDATES, _PROBES = 256, 5, 8


class Origin(NamedTuple):
    score: Array  # a good constant
    fun: Array  # the mean loss there
    spread: Array  # how far a typical score has to move
    slope: Array  # the mean size of the slopes
    bluntness: Array  # as `RowLoss.bluntness`

    @property
    def stake(self) -> Array:
        """About how much the loss can fall. No outlier inflates it, nor a constant in the loss."""
        return self.slope * self.spread


def survey(table: Table, loss: RowLoss, has_intercept: Array) -> Origin:
    dtype = table.weights.dtype
    every = Rows(None, *table[1:4])  # type: ignore[arg-type]
    # Any row without weight gives way to one that has some.
    places = (jnp.linspace(0, 1, _SAMPLE, endpoint=False, dtype=dtype) * table.count).astype(
        np.int32
    )
    places = jnp.where(
        take(table.weights, places) > 0, places, jnp.argmax(table.weights).astype(np.int32)
    )
    some: Rows = jax.tree.map(lambda array: take(array, places), every)

    def scores(rows: Rows, constant: Array) -> Array:
        shape = len(rows.weights), *loss.shape
        return jnp.broadcast_to(constant + (0 if rows.offsets is None else rows.offsets), shape)

    def mean(rows: Rows, values: Array) -> Array:
        return rows.weigh(values).sum(axis=0) / rows.weights.sum()

    score, spread = jnp.zeros(loss.shape, dtype), jnp.ones((), dtype)
    is_regression = table.targets.shape[1:] == loss.shape
    if is_regression:
        # Which of these suits the loss and its link, the loss itself says.
        target, offsets = mean(every, table.targets), scores(every, score)
        logarithm = jnp.log(target) - (
            0 if table.offsets is None else jnp.log(mean(every, jnp.exp(offsets)))
        )
        candidates = jnp.stack([score, target - mean(every, offsets), logarithm])
        if loss.may_have_kinks:  # an outlier may have carried off the mean
            singles = (some.targets - scores(some, score))[:: _SAMPLE // _CANDIDATES]
            candidates = jnp.concatenate([candidates, singles])
        candidates = jnp.where(has_intercept > 0, candidates, 0)
        values = jax.vmap(lambda c: mean(some, loss.slopes(scores(some, c), some.targets)[0]))(
            candidates
        )
        score = candidates[jnp.argmin(jnp.where(jnp.isfinite(values), values, np.inf))]

        distances = abs(table.targets - scores(every, score))
        is_apart = (distances > 0).astype(dtype)
        logs = mean(every, jnp.log(distances + (1 - is_apart))).sum() / mean(every, is_apart).sum()
        spread = jnp.where(jnp.isnan(logs), 1, jnp.exp(logs))

    values, slopes, _ = loss.slopes(scores(every, score), table.targets)
    fun, slope = mean(every, values), mean(every, abs(slopes)).sum()
    # Under a link, scores are not in the target's units.
    spread = jnp.fmin(spread, jnp.maximum(abs(fun) / slope, 1))

    bluntness = jnp.zeros((), dtype)
    if loss.may_have_kinks and not loss.shape:
        here, targets = (
            array[:: _SAMPLE // _PROBES] for array in (scores(some, score), some.targets)
        )
        reach = 2 * abs(targets - here) + 4 * spread
        bluntness = loss.bluntness(here - reach, here + reach, targets)
    return Origin(score, fun, spread, slope, bluntness)
