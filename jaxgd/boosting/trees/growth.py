"""Grow a tree's splits, a level at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting.trees import histograms, routing, splits
from jaxgd.boosting.trees.splits import NO_SPLIT, Rules, Split
from jaxgd.runtime import hashing
from jaxgd.runtime.gathering import pick, stored

_CELL = 5  # what a cell of a histogram costs to search, in rows added to one
_MOST_CELLS = 2**23


class Growth(NamedTuple):
    splits: Split  # (2 ** depth,), as a heap
    counts: Array  # (2 ** depth, 2): the rows on each side of each split


def bare(depth: int) -> Split:
    size = 2**depth
    threshold = jnp.full(size, NO_SPLIT, np.uint8)
    return Split(
        jnp.zeros(size, np.int32), threshold, jnp.zeros(size, bool), jnp.zeros(size, np.float32)
    )


def grow(
    table: Array, terms: Array, depth: int, bins: int, rules: Rules, seed: Array
) -> tuple[Split, Array]:
    """The splits, and each row's leaf, from a (columns, rows) `table` and (rows, 4) `terms`.

    One pass over the rows serves `width` nodes, so that every level runs the same code, and nodes
    too small to split cost nothing.
    """
    size, width = 2**depth, _width(len(table), table.shape[1], depth, bins)
    places = jnp.arange(size // 2, dtype=np.int32)

    def split_level(level: Array, state: tuple[Growth, Array]) -> tuple[Growth, Array]:
        growth, positions = state
        nodes = (1 << level).astype(np.int32) + places
        is_open = (places < 1 << level) & (
            pick(growth.counts.ravel(), nodes) > 2 * rules.least_rows - 0.5
        )
        ranks = jnp.where(is_open, jnp.cumsum(is_open, dtype=np.int32) - 1, size)

        def split_some(turn: Array, growth: Growth) -> Growth:
            slots = jnp.where(
                (ranks >= turn * width) & (ranks < (turn + 1) * width), ranks - turn * width, width
            )
            sums = histograms.of_columns(
                table, pick(stored(slots.astype(np.uint8)), positions), terms, bins, width
            )
            found = splits.best(sums, rules, hashing.branch(seed, (1 << level) + turn))
            is_owner = slots == np.arange(width)[:, None]
            owners = jnp.where(is_owner, nodes, size).min(axis=1)
            return jax.tree.map(
                lambda all_nodes, some: all_nodes.at[owners].set(some, mode="drop"),
                growth,
                Growth(*found),
            )

        turns = (is_open.sum(dtype=np.int32) + width - 1) // width
        growth = lax.fori_loop(np.int32(0), turns, split_some, growth)
        return growth, routing.descend(table, growth.splits, level, positions)

    growth = Growth(bare(depth), jnp.zeros((size, 2), terms.dtype).at[0, 1].set(np.inf))
    state = growth, routing.at_the_root(growth.splits, table.shape[1])
    growth, leaves = lax.fori_loop(np.int32(0), np.int32(depth), split_level, state)
    return growth.splits, leaves


def _width(columns: int, rows: int, depth: int, bins: int) -> int:
    """A narrow pass is repeated on the deep levels, and a wide one is mostly empty on the rest."""

    def cost(width: int) -> int:
        passes = sum(-(-min(2**level, rows // 32 + 1) // width) for level in range(depth))
        return passes * (rows + _CELL * bins * (width + 2))

    widths = [2**power for power in range(min(depth, 8))]
    return min((w for w in widths if w == 1 or columns * bins * w <= _MOST_CELLS), key=cost)
