"""Turn each column into bins, a byte to a cell. Bin 0 holds the missing values.

These functions take NumPy's arrays as well as JAX's. NumPy sorts far faster on a CPU, and needs no
compilation for a few rows.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from jaxgd.rows import floats
from jaxgd.runtime import processes
from jaxgd.runtime.dealing import stretch
from jaxgd.runtime.gathering import pick
from jaxgd.runtime.hashing import SPACING, mix
from jaxgd.runtime.intake import is_traced
from jaxgd.runtime.padding import THREADS, is_on_cpu

MOST_BINS = 255  # beside the one for missing values
_FEW_BINS = 31  # if no column needs more, the search for splits is eight times shorter
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 2**17, 2**15, 2**22  # from which edges are found
_FEW_ROWS = 8
_SHORT_SORT = 2**14  # rows; on fewer, threads only wait for each other
_LEAST_LEVELS = 64
_GPU_BLOCK = 2**25  # cells


class Binned(NamedTuple):
    bins: Array  # (columns, rows) uint8; those of categorical columns are set by each tree
    levels: Array  # (categorical columns, rows): places in the one list of all their levels


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bins:
    """A value's bin is the number of its column's edges that it reaches."""

    edges: Array  # (columns, 31 or 255): -inf, then rising, then +inf to fill up
    starts: Array  # (categorical columns + 1,): where each one's levels begin, "missing" first
    categorical: tuple[int, ...] = field(metadata={"static": True})
    room: int = field(metadata={"static": True})  # for all levels

    @property
    def count(self) -> int:
        return self.edges.shape[1] + 1

    def __call__(self, X: Any) -> Binned:
        xp = X.__array_namespace__()
        if xp is np:
            bins: Any = _looked_up(X, np.asarray(self.edges))
        else:
            bins = lax.platform_dependent(X, self.edges, cpu=_by_column, default=_by_block)
        codes, starts = X[:, np.array(self.categorical, int)], xp.asarray(self.starts)
        is_known = (codes >= 0) & (codes < xp.diff(starts) - 1)
        levels = starts[:-1] + xp.where(is_known, codes + 1, 0).astype(np.int32)
        compact = np.uint16 if self.room <= 2**16 else np.int32
        return Binned(bins, levels.astype(compact).T)


def _by_column(X: Array, edges: Array) -> Array:
    """For a CPU. Comparing with every eighth edge, many rows at once, saves five lookups each."""

    def search(column: Array, edges: Array) -> Array:
        passed = ((edges[place] <= column).astype(np.int32) for place in range(7, len(edges), 8))
        return _bisected(column, edges, 8 * sum(passed), 8)

    return lax.map(lambda pair: search(*pair), (X.T, edges))


def _by_block(X: Array, edges: Array) -> Array:
    """For a GPU, which stores each step of a search: all columns at once, but not all rows."""
    blocks = max(-(-X.size // _GPU_BLOCK), 1)
    size = -(-len(X) // blocks)

    def search(column: Array, edges: Array) -> Array:
        return _bisected(column, edges, jnp.zeros(size, np.uint8), len(edges) + 1)

    def add(number: Array, bins: Array) -> Array:
        first = jnp.minimum(number * size, len(X) - size)
        # Left to itself, XLA would make a transposed copy of all of X.
        block = with_layout_constraint(lax.dynamic_slice_in_dim(X, first, size), Layout((0, 1)))
        return lax.dynamic_update_slice_in_dim(
            bins, jax.vmap(search, (1, 0))(block, edges), first, 1
        )

    return lax.fori_loop(0, blocks, add, jnp.zeros(X.shape[::-1], np.uint8))


def _bisected(column: Array, edges: Array, reached: Any, within: int) -> Array:
    """The bins, which are known to lie `within` so many of the edges `reached`."""
    while within := within // 2:
        is_past = pick(edges, reached + (within - 1)) <= column
        reached += jnp.where(is_past, within, 0).astype(reached.dtype)
    return reached.astype(np.uint8)


def _looked_up(X: np.ndarray, edges: np.ndarray) -> np.ndarray:
    if len(X) <= _FEW_ROWS:
        return (edges[:, None] <= X.T[..., None]).sum(axis=2, dtype=np.uint8)
    bins = [np.searchsorted(*pair, "right") for pair in zip(edges, X.T, strict=True)]
    return np.array(bins, np.uint8) * ~np.isnan(X.T)


def find(X: Any, weights: Any, most: int, categories: Mapping[int, int]) -> Bins:
    """At `most` so many bins to a column, from the rows that have weight."""
    sample = _sample(X, weights)
    if is_traced(sample) or (isinstance(sample, jax.Array) and not is_on_cpu()):
        edges: Any = _all_edges(sample, most)
    else:
        of_column = np.errstate(invalid="ignore")(lambda column: _edges(column, most))
        with ThreadPoolExecutor(THREADS if len(sample) > _SHORT_SORT else 1) as pool:
            edges = np.array(list(pool.map(of_column, np.asarray(sample).T)))
    if not is_traced(edges):
        edges = np.asarray(edges)
        most = _FEW_BINS if not categories and np.all(edges[:, _FEW_BINS:] == np.inf) else most
    width = _FEW_BINS if most <= _FEW_BINS and not categories else MOST_BINS
    xp, edges = edges.__array_namespace__(), edges[:, :width]
    edges = xp.pad(edges, [(0, 0), (0, width - edges.shape[1])], constant_values=np.inf)

    columns = tuple(sorted(categories))
    starts: Any = np.cumsum([0, *(categories[column] + 1 for column in columns)], dtype=np.int32)
    room = max(1 << int(starts[-1]).bit_length(), _LEAST_LEVELS) if columns else 0
    return Bins(edges, starts, columns, room)


def _sample(X: Any, weights: Any) -> Any:
    """The same rows, however processes share them. Under a trace, one without weight is NaN."""
    wanted = min(max(_MOST_CELLS // X.shape[1], _LEAST_ROWS), _MOST_ROWS)
    if is_traced(has_weight := weights > 0):
        rows = _spread(X.shape[0], wanted)
        return jnp.where(has_weight[rows, None], floats(X, rows), np.nan)
    counts = processes.gathered(count := int(has_weight.sum()))
    rows = _spread(sum(counts), wanted) - sum(counts[: processes.index()])
    rows = rows[(rows >= 0) & (rows < count)]
    if count < X.shape[0]:
        rows = (jnp if isinstance(X, jax.Array) else np).flatnonzero(has_weight)[rows]
    sample = floats(X, rows)
    if processes.count() == 1:
        return stretch(sample, range(len(sample)))
    return np.concatenate(processes.gathered(np.sort(sample, axis=0)))  # no row travels whole


def _spread(rows: int, most: int) -> Any:
    """One row from each of `most` stretches, at an uneven place so that no period is missed."""
    if rows <= most:
        return np.arange(rows, dtype=np.int32)
    stretches: Any = np.arange(most, dtype=np.uint32)
    return ((stretches + mix(stretches + SPACING) / 2**32) * (rows / most)).astype(np.int32)


def _edges(column: Any, most: int) -> Any:
    """Halfway between values, so that bins hold about as many rows, or one value each."""
    xp = column.__array_namespace__()
    values, places = xp.sort(column), xp.arange(len(column), dtype=np.int32)
    is_present = values == values

    def counted(cap: Any) -> Any:
        return is_present & ((places < cap) | (values != xp.roll(values, cap)))

    # A value counts for at most a bin's worth of rows, or one that is common would waste bins.
    has_many, total = xp.count_nonzero(counted(1)) > most, xp.count_nonzero(is_present)
    for _ in range(3):
        counts = counted(xp.where(has_many, -(-total // most), 1))
        total = xp.count_nonzero(counts)
    ranks = xp.arange(most) * total // most
    upper = xp.take(
        values, xp.searchsorted(xp.cumsum(counts, dtype=np.int32), ranks + 1), mode="clip"
    )
    lower = xp.take(values, xp.searchsorted(values, upper[1:]) - 1, mode="clip")
    is_new, upper = upper[1:] > upper[:-1], upper[1:]

    middle, tiny = lower / 2 + upper / 2, np.finfo(values.dtype).tiny
    middle = xp.where(middle > lower, middle, upper)
    middle = xp.where(abs(middle) < tiny, (middle > 0) * tiny, middle)  # XLA takes these for zero
    lowest = xp.full(1, -np.inf, values.dtype)
    return xp.concatenate([lowest, xp.sort(xp.where(is_new, middle, np.inf))])


_all_edges = jax.jit(jax.vmap(_edges, (1, None)), static_argnums=1)
