"""The best split of each node, from its histograms."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.boosting.trees import histograms

NO_SPLIT = 255  # a threshold that no bin is above
_NO_CURVATURE = 1e-12  # in typical rows; float32 can still multiply three such numbers
_TIE = {4: 1e-6, 8: 1e-10}  # by the bytes in a number: gains as near as this differ by rounding


class Rules(NamedTuple):
    """Which splits are allowed, and how they are scored."""

    l2: Any  # in rows of typical curvature
    least_rows: Any
    monotone: Any  # (columns,) of -1, 0 and 1, or None
    column_share: Any  # or None for all


class Split(NamedTuple):
    """Each has an entry for each node. Bins above the threshold go right."""

    column: Array
    threshold: Array
    missing_go_right: Array
    gain: Array


def best(sums: Array, rules: Rules, lots: Array) -> tuple[Split, Array]:
    """The splits, and the (nodes, 2) counts of their sides, from (bins, 3, columns, nodes) sums.

    (columns, nodes) `lots` from 0 to 1 draw the columns that a node may use. Among ties the
    first column wins, so that rounding does not decide.
    """
    lefts, rules = histograms.running(sums), rules._replace(l2=rules.l2.astype(sums.dtype))
    bins, _, _, nodes = lefts.shape
    tie, signs = 1 - _TIE[sums.dtype.itemsize], rules.monotone
    merits = jnp.maximum(*_merits(lefts, rules, None if signs is None else signs[:, None])).max(0)
    if rules.column_share is not None:
        merits = jnp.where((lots < rules.column_share) | (lots == lots.min(axis=0)), merits, -1)
    column = _first(merits >= tie * merits.max(axis=0))

    # Only for the chosen column is it worth finding where the best merit lies.
    left = jnp.take_along_axis(lefts, column[None, None, None], 2, mode="promise_in_bounds")[
        :, :, 0
    ]
    merits = jnp.concatenate(_merits(left, rules, None if signs is None else signs[column]))
    merit = merits.max(axis=0)
    place = _first(merits >= tie * merit)
    missing_go_right, threshold = place >= bins, place & bins - 1

    counts, (slope, curvature, count) = left[:, 2], left[-1]
    below = counts[threshold, jnp.arange(nodes)]
    on_the_left = below - missing_go_right * counts[0]
    # Unseen values go the nearer way across empty bins, and unseen missing ones the commoner way.
    threshold = jnp.where(threshold > 0, threshold + _first(counts > below + 0.5) - 1 >> 1, 0)
    missing_go_right |= (counts[0] < 0.5) & (2 * on_the_left < count)

    gain = merit - _alone(slope, curvature, rules.l2)
    is_split = gain > (1 - tie) * merit
    split = Split(
        jnp.where(is_split, column, 0),
        jnp.where(is_split, threshold, NO_SPLIT).astype(np.uint8),
        is_split & missing_go_right,
        jnp.where(is_split, gain, 0).astype(np.float32),
    )
    return split, is_split[:, None] * jnp.stack([on_the_left, count - on_the_left], axis=1)


def gain(slopes: Array, curvatures: Array, l2: Any) -> Array:
    """Of one split, from the sums on its two sides."""
    return _alone(slopes, curvatures, l2).sum() - _alone(slopes.sum(), curvatures.sum(), l2)


def _alone(slope: Array, curvature: Array, l2: Any) -> Array:
    return slope**2 / jnp.maximum(curvature + l2, _NO_CURVATURE)


def _merits(lefts: Array, rules: Rules, signs: Any) -> list[Array]:
    """Twice what Newton steps on both sides would gain, with missing values left and right."""
    left, whole, missing = (
        [part[:, i] for i in range(3)] for part in (lefts, lefts[-1:], lefts[:1])
    )
    l2, least = (jnp.asarray(a, lefts.dtype) for a in (rules.l2, rules.least_rows - 0.5))
    rounding = _TIE[lefts.dtype.itemsize] * whole[1] + _NO_CURVATURE

    def merit(*left: Array) -> Array:
        right = [all_rows - these for all_rows, these in zip(whole, left, strict=True)]
        a, b = (jnp.maximum(side[1] + l2, rounding) for side in (left, right))
        is_allowed = (left[2] >= least) & (right[2] >= least)
        if signs is not None:
            is_allowed &= signs * (left[0] * b - right[0] * a) >= 0
        return jnp.where(is_allowed, (left[0] ** 2 * b + right[0] ** 2 * a) / (a * b), 0)

    return [merit(*left), merit(*(a - b for a, b in zip(left, missing, strict=True)))]


def _first(holds: Array) -> Array:
    """Along the first axis, or the last place if it holds nowhere. `argmax` is slower."""
    return jnp.where(holds, jnp.arange(len(holds), dtype=np.int32)[:, None], len(holds) - 1).min(0)
