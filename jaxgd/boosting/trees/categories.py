"""Give each tree its own order of each categorical column's levels.

The best split of a set of levels lies in their order by Newton step (Fisher, 1958). So before a
tree is grown each level gets a bin by its step, and the tree treats the column as numbers.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting.trees import histograms
from jaxgd.boosting.trees.binning import MOST_BINS, Binned, Bins
from jaxgd.runtime import across
from jaxgd.runtime.gathering import pick

_PRIOR = 10  # rows of typical curvature, which keep a rare level near the middle


def order(bins: Bins, binned: Binned, slopes: Array, curvatures: Array) -> Array:
    """(levels,) uint8: the bin of each level."""
    if not bins.categorical:
        return jnp.zeros(0, np.uint8)

    def add(sums: Array, levels: Array) -> tuple[Array, None]:
        return sums + jnp.stack(histograms.of_groups(levels, bins.room, slopes, curvatures)), None

    sums = lax.scan(add, jnp.zeros((2, bins.room), slopes.dtype), binned.levels)[0]
    slope, curvature = across.total(sums)
    owner, columns = owners(bins), len(bins.categorical)
    steps = -slope / (curvature + _PRIOR)
    low, high = (
        f(steps, owner, columns)[owner] for f in (jax.ops.segment_min, jax.ops.segment_max)
    )
    share = jnp.where(high > low, (steps - low) / (high - low), 0)
    is_missing = jnp.arange(bins.room) == jnp.asarray(bins.starts)[owner]
    is_known = ~is_missing & (curvature > 0)
    return jnp.where(is_known, 1 + jnp.round(share * (MOST_BINS - 1)), 0).astype(np.uint8)


def owners(bins: Bins) -> Array:
    """(levels,): the place of each level's column among the categorical ones."""
    return jnp.searchsorted(bins.starts[1:-1], jnp.arange(bins.room), "right", method="compare_all")


def table(bins: Bins, binned: Binned, order: Any) -> Array:
    """(columns, rows): the bins as the tree with this `order` sees them."""
    if not bins.categorical:
        return binned.bins
    return binned.bins.at[np.array(bins.categorical)].set(pick(order, binned.levels))


def cells(bins: Bins, binned: Binned, orders: Any, columns: Any) -> Any:
    """The entries of many trees' `table`s in (trees, rows) `columns`. In NumPy if those are."""
    xp = columns.__array_namespace__()
    trees, rows = (xp.arange(count, dtype=np.int32) for count in columns.shape)
    found = binned.bins[columns, rows]
    if not bins.categorical:
        return found
    owner = np.full(len(binned.bins), -1, np.int32)
    owner[list(bins.categorical)] = range(len(bins.categorical))
    owner = pick(owner, columns)
    return xp.where(owner < 0, found, orders[trees[:, None], binned.levels[owner, rows]])
