"""jaxgd's layout of a histogram pass beside its rivals. The score is the largest relative error."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks import race
from benchmarks.gpu import records
from jaxgd.boosting.trees import histograms

COLUMNS, BINS = 28, 256
CASES = (2**17, 32), (2**23, 1), (2**23, 32)  # rows and nodes: a sample, a root and a deep level
_LANES = 32  # of a warp
_BLOCK = 2**15  # rows, whose one-hot table fits in memory


def float_pairs(table, nodes, terms, bins, width):
    """One vector atomic for slope and curvature. It has no counts, and its sums vary with order."""
    copies = max(_LANES // width, 1)
    cells = jnp.arange(len(table))[:, None] * bins + table
    places = (cells * width + nodes) * copies + jnp.arange(len(nodes)) % copies
    sums = jnp.zeros((len(table) * bins * width * copies, 2), terms.dtype)
    sums = sums.at[places].add(terms[:, :2], mode="promise_in_bounds")
    return sums.reshape(len(table), bins, width, copies, 2).sum(axis=3).transpose(1, 3, 0, 2)


def one_hot(table, nodes, terms, bins, width):
    """A product on the tensor cores. Three bfloat16 parts of a term hold all of its digits."""
    block = math.gcd(len(nodes), _BLOCK)

    def add(sums, first):
        cut = partial(lax.dynamic_slice_in_dim, start_index=first, slice_size=block)
        rest, parts = cut(terms)[:, :3], []
        for _ in range(3):
            parts.append(lax.reduce_precision(rest, 8, 7))
            rest -= parts[-1]
        spread = jax.nn.one_hot(cut(nodes), width)[:, None, None] * jnp.stack(parts, 1)[..., None]
        hot = jax.nn.one_hot(cut(table, axis=1).astype(jnp.int32), bins, dtype=jnp.bfloat16)
        operands = "crb,rptw->pbtcw", hot, spread.astype(jnp.bfloat16)
        return sums + jnp.einsum(*operands, preferred_element_type=jnp.float32).sum(axis=0), None

    zeros = jnp.zeros((bins, 3, len(table), width), terms.dtype)
    return lax.scan(add, zeros, jnp.arange(0, len(nodes), block))[0]


LAYOUTS = {
    "jaxgd": histograms.of_columns,
    "a scatter of float pairs": float_pairs,
    "a scatter for each column": histograms.by_column,
    "a one-hot product": one_hot,
}


def layouts(quick):
    for rows, width in [(2**12, 4)] if quick else CASES:
        operands = _draw(rows, width)
        work = f"histograms, {rows:,} × {COLUMNS}, nodes: {width}"
        counted = {"bytes": sum(a.nbytes for a in operands), "counted": "one read of each input"}
        judge = partial(_error, _first_column(*operands, width))
        for name, layout in LAYOUTS.items():
            entrant = partial(race.jitted, partial(layout, bins=BINS, width=width), *operands)
            yield records.measure(work, name, entrant, judge, **counted)


@partial(jax.jit, static_argnums=(0, 1))
def _draw(rows, width):
    keys = jax.random.split(jax.random.key(0), 3)
    slopes = jax.random.uniform(keys[0], (rows,), minval=-1)
    terms = histograms.stacked(slopes, abs(slopes) * (1 - abs(slopes)), jnp.ones(rows))
    table = jax.random.bits(keys[1], (COLUMNS, rows), jnp.uint8)
    return table, jax.random.bits(keys[2], (rows,), jnp.uint8) % width, terms


def _first_column(table, nodes, terms, width):
    """(bins, 2, width): its sums of slope and curvature, in float64."""
    places = np.asarray(table[0], int) * width + np.asarray(nodes)
    sums = [np.bincount(places, term, BINS * width) for term in np.asarray(terms).T[:2]]
    return np.reshape(sums, (2, BINS, width)).swapaxes(0, 1)


def _error(expected, sums):
    return abs(np.asarray(sums)[:, :2, 0] - expected).max() / abs(expected).max()
