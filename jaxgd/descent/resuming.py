"""Go on from where an earlier call stopped."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxgd.descent import history, loop
from jaxgd.descent.bounds import Box
from jaxgd.descent.result import Status
from jaxgd.descent.stopping import RUNNING, Limits
from jaxgd.descent.vectors import length, select


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Saved:
    """The solver's state at the end of a call. What it holds is private, and may change."""

    state: loop.State  # without its history
    limits: Limits
    box: Box | None

    def __repr__(self) -> str:
        return "<solver state>"


def resume(
    descent: loop.Descent, x0: Array, box: Box | None, fresh: loop.State, saved: Saved
) -> loop.State:
    """`saved`, ready to go on if this is still the same problem; otherwise `fresh`."""
    state, recording, fresh = saved.state, fresh.history, fresh._replace(history=None)
    if _layout(state) != _layout(fresh) or (box is None) != (saved.box is None):
        raise ValueError(
            "This run cannot be resumed with another method, dtype or kind of problem. Start "
            "afresh from result.x."
        )
    # The caller may have changed the data, the constraints or result.x since.
    now = descent.visit(select(_is_near(x0, fresh.next_x), x0, fresh.next_x))
    then, watch = state.point, state.watch
    limits, earlier = descent.limits, saved.limits
    same_bounds = jax.tree.map(lambda a, b: (a == b).all(), box, saved.box)
    in_place = jnp.array([(now.x == then.x).all(), *jax.tree.leaves(same_bounds)]).all()

    def is_same(share: float, fun: Any, jac: Any) -> Array:
        same_fun = abs(now.fun - then.fun) <= share * (abs(then.fun) + fun)
        same_jac = length(now.jac - then.jac) <= share * (length(then.jac) + jac)
        return in_place & same_fun & same_jac

    # A finished run stands only if nothing has changed. One that goes on by the gradient corrects
    # itself, and so can allow for a loss that rounds differently in this program than in the last.
    is_exact = is_same(4 * descent.eps, 0, 0)
    is_close = is_same(descent.eps**0.75, abs(watch.first.fun), length(watch.peak))
    was_cut = (state.nit >= earlier.maxiter) & (
        (state.status == int(Status.OUT_OF_STEPS)) | (state.status == int(Status.DIVERGED))
    )
    is_done = is_exact & (state.status <= int(Status.PRECISION_LIMIT))
    is_done &= (limits.tol == earlier.tol) & (limits.fatol == earlier.fatol)
    goes_on = is_done | (was_cut & (is_close if descent.method.uses_gradient else is_exact))

    # Even a rounding would send the run another way, so the old figures stay if they can.
    is_rounding = is_same(descent.eps**0.75, 0, descent.eps**0.2 * length(watch.peak))
    state = state._replace(point=select(is_rounding, then._replace(aux=now.aux), now))
    state = select(is_done | (state.nit >= limits.maxiter), state, _reopened(descent, state))
    state = select(goes_on, state, fresh._replace(nit=state.nit, nfev=state.nfev))
    if recording:
        recording = recording._replace(origin=state.nit)
        never = jnp.zeros((), bool)
        recording = history.record(recording, state.point, state.point, state.nit, never, goes_on)
    return state._replace(history=recording)


def _is_near(x: Array, projected: Array) -> Array:
    """Projecting a point that is allowed already may still move it by a few roundings."""
    return length(projected - x) <= 16 * jnp.finfo(x.dtype).eps * length(x)


def _reopened(descent: loop.Descent, state: loop.State) -> loop.State:
    """The state just after the last step, as if `maxiter` had not ended the run."""
    point, fallback = state.point, state.fallback
    if not descent.method.searches:  # it may have fallen back from where its steps had led
        fell_back: Array = fallback[0] > point.fun
        point = select(fell_back, descent.visit(fallback[1]), point)
        fallback = select(fell_back, (state.point.fun, state.point.x), fallback)
    return state._replace(
        point=point,
        fallback=fallback,
        next_x=descent.method.propose(state.method, point.x),
        phase=jnp.full_like(state.phase, loop.PROPOSAL),
        paused=descent.is_stuck(state.failed, state.watch, state.nit),
        status=jnp.full_like(state.status, RUNNING),
    )


def _layout(state: Any) -> Any:
    leaves, tree = jax.tree.flatten(state)
    return tree, [(leaf.shape, leaf.dtype) for leaf in leaves]
