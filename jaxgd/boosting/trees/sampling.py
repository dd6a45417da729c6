"""Choose splits on some of the rows, drawn where the gradient is large.

The rows are dealt into groups, each from across the whole table, and one row stands for its group.
It is drawn in proportion to its slope and curvature and weighted by the inverse of that chance, so
sums over the sample are unbiased. A row of a rare class, or an outlier, all but always wins.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting import sweeping
from jaxgd.boosting.steps import Aim
from jaxgd.boosting.trees import histograms
from jaxgd.runtime import across, hashing
from jaxgd.runtime.gathering import pick

_CURVATURE = 0.3  # its part in a row's chance, where the slope's is 1
_GLANCE = 2**10  # rows that show the typical sizes of both


class Sample(NamedTuple):
    rows: Array  # (drawn,)
    factors: Array  # (drawn,): how many rows each stands for
    table: Array  # (columns, drawn)

    def terms(self, aim: Aim, counts: bool = True) -> Array:
        slopes, _, metric, ones = aim.terms(sweeping.chosen(self.rows))
        scaled = (t.astype(np.float32) * self.factors for t in (slopes, metric, ones * counts))
        return histograms.stacked(*scaled)


def size(rows: int, wanted: float) -> int:
    """The least that divides the `rows` and is not below what is `wanted`."""
    return rows // next(n for n in range(max(int(rows / wanted), 1), 0, -1) if rows % n == 0)


def draw(table: Array, aim: Aim, drawn: int) -> Sample:
    rows, seed = table.shape[1], across.apart(hashing.branch(aim.seed, 0))
    glance = aim.terms(sweeping.chosen(lax.iota(np.int32, _GLANCE) * (rows // _GLANCE - 1 | 1)))
    balance = _CURVATURE * abs(glance.slopes).sum() / glance.metric.sum()
    balance = jnp.where((balance > 0) & (balance < np.inf), balance, _CURVATURE)

    def claims(rows: sweeping.Rows) -> Array:
        terms = aim.terms(rows)
        return (abs(terms.slopes) + balance * terms.metric).astype(np.float32)

    def wins(first: Any, claim: Array, totals: Array) -> Array:
        """Each group's next row takes over with its share of the claims so far."""
        return hashing.uniform(seed + first.astype(np.uint32), (drawn,)) * totals < claim

    def challenge(held: tuple[Array, Array], first: Any) -> tuple[tuple[Array, Array], None]:
        claim = claims(sweeping.stretch(first, drawn))
        totals = held[1] + claim
        return (jnp.where(wins(first, claim, totals), first, held[0]), totals), None

    def in_turn() -> tuple[Array, Array, Array]:
        start = jnp.zeros(drawn, np.int32), jnp.zeros(drawn, np.float32)
        winners, totals = lax.scan(challenge, start, firsts)[0]
        places = winners + lax.iota(np.int32, drawn)
        return places, totals, lax.map(lambda column: pick(column, places), table)

    def at_once() -> tuple[Array, Array, Array]:
        claim = claims(sweeping.every).reshape(-1, drawn)
        totals = claim.cumsum(axis=0)
        winners = jnp.where(jax.vmap(wins)(firsts, claim, totals), firsts[:, None], 0).max(axis=0)
        places = winners + lax.iota(np.int32, drawn)
        return places, totals[-1], table.at[:, places].get(mode="promise_in_bounds")

    firsts = np.arange(0, rows, drawn, dtype=np.int32)
    places, totals, cells = lax.platform_dependent(cpu=in_turn, default=at_once)
    own = claims(sweeping.chosen(places))
    return Sample(places, jnp.where(own > 0, totals / own, 0), cells)
