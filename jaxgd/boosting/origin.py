"""The constant that minimises the loss, and the sizes of things there."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting import search
from jaxgd.boosting.objective import Objective, mean, weigh
from jaxgd.boosting.steps import Pace
from jaxgd.runtime import across, hashing

_MOST_SWEEPS = 30
_SINGLES = 5  # rows whose own targets are tried as the constant
_FLAT, _RARE = 1e-2, 1e-3  # of the mean curvature; of all the slope
_HALF = 0.4871  # not quite, lest equal slopes tie


class Origin(NamedTuple):
    """Each has an entry for each output."""

    constant: Array
    slope: Array  # the mean size of the slopes
    curvature: Array  # their mean
    pace: Pace


def find(
    objective: Objective, offsets: Array, given: Array, is_sought: Array, is_logit: bool
) -> Origin:
    """`offsets` are (outputs, rows). The constant is the one `given` unless it `is_sought`."""
    weights, (candidates, spread) = objective.weights, _candidates(objective, offsets)
    values = lax.map(lambda c: mean(weights, objective.slopes(offsets + c[:, None])[0]), candidates)
    is_finite = jnp.isfinite(values + candidates.sum(axis=1))
    start = jnp.where(
        is_sought, candidates[jnp.argmin(jnp.where(is_finite, values, np.inf))], given
    )
    constant, reach = _descend(objective, offsets, start, spread, is_sought)

    scores = offsets + constant[:, None]
    slopes, curvatures = abs(objective.slopes(scores)[1]), objective.curvatures(scores)
    slope, curvature = mean(weights, slopes), mean(weights, curvatures)
    # Newton steps mislead if rows that pull have next to no curvature, as outliers often do.
    flat = mean(weights, slopes * (curvatures < _FLAT * curvature[:, None]))
    is_curved = (curvature > 0) & (is_logit | (flat <= _RARE * slope))
    slope, curvature = jnp.where(slope > 0, slope, 1), jnp.where(is_curved, curvature, 1)
    length = jnp.where(is_curved, slope / curvature, jnp.where(reach > 0, reach, spread))
    return Origin(
        constant, slope, curvature, Pace(is_curved, length, 0 * length, jnp.zeros_like(is_curved))
    )


def _candidates(objective: Objective, offsets: Array) -> tuple[Array, Array]:
    """(candidates, outputs): constants that suit the usual losses; and a first step from them."""
    weights, outputs = objective.weights, objective.outputs
    targets = objective.targets.reshape(len(weights), -1).T
    if objective.classes is not None:
        shares = mean(weights, targets == jnp.arange(outputs, dtype=targets.dtype)[:, None])
        odds = jnp.log(jnp.maximum(shares, 1e-12))
        return jnp.stack([0 * odds, odds - odds.mean()]), jnp.ones_like(odds)

    targets = targets if len(targets) == outputs else targets[:1]
    gaps, average = targets - offsets, mean(weights, targets)
    centre = mean(weights, gaps)
    logarithm = jnp.log(average / mean(weights, jnp.exp(offsets)))
    spread = mean(weights, abs(gaps - centre[:, None]))
    candidates = jnp.concatenate(
        [jnp.stack([centre, 0 * centre, logarithm]), _singles(gaps, weights)]
    )
    return candidates, jnp.where(spread > 0, spread, 1)


def _singles(gaps: Array, weights: Array) -> Array:
    """Those of a few rows, as an outlier may have carried off the mean.

    They are picked by a hash of their values, so that it does not matter where a row lies.
    """

    def single(number: Array) -> Array:
        bits = lax.bitcast_convert_type(gaps.astype(np.float32), np.uint32)
        lots = jnp.where(weights > 0, hashing.mix(bits + hashing.branch(np.uint32(0), number)), 0)
        wins = lots == across.largest(lots.max(axis=1))[:, None]
        return across.largest(jnp.where(wins, gaps, -np.inf).max(axis=1))

    return lax.map(single, np.arange(_SINGLES, dtype=np.int32))


def _descend(
    objective: Objective, offsets: Array, start: Array, spread: Array, is_sought: Array
) -> tuple[Array, Array]:
    """Minimise over one output after another. A last sweep finds the reach of each instead.

    That is how far the rows that pull upwards must move for their pull to halve.
    """
    weights, eps = objective.weights, np.finfo(start.dtype).eps

    def sweep(state: Any) -> Any:
        constant, _, is_last, count, _ = state

        def visit(constant: Array, output: Array) -> tuple[Array, Any]:
            scores = offsets + constant[:, None]
            slopes = weigh(weights, objective.slopes_after(scores, output, 0))
            counted = jnp.where(is_last & (slopes >= 0), 0, weights)
            pull, size = across.total((jnp.where(counted > 0, slopes, 0).sum(), abs(slopes).sum()))
            goal, sign = is_last * _HALF * pull, -jnp.sign(pull)

            def slope_at(step: Array) -> Array:
                after = objective.slopes_after(scores, output, sign * step)
                return sign * (across.total(weigh(counted, after).sum()) - goal)

            slope = jnp.where(abs(pull) > 64 * eps * size, -abs(pull - goal), 0)
            tolerance = jnp.where(is_last, 0.1, 64 * eps).astype(start.dtype)
            step = search.turning_points(slope_at, slope, spread[output], np.inf, tolerance)
            # A slope that is NaN must not spread to all rows, or its own could not be named.
            move = jnp.where(is_last | jnp.isnan(pull), 0, sign * step)
            return constant.at[output].add(move), (step, -slope / size)

        constant, (steps, pulls) = lax.scan(visit, constant, jnp.arange(len(start), dtype=np.int32))
        is_moving = (pulls > eps**0.5) & (steps > eps**0.5 * jnp.minimum(spread, 1))
        is_settled = ~is_moving.any() | (count >= _MOST_SWEEPS) | (len(start) == 1)
        return constant, steps, is_settled, count + 1, is_last

    first = start, spread, ~is_sought, jnp.int32(0), jnp.bool(False)
    return lax.while_loop(lambda state: ~state[-1], sweep, first)[:2]
