"""Loops and batches, laid out for the platform that they are compiled for."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

_STEPS_PER_CHECK = 8
_TINY_STEP = 300  # numbers read
CHEAP_STEP = 10**8  # numbers read; above this a GPU's step takes far longer than a check
_SHARED_MATRIX = 2**15  # numbers; from here on a CPU gains by reading it once for all lanes


def repeat[State](
    running: Callable[[State], Any], step: Callable[[State], State], state: State, work: int
) -> State:
    """A `while_loop` whose `step` leaves the state as it is once `running` is false.

    An accelerator waits for the host at each check of a loop's predicate, so there cheap steps
    run several to a check. `work` is the cost of one step, as `survey.work` counts it.
    """
    if work > CHEAP_STEP:
        return lax.while_loop(running, step, state)
    step = jax.jit(step)  # traced once for both platforms
    return lax.platform_dependent(
        state,
        cpu=lambda state: lax.while_loop(running, step, state),
        default=lambda state: repeat_in_groups(running, step, state),
    )


def repeat_in_groups[State](
    running: Callable[[State], Any], step: Callable[[State], State], state: State
) -> State:
    def group(state: State) -> State:
        return lax.scan(lambda state, _: (step(state), None), state, length=_STEPS_PER_CHECK)[0]

    return lax.while_loop(running, group, state)


def in_turns[State](
    first: Callable[[State], State],
    second: Callable[[State], State],
    second_is_due: Any,
    state: State,
    work: int,
) -> State:
    """The body of a loop that alternates two jobs, each of which does nothing unless it is due.

    JAX hands a CPU program to another thread unless it counts under 1000 operations in it, and
    that takes longer than a tiny solve. Of two branches it counts only the larger.
    """
    if work > _TINY_STEP:
        return second(first(state))
    first, second = jax.jit(first), jax.jit(second)  # traced once for both platforms
    return lax.platform_dependent(
        second_is_due,
        state,
        cpu=lambda due, state: lax.cond(due, second, first, state),
        default=lambda _, state: second(first(state)),
    )


def when[State](condition: Any, change: Callable[..., State], state: State, *inputs: Any) -> State:
    """`change(state, *inputs)` if `condition`, else `state`.

    A CPU skips the work. An accelerator would wait for the host to branch, so it does the work
    and discards it.
    """
    change = jax.jit(change)  # traced once for both platforms

    def branch(condition: Any, state: State, *inputs: Any) -> State:
        return lax.cond(condition, change, lambda state, *_: state, state, *inputs)

    def blend(condition: Any, state: State, *inputs: Any) -> State:
        return jax.tree.map(functools.partial(lax.select, condition), change(state, *inputs), state)

    return lax.platform_dependent(condition, state, *inputs, cpu=branch, default=blend)


def batchable(
    alone: Callable[[Any], Any], in_lockstep: Callable[[Any], Any] | None
) -> Callable[..., Any]:
    """`alone`, made so that `vmap` runs its lanes in the way that is faster on the platform.

    A CPU takes them one after another, so that none waits for the slowest, unless they share a
    large array. Otherwise `in_lockstep`, which computes the same, is vectorised, if there is one.
    """
    function = jax.custom_batching.custom_vmap(alone)

    @function.def_vmap
    def rule(_: int, batched: list[Any], inputs: Any) -> tuple[Any, Any]:
        leaves, tree = jax.tree.flatten(inputs)
        varies = jax.tree.leaves(batched)

        def lane(solve: Any, own: list[Any]) -> Any:
            merged = [shared if v is None else v for v, shared in zip(own, leaves, strict=True)]
            return solve(jax.tree.unflatten(tree, merged))

        def together(own: list[Any]) -> Any:
            return jax.vmap(lambda own: lane(in_lockstep, own))(own)

        def in_turn(own: list[Any]) -> Any:
            return lax.map(lambda own: lane(function, own), own)

        own = [leaf if v else None for leaf, v in zip(leaves, varies, strict=True)]
        shared = [leaf for leaf, v in zip(leaves, varies, strict=True) if not v]
        if in_lockstep is None:
            outputs = in_turn(own)
        elif any(leaf.ndim > 1 and leaf.size >= _SHARED_MATRIX for leaf in shared):
            outputs = together(own)
        else:
            outputs = lax.platform_dependent(own, cpu=in_turn, default=together)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return function


def in_batches(run: Callable[[Any], Any], lanes: Any, most: int) -> Any:
    """`vmap(run)(lanes)`, at `most` so many at a time.

    `lax.map` has batches too, but compiles `run` again for the last one. Here that is padded.
    """
    count = len(jax.tree.leaves(lanes)[0])
    batches = -(-count // most)
    if batches == 1:
        return jax.vmap(run)(lanes)
    size = -(-count // batches)
    places = jnp.minimum(jnp.arange(batches * size), count - 1).reshape(batches, size)
    outputs = lax.map(jax.vmap(run), jax.tree.map(lambda leaf: leaf[places], lanes))
    return jax.tree.map(lambda leaf: leaf.reshape(batches * size, *leaf.shape[2:])[:count], outputs)


def without_derivatives(run: Callable[[Any], Any], name: str) -> Callable[[Any], Any]:
    """Forward mode would go through the steps of `run`, and give a plausible wrong answer."""

    def refuse(*_: Any) -> Any:
        raise NotImplementedError(
            f"The result of {name} cannot be differentiated. To treat it as a constant, apply "
            "jax.lax.stop_gradient to what the call depends on, before the call."
        )

    guarded = jax.custom_jvp(run)
    guarded.defjvp(refuse)
    return guarded
