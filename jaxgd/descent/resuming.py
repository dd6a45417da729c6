"""Go on from where an earlier call stopped."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxgd.descent import history, loop
from jaxgd.descent.result import Status
from jaxgd.descent.stopping import RUNNING, Limits
from jaxgd.descent.vectors import length, select


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Saved:
    """The solver's state at the end of a call. What it holds is private, and may change."""

    state: loop.State  # without its history
    limits: Limits

    def __repr__(self) -> str:
        return "<solver state>"


def resume(descent: loop.Descent, fresh: loop.State, saved: Saved) -> loop.State:
    """`saved`, ready to go on if this is still the same problem; otherwise `fresh`."""
    state, recording, fresh = saved.state, fresh.history, fresh._replace(history=None)
    if _layout(state) != _layout(fresh):
        raise ValueError(
            "This run cannot be resumed with another method, dtype or kind of problem. Start "
            "afresh from result.x."
        )
    # The caller may have changed the data, the bounds or result.x since.
    now, then, close = descent.visit(fresh.next_x), state.point, descent.eps**0.75
    is_same = (
        (length(now.x - then.x) <= close * length(then.x))
        & (abs(now.fun - then.fun) <= close * (abs(then.fun) + abs(state.watch.first.fun)))
        & (length(now.jac - then.jac) <= close * length(state.watch.peak))
    )
    limits, earlier = descent.limits, saved.limits
    was_cut = (state.nit >= earlier.maxiter) & (
        (state.status == int(Status.OUT_OF_STEPS)) | (state.status == int(Status.DIVERGED))
    )
    is_done = state.status <= int(Status.PRECISION_LIMIT)
    is_done &= (limits.tol == earlier.tol) & (limits.fatol == earlier.fatol)
    is_done |= was_cut & (state.nit >= limits.maxiter)

    afresh = fresh._replace(nit=state.nit, nfev=state.nfev)
    state = select(is_done, state, _reopened(descent, state))
    goes_on = is_same & (is_done | was_cut)
    state = select(goes_on, state, afresh)
    if recording:
        recording = recording._replace(origin=state.nit)
        never = jnp.zeros((), bool)
        recording = history.record(recording, state.point, state.point, state.nit, never, goes_on)
    return state._replace(history=recording)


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


def _layout(state: loop.State) -> Any:
    leaves, tree = jax.tree.flatten(state)
    return tree, [(leaf.shape, leaf.dtype) for leaf in leaves]
