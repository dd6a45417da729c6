"""Choose splits on some of the rows, drawn where the gradient is large.

The rows are dealt into groups, each from across the whole table, and one row stands for its group.
It is drawn in proportion to its slope and curvature and weighted by the inverse of that chance, so
sums over the sample are unbiased. A row of a rare class, or an outlier, all but always wins.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting.trees import histograms
from jaxgd.runtime import hashing
from jaxgd.runtime.gathering import pick

_CURVATURE = 0.3  # its part in a row's chance, where the slope's is 1


class Sample(NamedTuple):
    rows: Array  # (drawn,)
    factors: Array  # (drawn,): how many rows each stands for
    table: Array  # (columns, drawn)

    def terms(self, slopes: Array, curvatures: Array, counts: Array) -> Array:
        picked = (pick(t, self.rows) * self.factors for t in (slopes, curvatures, counts))
        return histograms.stacked(*picked).astype(np.float32)


def group_size(rows: int, wanted: float) -> int:
    """The largest that divides the rows, and leaves `wanted` groups."""
    return next(size for size in range(max(int(rows / wanted), 1), 0, -1) if rows % size == 0)


def draw(table: Array, slopes: Array, curvatures: Array, size: int, seed: Array) -> Sample:
    """One row from each group of this `size`."""
    tiny = np.finfo(slopes.dtype).tiny
    claims = abs(slopes) / (abs(slopes).sum() + tiny) + _CURVATURE * curvatures / (
        curvatures.sum() + tiny
    )
    claims = claims.reshape(size, -1)
    totals, drawn = claims.sum(axis=0), claims.shape[1]

    def pass_over(search: tuple[Array, Array], claim: Array) -> tuple[tuple[Array, Array], None]:
        left, passed = search
        return (left - claim, passed + (left >= claim)), None

    start = hashing.uniform(seed, (drawn,)) * totals, jnp.zeros(drawn, np.int32)
    passed = jnp.minimum(lax.scan(pass_over, start, claims)[0][1], size - 1)
    rows = passed * drawn + lax.iota(np.int32, drawn)
    own = pick(claims.ravel(), rows)
    factors = jnp.where(own > 1e-6 * totals, totals / own, 0)  # else rounding chose it
    return Sample(
        rows, factors.astype(np.float32), lax.map(lambda column: pick(column, rows), table)
    )
