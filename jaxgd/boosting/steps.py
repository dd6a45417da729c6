"""What a learner is to fit in one round, and how far its groups of rows should then move.

Where the loss has a steady curvature the step is Newton's. Any step longer than one seen to be safe
is first tried on the true loss, and shortened if it overshoots. Where the curvature is zero,
negative or erratic, it is left out, and every step is searched for on the true loss.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.boosting import search, sweeping
from jaxgd.boosting.sweeping import Rows
from jaxgd.boosting.trees import histograms
from jaxgd.runtime.gathering import pick, stored

LEAST_CURVATURE = 1e-3  # as a share of the slope, where a typical row has as much of each
_TOLERANCE = 0.02  # of a search; the rate shrinks the step far more than this
_OVERSHOOT = 0.5  # the share of its first slope by which a Newton step may pass the minimum
_FURTHEST = 64  # times the first trial, for a loss that falls without end
_LONGEST_LOGIT = 8.0  # a pure leaf would go on for ever
_SURE_LOGIT = 1.0  # within so short a move the curvature changes too little to mislead
_BOLD = 0.5  # a rate above this leaves no margin, so every step is tried


class Pace(NamedTuple):
    """What earlier rounds have shown about the steps of one output."""

    is_curved: Array  # whether Newton steps suit the loss
    length: Array  # of a step, for a typical slope and curvature
    safe: Array  # the longest Newton step that need not be tried
    took_care: Array  # whether the last round needed work that a hasty one leaves out


class Terms(NamedTuple):
    """Each has an entry for each row, times its weight, and in units of a typical row's."""

    slopes: Array
    curvatures: Array  # just the weights, unless the loss is curved
    metric: Array  # to fit with: the curvatures for Newton's step, the weights for the textbook's
    counts: Array  # 1, or 0 for a row with next to no weight


class Aim(NamedTuple):
    """Terms are worked out where they are used, which is cheaper than to store and fetch them."""

    terms: Callable[[Rows], Terms]
    slopes_after: Callable[[Rows, Array], Array]  # this output has changed by so much in each row
    pace: Pace
    is_logit: bool  # whether the scores are log-odds
    rate: Array
    seed: Array
    is_hasty: bool  # no loop or branch is run, so the round is void if it needed one


def best(
    aim: Aim, groups: Array, slopes: Array, curvatures: Array, l2: Any, direction: Any = None
) -> tuple[Array, Pace]:
    """How far each group should move along `direction`, given its sums. The rate is not applied."""
    is_curved, length, safe, _ = aim.pace
    signs, tiny = -jnp.sign(slopes), np.finfo(slopes.dtype).tiny
    ridge = jnp.where(is_curved, l2, 0)
    least = LEAST_CURVATURE * jnp.minimum(abs(slopes), 1) + tiny
    newton = length * (abs(slopes) / jnp.maximum(curvatures + ridge, least))
    limit = _LONGEST_LOGIT if aim.is_logit else np.inf
    newton = jnp.minimum(newton, limit)
    is_doubtful = (newton > safe) | (aim.rate > _BOLD)
    is_tried = ~is_curved | (is_doubtful & (aim.rate * newton > _SURE_LOGIT * aim.is_logit))

    def slope_at(steps: Array) -> Array:
        signed = stored(signs * steps)

        def sums(rows: Rows) -> Array:
            along = 1 if direction is None else rows(direction)
            after = aim.slopes_after(rows, pick(signed, rows(groups)) * along) * along
            return histograms.of_groups(rows(groups), len(steps), after)[0]

        return signs * sweeping.total(sums, len(groups)) + ridge * steps / length

    longest = jnp.minimum(jnp.where(is_curved, 1, _FURTHEST) * newton, limit)
    steps = newton
    if not aim.is_hasty:
        found = search.turning_points(
            slope_at, -abs(slopes) * is_tried, newton, longest, _TOLERANCE, _OVERSHOOT * is_curved
        )
        steps = jnp.where(is_tried, found, newton)

    failed = jnp.where(steps < newton, newton, np.inf).min()
    safe = jnp.minimum(jnp.maximum(safe, (steps * is_tried).max()), failed / 2)
    observed = (steps * curvatures).sum() / (abs(slopes).sum() + tiny)
    adapted = jnp.where(observed > 0, jnp.clip(observed, length / 4, length * 4), length)
    shrinkage = jnp.where(is_curved, 1, curvatures / (curvatures + l2 + tiny))
    pace = Pace(is_curved, jnp.where(is_curved, length, adapted), safe, is_tried.any())
    return signs * steps * shrinkage, pace
