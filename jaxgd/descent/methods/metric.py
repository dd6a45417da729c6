"""A rate for each parameter, up to a common factor, for proximal steps.

One rate for all crawls when parameters differ in scale. Each one's share of the steps is compared
with its share of the changes of gradient, over many steps, and only a gross mismatch is acted on.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxgd.descent.vectors import scalar, select, sums

_STEPS = 24  # between two revisions
_GROSS = 16  # the spread of corrections that is worth making


class Metric(NamedTuple):
    rates: Array  # (n,), as are the next two
    moved: Array
    changed: Array
    steps: Array


def init(x0: Array) -> Metric:
    zeros = jnp.zeros_like(x0)
    return Metric(zeros + 1, zeros, zeros, scalar(0, x0.dtype))


def update(metric: Metric, step: Array, change: Array, wanted: Array) -> tuple[Metric, Array]:
    """Take in a `step` and its `change` of gradient. Also says whether the rates have changed."""
    moves = step != 0  # a parameter that a kink holds shows nothing of its scale
    moved, changed = step * step / metric.rates, select(moves, change * change * metric.rates, 0)
    all_moved, all_changed, movers = sums(moved, changed, moves.astype(step.dtype))
    wanted &= (all_moved > 0) & (all_changed > 0) & jnp.isfinite(all_moved + all_changed)
    prior = 0.1 / movers
    moved = metric.moved + moved * (1 / all_moved) + prior
    changed = metric.changed + changed * (1 / all_changed) + prior

    correction = lax.sqrt(moved / changed)
    is_due = wanted & (metric.steps + 1 >= _STEPS)
    revises = is_due & (jnp.max(correction) > _GROSS * jnp.min(correction))
    rates = select(revises, metric.rates * correction, metric.rates)
    tally = select(wanted, (moved, changed, metric.steps + 1), tuple(metric[1:]))
    return Metric(rates, *select(is_due, (0, 0, 0), tally)), revises
