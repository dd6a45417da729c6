"""Grow a tree's splits, a level at a time."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting.trees import histograms, routing, splits
from jaxgd.boosting.trees.splits import NO_SPLIT, Rules, Split
from jaxgd.runtime import across, hashing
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
    table: Array, terms: Array, rows: int, depth: int, bins: int, rules: Rules, seed: Array
) -> tuple[Split, Array]:
    """The splits, and each row's leaf, from a (columns, rows) `table` and (rows, 4) `terms`.

    There are so many `rows` on all devices. One pass over them serves `width` nodes, so that every
    level runs the same code, and nodes too small to split cost nothing.
    """
    size, narrow = 2**depth, _width(len(table), rows, depth, bins)
    places = jnp.arange(size // 2, dtype=np.int32)

    def lots(level: Array, turn: Any, width: int) -> Array:
        """(columns, width). A node gets the same in a pass of any width."""
        turns = (1 << level) + turn * (width // narrow) + np.arange(width // narrow, dtype=np.int32)
        draw = functools.partial(hashing.uniform, shape=(len(table), narrow))
        return jax.vmap(draw, 0, 1)(hashing.branch(seed, turns)).reshape(-1, width)

    def split_nodes(width: int, level: Array, growth: Growth, positions: Array) -> Growth:
        nodes = (1 << level).astype(np.int32) + places
        is_open = (places < 1 << level) & (
            pick(growth.counts.ravel(), nodes) > 2 * rules.least_rows - 0.5
        )
        ranks = jnp.where(is_open, jnp.cumsum(is_open, dtype=np.int32) - 1, size)

        def split_some(turn: Any, growth: Growth) -> Growth:
            slots = jnp.where(
                (ranks >= turn * width) & (ranks < (turn + 1) * width), ranks - turn * width, width
            )
            sums = histograms.of_columns(
                table, pick(stored(slots.astype(np.uint8)), positions), terms, bins, width
            )
            found = splits.best(across.total(sums), rules, lots(level, turn, width))
            is_owner = slots == np.arange(width)[:, None]
            owners = jnp.where(is_owner, nodes, size + places[:width, None]).min(axis=1)
            return jax.tree.map(
                lambda all_nodes, some: all_nodes.at[owners].set(
                    some, mode="drop", unique_indices=True
                ),
                growth,
                Growth(*found),
            )

        if width == size // 2:
            return split_some(np.int32(0), growth)
        turns = (is_open.sum(dtype=np.int32) + width - 1) // width
        return lax.fori_loop(np.int32(0), turns, split_some, growth)

    def split_level(level: Array, state: tuple[Growth, Array]) -> tuple[Growth, Array]:
        # A GPU would wait for the host to count the passes, so it takes the widest.
        widest = _widths(len(table), depth, bins)[-1]
        cpu, gpu = (functools.partial(split_nodes, width) for width in (narrow, widest))
        growth = (
            cpu(level, *state)
            if narrow == widest
            else lax.platform_dependent(level, *state, cpu=cpu, default=gpu)
        )
        return growth, routing.descend(table, growth.splits, level, state[1])

    growth = Growth(bare(depth), jnp.zeros((size, 2), terms.dtype).at[0, 1].set(np.inf))
    state = growth, routing.at_the_root(growth.splits, table.shape[1])
    growth, leaves = lax.fori_loop(np.int32(0), np.int32(depth), split_level, state)
    return growth.splits, leaves


def _width(columns: int, rows: int, depth: int, bins: int) -> int:
    """A narrow pass is repeated on the deep levels, and a wide one is mostly empty on the rest."""

    def cost(width: int) -> int:
        passes = sum(-(-min(2**level, rows // 32 + 1) // width) for level in range(depth))
        return passes * (rows + _CELL * bins * (width + 2))

    return min(_widths(columns, depth, bins), key=cost)


def _widths(columns: int, depth: int, bins: int) -> list[int]:
    widths = [2**power for power in range(min(depth, 8))]
    return [width for width in widths if width == 1 or columns * bins * width <= _MOST_CELLS]
