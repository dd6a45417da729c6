"""When a run ends, judged at every trial from a few numbers."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.method import Move, Point, Sizes, Trial
from jaxgd.descent.result import Status
from jaxgd.descent.vectors import largest, scalar, select

RUNNING = -1
FAR = 1e6  # times the size of x0
# A gentle slope hides behind a steep one until that is gone, which takes a step or two.
_CALM_STEPS = 2
_PATIENCE = 8  # steps without a new low


class Limits(NamedTuple):
    tol: Array  # 0 turns the test off
    fatol: Array  # likewise
    maxiter: Array
    valid: Array  # whether the traced inputs passed their checks

    @property
    def has_test(self) -> Array:
        return (self.tol > 0) | (self.fatol > 0)


class Level(NamedTuple):
    """The loss at a point, and the largest entries of x and of the gradient there."""

    fun: Array
    x: Array
    jac: Array


class Watch(NamedTuple):
    """What the stopping tests remember."""

    first: Level
    peak: Array  # each parameter's steepest gradient so far: (n,)
    low_fun: Array
    low_jac: Array
    calm: Array  # steps in a row that passed the test of `tol`
    idle: Array  # steps since the loss or the gradient reached a new low
    travel: Array  # the sum of the steps' sizes


def init(x0: Array) -> Watch:
    zero = scalar(0, x0.dtype)
    high = zero + np.inf
    count = scalar(0, np.int32)
    return Watch(Level(high, zero, zero), jnp.zeros_like(x0), high, high, count, count, zero)


def measure(watch: Watch, point: Point, new: Point, tol: Array) -> tuple[Sizes, Array]:
    """The sizes at a trial, and whether it passes the test of `tol`."""
    x, jac, step = abs(new.x), abs(new.jac), abs(new.x - point.x)
    # Each parameter answers for itself, so that a large or steep one hides no other.
    excess = lax.max(jac - tol * watch.peak, step - tol * (x + 1))
    *magnitudes, excess = largest(x, jac, step, abs(new.jac - point.jac), excess)
    sizes = Sizes(*magnitudes)
    # A gradient can fall a long way from a wild start and still be far from zero. So the step
    # must be short too, and so must the way that is left if its curvature holds.
    remaining = sizes.step * jnp.maximum(sizes.jac / sizes.jac_change, 1)
    return sizes, (excess <= 0) & (remaining <= tol * (sizes.x + jnp.minimum(watch.first.x, 1)))


def observe(
    watch: Watch, trial: Trial, move: Move, passes: Array, searches: bool, eps: float
) -> Watch:
    new, sizes = trial.point, trial.sizes
    lower = move.accepted & (new.fun < watch.low_fun - 4 * eps * abs(new.fun))
    flatter = move.accepted & (sizes.jac < 0.8 * watch.low_jac)
    lively = lower | flatter
    if not searches:  # momentum may climb for long, so only standing still is idle
        lively |= move.accepted & (sizes.step > 4 * eps * sizes.x)
    # Short steps that leave the gradient as it was are a search feeling its way into a valley.
    can_end = flatter | ~_is_telling(sizes, eps) | (not searches)
    calmest = select(passes, _CALM_STEPS - 1 + can_end.astype(np.int32), 0)
    is_first = trial.is_start & (watch.first.fun == np.inf)
    peak = jnp.maximum(watch.peak, abs(new.jac))
    if (
        new.unbalanced is not None
    ):  # what is left of a balanced gradient may be small from the start
        peak = select(jnp.isfinite(new.unbalanced), jnp.maximum(peak, abs(new.unbalanced)), peak)
    return Watch(
        select(is_first, Level(new.fun, sizes.x, sizes.jac), watch.first),
        select(trial.is_start | move.accepted, peak, watch.peak),
        select(lower, new.fun, watch.low_fun),
        select(flatter, sizes.jac, watch.low_jac),
        select(move.accepted, jnp.minimum(watch.calm + 1, calmest), watch.calm),
        select(lively, 0, watch.idle + move.accepted.astype(np.int32)),
        watch.travel + select(move.accepted, sizes.step, 0),
    )


def needs_probe(watch: Watch, nit: Array, limits: Limits) -> Array:
    """Whether to suspect that no progress is left. A long run earns more patience."""
    return limits.has_test & ((watch.idle >= _PATIENCE + nit // 16) | is_calm(watch))


def is_calm(watch: Watch) -> Array:
    return watch.calm >= _CALM_STEPS


def pardon(watch: Watch, refuted: Array, grace: Array) -> Watch:
    """If a probe `refuted` the suspicion, drop it for `grace` more steps than usual."""
    calm, idle = select(refuted, (-grace, -grace), (watch.calm, watch.idle))
    return watch._replace(calm=calm, idle=idle)


def judge(
    watch: Watch,
    point: Point,
    trial: Trial,
    move: Move,
    nit: Array,
    limits: Limits,
    searches: bool,
    eps: float,
) -> Array:
    """The status after a trial from `point`."""
    new, sizes, first = trial.point, trial.sizes, watch.first
    reach = jnp.maximum(first.x, 1)

    is_level = (sizes.jac == 0) & jnp.logical_not(move.insists)
    optimal = (limits.tol > 0) & ((is_calm(watch) & _is_telling(sizes, eps)) | is_level)
    settled = (move.accepted & (abs(new.fun - point.fun) < limits.fatol)) | move.settled

    astronomical = sizes.x > float(np.finfo(new.x.dtype).max) ** 0.45 * reach
    unbounded = (new.fun == -np.inf) | (astronomical & (new.fun < first.fun))
    verdicts = [
        (trial.is_start & ~(limits.valid & jnp.isfinite(sizes.x)), Status.INVALID_INPUT),
        (trial.is_start & ~jnp.isfinite(new.fun), Status.START_NOT_FINITE),
        (trial.is_start & ~trial.finite, Status.GRADIENT_NOT_FINITE),
        (unbounded, Status.UNBOUNDED),
    ]
    if not searches:
        exploding = (sizes.x > FAR * reach) & (sizes.jac > FAR * first.jac)
        verdicts += [
            ((new.fun == np.inf) | (exploding & (new.fun > first.fun)), Status.DIVERGED),
            (~jnp.isfinite(new.fun + sizes.x), Status.LOSS_NOT_FINITE),
            (~trial.finite, Status.GRADIENT_NOT_FINITE),
        ]
    verdicts += [
        (((trial.is_start | move.accepted) & optimal) | settled, Status.CONVERGED),
        (nit >= limits.maxiter, Status.OUT_OF_STEPS),
    ]
    return first_that_holds(verdicts)


def first_that_holds(verdicts: list[tuple[Array, Status]], otherwise: Any = RUNNING) -> Array:
    status = jnp.full((), otherwise, np.int32)
    for holds, verdict in reversed(verdicts):
        status = select(holds, int(verdict), status)
    return status


def _is_telling(sizes: Sizes, eps: float) -> Array:
    """A step of a few roundings shows no curvature, and leaves the verdict to a probe."""
    return sizes.step > 128 * eps * sizes.x
