"""Find where slopes turn, for many independent steps at once, with no use of curvature."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_MOST_TRIALS = 100
_MOST_DOUBLINGS = 5  # of the exponent of a leap


class Bracket(NamedTuple):
    """The slope is negative at `low` and not at `high`. They meet once a step is accepted."""

    low: Array
    high: Array
    low_slope: Array
    high_slope: Array
    streak: Array  # how often running the same end has moved: negative for the low one
    trials: Array

    @property
    def crossing(self) -> Array:
        share = self.low_slope / (self.low_slope - self.high_slope)
        return jnp.where(share > 0, self.low + share * (self.high - self.low), self.low)


def turning_points(
    slope_at: Callable[[Array], Array],
    slope: Array,
    first: Array,
    longest: Any,
    tolerance: Any,
    accepts: Any = 0,
) -> Array:
    """For each entry, a step from 0 to `longest` at which `slope_at` rises through zero.

    Args:
        slope: At a step of zero. It is negative, or zero where no step is wanted.
        first: The step to try first.
        tolerance: Stop once this share of the first slope is left, or of the gain overall.
        accepts: Also take a step at which the slope has passed zero by this share of the first.
    """

    def is_unsettled(bracket: Bracket) -> Array:
        low, high, low_slope, high_slope, _, trials = bracket
        # No convex function can fall further than this within the bracket.
        left = jnp.where(high > low, (high - low) / (1 / high_slope - 1 / low_slope), 0)
        return (left.sum() > tolerance * (-slope * low).sum()) & (trials < _MOST_TRIALS)

    def narrow(bracket: Bracket) -> Bracket:
        step = jnp.minimum(jnp.where(bracket.trials == 0, first, _next(bracket)), longest)
        found, is_open = slope_at(step), bracket.high > bracket.low
        found = jnp.where(jnp.isfinite(found), found, np.inf)
        is_good = (found >= tolerance * slope) | (step >= longest)
        is_good &= found <= -jnp.maximum(tolerance, accepts * (bracket.trials == 0)) * slope
        is_good |= (bracket.trials > 0) & ((step <= bracket.low) | (step >= bracket.high))
        is_short, is_long = is_open & ((found < 0) | is_good), is_open & ((found >= 0) | is_good)
        return Bracket(
            jnp.where(is_short, step, bracket.low),
            jnp.where(is_long, step, bracket.high),
            jnp.where(is_short & ~is_good, found, bracket.low_slope),
            jnp.where(is_long & ~is_good, found, bracket.high_slope),
            jnp.where(
                is_long, jnp.maximum(bracket.streak, 0) + 1, jnp.minimum(bracket.streak, 0) - 1
            ),
            bracket.trials + 1,
        )

    zeros = jnp.zeros_like(slope)
    high = jnp.where((slope < 0) & (first > 0), np.inf, zeros)
    start = Bracket(zeros, high, slope, zeros + np.inf, zeros.astype(np.int32), jnp.int32(0))
    return lax.while_loop(is_unsettled, narrow, start).crossing


def _next(bracket: Bracket) -> Array:
    """Ever longer leaps until the turn is between two steps of like size, and then secants."""
    low, high, streak = bracket.low, bracket.high, abs(bracket.streak)
    leap = jnp.exp2((1 << jnp.clip(streak - 1, 0, _MOST_DOUBLINGS)).astype(low.dtype))
    margin = (high - low) / 64
    secant = jnp.clip(bracket.crossing, low + margin, high - margin)
    step = jnp.where(
        high > 4 * low,
        jnp.sqrt(low) * jnp.sqrt(high),
        jnp.where(streak > 1, (low + high) / 2, secant),
    )
    step = jnp.where(
        low > 0, step, jnp.where(streak > 1, high / leap, jnp.maximum(secant, high / 8))
    )
    return jnp.where(high < np.inf, step, jnp.minimum(low * leap, np.finfo(low.dtype).max))
