"""Where a fit begins, and the sizes of things there. Nothing here reads the features."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.linear.data.table import Rows, Table
from jaxgd.losses.derivatives import RowLoss
from jaxgd.runtime import across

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

    def needed(self, width: Array) -> Array:
        """This width of smoothing, or zero if the loss itself is about as smooth."""
        return jnp.where(width <= 5 * self.bluntness, 0, width)


def survey(table: Table, loss: RowLoss, has_intercept: Array) -> Origin:
    dtype, every = table.weights.dtype, _without_features(table)
    places = (np.arange(_SAMPLE, dtype=dtype) / _SAMPLE * table.size).astype(np.int32)
    places = jnp.where(table.share(table.weights, places) > 0, places, table.heaviest())
    some = jax.tree.map(lambda array: table.share(array, places), every)

    # Not a literal zero, or XLA would work out every row's loss while it compiles.
    score, spread = jnp.full(loss.shape, 0 * has_intercept), jnp.ones((), dtype)
    if table.targets.shape[1:] == loss.shape:
        score = jnp.where(has_intercept > 0, _constant(every, some, loss), 0)
        spread = typical(across.total(distances(every, _scores(every, loss, score))))

    values, slopes, _ = loss.slopes(_scores(every, loss, score), table.targets)
    fun, slope = _mean(every, values), _mean(every, abs(slopes)).sum()
    # Under a link, scores are not in the target's units.
    spread = jnp.fmin(spread, jnp.maximum(abs(fun) / slope, 1))

    bluntness = jnp.zeros((), dtype)
    if loss.can_be_smoothed:
        few = jax.tree.map(lambda array: array[:: _SAMPLE // _PROBES], some)
        here = _scores(few, loss, score)
        reach = 2 * abs(few.targets - here) + 4 * spread
        bluntness = loss.bluntness(here - reach, here + reach, few.targets)
    return Origin(score, fun, spread, slope, bluntness)


def distances(rows: Rows, scores: Array) -> Array:
    """Two sums over the rows, for `typical`."""
    gaps = abs(rows.targets - scores)
    is_apart = (gaps > 0).astype(gaps.dtype)
    return jnp.stack(
        [rows.weigh(each).sum() for each in (jnp.log(gaps + (1 - is_apart)), is_apart)]
    )


def typical(sums: Array) -> Array:
    """The geometric mean of the distances that are not zero, which no outlier moves far."""
    return jnp.where(sums[1] > 0, jnp.exp(sums[0] / sums[1]), 1)


def mean_loss(table: Table, loss: RowLoss, constant: Array) -> Array:
    return _mean_loss(_without_features(table), loss, constant)


def _constant(every: Rows, some: Rows, loss: RowLoss) -> Array:
    """The best of a few. Which suits the loss and its link, the loss itself says."""
    zero = jnp.zeros(loss.shape, every.weights.dtype)
    target, shift, factor = _mean(every, every.targets), zero, zero + 1
    if every.offsets is not None:
        shift, factor = _mean(every, every.offsets), _mean(every, jnp.exp(every.offsets))
    candidates = jnp.stack([zero, target - shift, jnp.log(target / factor)])
    if loss.may_have_kinks or not loss.is_built_in:  # an outlier may have carried off the mean
        singles = (some.targets - _scores(some, loss, zero))[:: _SAMPLE // _CANDIDATES]
        candidates = jnp.concatenate([candidates, singles])
    values = jax.vmap(lambda constant: _mean_loss(some, loss, constant))(candidates)
    is_finite = jnp.isfinite(values + candidates.reshape(len(values), -1).sum(axis=1))
    return candidates[jnp.argmin(jnp.where(is_finite, values, np.inf))]


def _without_features(table: Table) -> Rows:
    return Rows(None, table.targets, table.weights, table.offsets)  # type: ignore[arg-type]


def _scores(rows: Rows, loss: RowLoss, constant: Array) -> Array:
    scores = constant if rows.offsets is None else constant + rows.offsets
    return jnp.broadcast_to(scores, (len(rows.weights), *loss.shape))


def _mean(rows: Rows, values: Array) -> Array:
    total, weight = across.total((rows.weigh(values).sum(axis=0), rows.weights.sum()))
    return total / weight


def _mean_loss(rows: Rows, loss: RowLoss, constant: Array) -> Array:
    return _mean(rows, loss.slopes(_scores(rows, loss, constant), rows.targets)[0])
