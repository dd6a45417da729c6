"""Loops whose state holds many scalars.

An accelerator launches a kernel to write each of them, and often another to copy it. So there
they travel as one vector of each type, which halves the kernels in a step of L-BFGS.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxgd.runtime import looping, survey


def repeat[State](
    running: Callable[[State], Any], step: Callable[[State], State], state: State, work: int
) -> State:
    """As `looping.repeat`."""
    step = jax.jit(step)  # traced once for both platforms
    return lax.platform_dependent(
        state,
        cpu=lambda state: lax.while_loop(running, step, state),
        default=lambda state: _packed(running, step, state, work),
    )


def while_loop[State](
    running: Callable[[State], Any], step: Callable[[State], State], state: State
) -> State:
    """`repeat` for any `step`: what a spare one computes is discarded."""
    step = jax.jit(step)
    work = survey.work(step.trace(state).jaxpr)

    def guarded(state: State) -> State:
        return looping.when(running(state), step, state)

    return lax.platform_dependent(
        state,
        cpu=lambda state: lax.while_loop(running, step, state),
        default=lambda state: _packed(running, guarded, state, work),
    )


def _packed[State](
    running: Callable[[State], Any], step: Callable[[State], State], state: State, work: int
) -> State:
    leaves, tree = jax.tree.flatten(state)
    kinds = ["arrays" if leaf.ndim else leaf.dtype.name for leaf in leaves]

    def pack(state: State) -> dict[str, Any]:
        groups = defaultdict(list)
        for kind, leaf in zip(kinds, jax.tree.leaves(state), strict=True):
            groups[kind].append(leaf)
        return {k: group if k == "arrays" else jnp.stack(group) for k, group in groups.items()}

    def unpack(groups: dict[str, Any]) -> State:
        each = {k: iter(g if k == "arrays" else jnp.unstack(g)) for k, g in groups.items()}
        return jax.tree.unflatten(tree, [next(each[kind]) for kind in kinds])

    return unpack(
        looping.repeat(
            lambda groups: running(unpack(groups)),
            lambda groups: pack(step(unpack(groups))),
            pack(state),
            work,
        )
    )
