"""Any optax transformation as a method. Plain `"gd"` with a rate is `optax.sgd`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxgd.descent.layout import Layout
from jaxgd.descent.method import Method, Move, Point, Trial
from jaxgd.descent.vectors import select
from jaxgd.runtime.staging import Staged, stage, trace


class State(NamedTuple):
    optimizer: list[Array]
    step: Array


@dataclass
class UpdateRule(Method):
    begin: Callable[[list[Array]], list[Array]]  # the two programs of `stage_rule`
    advance: Callable[[list[Array]], list[Array]]
    layout: Layout
    reads_loss: bool  # then it searches along its step, and must not be led against a bound
    searches, is_slow = False, True

    def init(self, x0: Array) -> State:
        return State(self.begin(self.layout.unflatten(x0)), jnp.zeros_like(x0))

    def propose(self, state: State, x: Array) -> Array:
        return x + state.step

    def update(self, state: State, point: Point, trial: Trial) -> tuple[State, Move]:
        new = trial.point
        x = self.layout.unflatten(new.x)
        jac = self.layout.unflatten(new.jac if self.reads_loss else new.gradient)
        evaluations, *outputs = self.advance([*x, new.fun, *jac, *state.optimizer])
        step, optimizer = self.layout.flatten(outputs[: len(x)]), outputs[len(x) :]
        accepted = trial.is_proposal & trial.finite
        advances = accepted | trial.is_start
        state = select(advances, State(optimizer, step), state)
        failed = trial.is_proposal & ~trial.finite
        return state, Move(accepted, failed, select(advances, evaluations, 0))


def stage_rule(rule: Any, loss: Callable[..., Array], x: Any, *args: Any) -> tuple[Staged, Staged]:
    """Stage the rule's `init` and `update`, for parameters with the shapes and dtype of `x`.

    `args` are the shapes of further arguments of `loss`. They are the last inputs of `update`.
    """
    rule = optax.with_extra_args_support(rule)
    dtype = jax.tree.leaves(x)[0].dtype

    def update(x: Any, fun: Array, jac: Any, state: Any, *args: Any) -> tuple[Array, Any, Any]:
        step, new = rule.update(
            jac, state, x, value=fun, grad=jac, value_fn=lambda x: loss(x, *args)
        )
        searches = optax.tree.get_all_with_path(new, "num_linesearch_steps")
        evaluations = jnp.asarray(sum(count for _, count in searches), jnp.int32)
        return evaluations, optax.tree.cast_like(step, x), optax.tree.cast_like(new, state)

    init, state = trace(rule.init, x)
    fun = jax.ShapeDtypeStruct((), dtype)
    return stage(init), stage(trace(update, x, fun, x, state, *args)[0])
