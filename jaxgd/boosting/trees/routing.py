"""Send rows down a tree.

A tree's splits lie in a heap: the root is node 1, and the children of node i are 2i and 2i + 1. A
node without a split sends all its rows left. A row's position counts from the left of its level.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting.trees.splits import Split
from jaxgd.runtime.gathering import entry, pick

_AT_ONCE = 4  # nodes in a sweep
_MOST_SWEPT = 2**7  # leaves; with more, a CPU is faster to look up each row's split


def at_the_root(splits: Split, rows: int) -> Array:
    return jnp.zeros(rows, np.uint8 if len(splits.column) <= _MOST_SWEPT else np.int32)


def leaves(table: Array, splits: Split) -> Array:
    """The leaf of each row of a (columns, rows) `table`."""
    depth = len(splits.column).bit_length() - 1
    if depth == 1:
        root = jax.tree.map(lambda part: part[1], splits)
        return goes_right(entry(table, root.column), root).astype(np.uint8)

    def step(level: Array, positions: Array) -> Array:
        return descend(table, splits, level, positions)

    return lax.fori_loop(np.int32(0), np.int32(depth), step, at_the_root(splits, table.shape[1]))


def descend(table: Array, splits: Split, level: Array, positions: Array) -> Array:
    """The rows' positions one level further down."""
    inputs = table, splits, (1 << level).astype(np.int32), positions
    if positions.dtype != np.uint8:
        return by_row(*inputs)
    return lax.platform_dependent(*inputs, cpu=by_node, default=by_row)


def goes_right(bins: Any, split: Split) -> Any:
    return (bins > split.threshold) | ((bins == 0) & split.missing_go_right)


def by_node(table: Array, splits: Split, width: Array, positions: Array) -> Array:
    """Sweep all rows for each node, from the right, which a CPU does 32 rows at a time."""

    def sweep(count: Array, positions: Array) -> Array:
        moved = positions
        for place in range(_AT_ONCE):
            position = width - 1 - _AT_ONCE * count - place  # if negative, no row has it
            split = jax.tree.map(lambda part, p=position: entry(part, width + p), splits)
            side = goes_right(entry(table, split.column), split).astype(np.uint8)
            moved = jnp.where(positions == position.astype(np.uint8), 2 * positions + side, moved)
        return moved

    return lax.fori_loop(np.int32(0), lax.div(width - 1, np.int32(_AT_ONCE)) + 1, sweep, positions)


def by_row(table: Array, splits: Split, width: Array, positions: Array) -> Array:
    split = jax.tree.map(lambda part: pick(part, width + positions.astype(np.int32)), splits)
    bins = jnp.take_along_axis(table, split.column[None], axis=0, mode="promise_in_bounds")[0]
    return 2 * positions + goes_right(bins, split).astype(positions.dtype)


def leaves_of_many(read: Callable[[Any], Any], splits: Split, rows: int) -> Any:
    """(trees, rows), from (trees, nodes) splits, and in NumPy if they are.

    `read` gives the bins in (trees, rows) columns.
    """
    (trees, size), xp = splits.column.shape, splits.column.__array_namespace__()
    heaps = size * xp.arange(trees, dtype=np.int32)[:, None]
    nodes = xp.ones((trees, rows), np.int32)
    for _ in range(size.bit_length() - 1):
        places = heaps + nodes
        split = Split(*(pick(part.ravel(), places) for part in splits))
        nodes = 2 * nodes + goes_right(read(split.column), split)
    return nodes - size
