"""What the descent loop's status means for a linear model, of which more is known."""

import jax.numpy as jnp
from jax import Array

from jaxgd.descent import loop
from jaxgd.descent.result import Status
from jaxgd.descent.stopping import first_that_holds
from jaxgd.descent.vectors import select
from jaxgd.linear.methods import newton
from jaxgd.linear.objective import Figures
from jaxgd.linear.preparation import Setup
from jaxgd.linear.problem import Problem
from jaxgd.linear.stages import Stage

_BOTTOMLESS = 1e4  # times all that seemed to be at stake


def of_a_stage(problem: Problem, setup: Setup, stage: Stage, state: loop.State) -> Array:
    point, status, origin, eps = state.point, state.status, setup.origin, problem.eps
    if isinstance(state.method, newton.State):
        status = select(state.method.is_stalled, int(Status.STALLED), status)
    is_stalled = status == int(Status.STALLED)
    is_near = (
        state.method.gap <= 1e-3 * origin.stake if isinstance(state.method, newton.State) else True
    )
    floor = origin.fun - _BOTTOMLESS * (abs(origin.fun) + origin.stake)
    verdicts = [(problem.is_valid & (point.fun < floor), Status.UNBOUNDED)]
    if stage.width is not None:  # a smoothed loss stalls only once rounding hides what is left
        verdicts.append((is_stalled & is_near & (stage.width > 0), Status.PRECISION_LIMIT))
    if not problem.plan.is_self_judging and problem.rule is None:
        # The loop's tests are of x, which never settles if the classes can be told apart.
        is_spent = (abs(point.fun) <= eps**1.25 * origin.stake) & (not problem.loss.is_quadratic)
        gap = jnp.sum(point.jac**2) / origin.stake  # about, if the coordinates are whitened
        # They compare the gradient with its peak too, which a warm start never sees.
        share = select(is_stalled, 0.01 * eps**0.5, (state.nfev == 1) * problem.tol)
        is_level = gap <= share * jnp.minimum(abs(point.fun), origin.stake)
        is_optimal = is_spent | (is_level & problem.plan.whitens)
        is_sound = problem.is_valid & (problem.tol > 0) & jnp.isfinite(point.jac).all()
        verdicts.append((is_optimal & is_sound, Status.PRECISION_LIMIT))
    return first_that_holds(verdicts, status)


def of_the_fit(problem: Problem, setup: Setup, state: loop.State, status: Array) -> Array:
    def is_(wanted: Status) -> Array:
        return status == int(wanted)

    if problem.rule is not None:
        # Noisy steps may end a little above their start, but not by all that was at stake.
        first = jnp.maximum(state.watch.first.fun, setup.origin.fun)
        ceiling = first + abs(first) + setup.origin.stake
        is_lost = is_(Status.LOSS_NOT_FINITE) | is_(Status.GRADIENT_NOT_FINITE)
        verdicts = [
            ((state.point.fun > ceiling) | (is_lost & (state.nit > 0)), Status.DIVERGED),
            (is_(Status.DIVERGED) & (state.last[0].fun <= ceiling), Status.STALLED),
        ]
    else:
        # No optimum is worse than a constant, though rounding in huge scores can pass for one.
        origin = setup.origin
        margin = (0.01 + problem.tol) * (abs(origin.fun) + origin.stake)
        is_worse = state.point.fun - Figures(*state.point.aux).added > origin.fun + margin
        is_flat = (origin.slope == 0) & (origin.fun > 0) & (not problem.loss.is_built_in)
        is_claimed = is_(Status.CONVERGED) | is_(Status.PRECISION_LIMIT)
        verdicts = [(is_claimed & (is_worse | is_flat), Status.STALLED)]
    verdicts.append((is_(Status.OUT_OF_STEPS) & (problem.tol == 0), Status.COMPLETED))
    return first_that_holds(verdicts, status)
