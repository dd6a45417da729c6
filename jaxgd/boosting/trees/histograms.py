"""Sums over the rows in each bin of each node, laid out for the platform."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting import sweeping
from jaxgd.runtime.gathering import entry, with_entry

_SIDE_BY_SIDE = 16  # XLA gives a scatter one core, but spreads this many over all of them
_BLOCK = 2**17  # rows; within so few, float32 sums stay accurate and the inputs stay in the cache
_ROWS_TO_A_CELL = 32  # in a block, or copying its histograms would outweigh filling them
_RUN = 2**12  # rows to a block of a group's sum, whose terms all meet in one place
_STAGE = 16  # bins
_LANES = 32  # of a GPU's warp, which should seldom add to the same place


def stacked(slopes: Array, curvatures: Array, counts: Array) -> Array:
    """(rows, 4). A CPU adds four numbers at once, and three more slowly."""
    channel = lax.broadcasted_iota(np.int32, (len(slopes), 4), 1)
    rest = jnp.where(channel == 1, curvatures[:, None], counts[:, None])
    return jnp.where(channel == 0, slopes[:, None], rest)


def of_columns(table: Array, nodes: Array, terms: Array, bins: int, width: int) -> Array:
    """(bins, 3, columns, width): the sums of `stacked` terms, whose rows are in these `nodes`.

    A row whose node is `width` counts for none.
    """
    layouts = (functools.partial(f, bins=bins, width=width) for f in (by_column, in_fixed_point))
    return lax.platform_dependent(table, nodes, terms, cpu=next(layouts), default=next(layouts))


def of_groups(groups: Array, count: int, *terms: Array) -> Sequence[Array]:
    """For each of up to three `terms`, its sum over the rows in each group."""
    if count <= 2:
        return [
            jnp.stack([jnp.where(groups == g, t, 0).sum() for g in range(count)]) for t in terms
        ]

    def in_runs(groups: Array, terms: Array) -> Array:
        run = max(_RUN, 1 << (8 * count).bit_length())
        places = lax.div(lax.iota(np.int32, len(groups)), np.int32(run)) * count + groups
        runs = -(-len(groups) // run)
        return _scatter(places, terms, runs * count).reshape(runs, count, -1).sum(axis=0)[:, :3]

    def at_once(groups: Array, terms: Array) -> Array:
        return in_fixed_point(groups[None], 0 * groups, terms, count, 1)[..., 0, 0]

    together = stacked(*terms, *terms[-1:] * (3 - len(terms))) if terms[1:] else terms[0][:, None]
    sums = lax.platform_dependent(groups.astype(np.int32), together, cpu=in_runs, default=at_once)
    return [sums[:, place] for place in range(len(terms))]


def running(sums: Array) -> Array:
    """`sums`, accumulated over the bins."""

    def in_place(sums: Array, axis: int) -> Array:
        def add(place: Array, sums: Array) -> Array:
            return with_entry(
                sums, place, entry(sums, place - 1, axis) + entry(sums, place, axis), axis
            )

        return lax.fori_loop(1, sums.shape[axis], add, sums)

    def in_two_stages(sums: Array) -> Array:  # several times faster than a CPU's `cumsum`
        within = in_place(sums.reshape(len(sums) // _STAGE, _STAGE, -1), 1)
        before = in_place(jnp.pad(within[:-1, -1:], [(1, 0), (0, 0), (0, 0)]), 0)
        return (before + within).reshape(sums.shape)

    return lax.platform_dependent(sums, cpu=in_two_stages, default=lambda sums: jnp.cumsum(sums, 0))


def by_column(table: Array, nodes: Array, terms: Array, bins: int, width: int) -> Array:
    """For a CPU: a scatter for each column, whose sums fit in the cache."""
    columns, rows = table.shape
    turns = -(-columns // _SIDE_BY_SIDE)
    together = -(-columns // turns)
    block = sweeping.block_of(rows, max(_BLOCK, _ROWS_TO_A_CELL * bins * width))
    stride = width + 1  # odd, which also spreads the bins of one node over the cache
    small = np.uint16 if bins * stride <= 2**16 else np.int32

    def of_block(start: Any) -> Array:
        here, added = (sweeping.stretch(start, block)(a, 0) for a in (nodes, terms))

        def of_column(column: Array) -> Array:
            cells = lax.dynamic_slice(
                table, (column, start), (1, block), allow_negative_indices=False
            )[0]
            return _scatter(cells.astype(small) * stride + here.astype(small), added, bins * stride)

        # With the columns as data, a turn's kernels are alike, and are compiled once.
        numbers = list(np.arange(turns * together, dtype=np.int32).reshape(turns, together).T)
        found = lax.map(lambda numbers: jnp.stack([*map(jax.jit(of_column), numbers)]), numbers)
        found = found.reshape(-1, bins, stride, 4)[:columns, :, :width]
        # A term at a time is twice as fast as one transposition.
        return jnp.stack([found[..., term].swapaxes(0, 1) for term in range(3)], axis=1)

    if block == rows:
        return of_block(jnp.int32(0))
    zeros = jnp.zeros((bins, 3, columns, width), terms.dtype)
    starts = np.arange(0, rows, block, dtype=np.int32)
    return lax.scan(lambda sums, start: (sums + of_block(start), None), zeros, starts)[0]


def in_fixed_point(table: Array, nodes: Array, terms: Array, bins: int, width: int) -> Array:
    """For a GPU: one scatter of integers, whose atomic additions are native and commute.

    Each term is cut into a coarse and a fine part, scaled so that no sum of either can overflow.
    """
    (columns, rows), nodes = table.shape, nodes.astype(np.int32)
    terms = jnp.where(nodes[:, None] < width, terms[:, :3], 0)
    nodes, copies = nodes % width, max(_LANES // width, 1) if bins <= 256 else 1
    total = abs(terms).sum(axis=0)
    unit = jnp.ldexp(jnp.ones_like(total), jnp.maximum(jnp.frexp(total)[1], -90) - 30)
    fineness = 2.0 ** (31 - rows.bit_length())
    coarse = jnp.round(terms / unit)
    parts = jnp.concatenate([coarse, jnp.round((terms / unit - coarse) * fineness)], axis=1)

    copy = lax.iota(np.int32, rows) % copies
    cells = jnp.arange(columns, dtype=np.int32)[:, None] * bins + table.astype(np.int32)
    places = (cells * width + nodes) * copies + copy
    sums = jnp.zeros((columns * bins * width * copies, parts.shape[1]), np.int32)
    sums = sums.at[places].add(parts.astype(np.int32), mode="promise_in_bounds")
    sums = sums.reshape(columns, bins, width, copies, 2, -1).sum(axis=3).astype(terms.dtype)
    sums = (sums[..., 0, :] + sums[..., 1, :] / fineness) * unit + 0 * total  # keeps a NaN
    return sums.transpose(1, 3, 0, 2)


def _scatter(places: Array, terms: Array, size: int) -> Array:
    numbers = lax.ScatterDimensionNumbers((1,), (0,), (0,))
    zeros = jnp.zeros((size, terms.shape[1]), terms.dtype)
    return lax.scatter_add(zeros, places[:, None], terms, numbers, mode="promise_in_bounds")
