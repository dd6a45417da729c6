"""The user's loss and optimizer, staged as a step on a batch of one shape."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import jaxpr_as_fun

from jaxgd.descent.arguments import working_dtype
from jaxgd.descent.objective import checked
from jaxgd.descent.stochastic.intake import Table
from jaxgd.descent.update_rule import stage_rule
from jaxgd.descent.vectors import Shapes
from jaxgd.runtime.program import Program
from jaxgd.runtime.staging import Staged, stage, trace

Leaves = list[Array]


class Operands(NamedTuple):
    loss: Leaves
    init: Leaves
    update: Leaves


class Step(NamedTuple):
    """A step without its data."""

    loss: Program  # x and a batch -> the loss, aux and, if `has_gradient`, the gradient
    init: Program
    update: Program
    has_gradient: bool
    aux: Shapes

    def evaluate(
        self, operands: Operands, x: Leaves, batch: Leaves
    ) -> tuple[Array, Leaves, Leaves]:
        def run(x: Leaves, batch: Leaves) -> Leaves:
            return self.loss.block(operands.loss, [*x, *batch])

        fun, *rest = (run if self.has_gradient else _with_gradient(run))(x, batch)
        return fun.astype(x[0].dtype), rest[: -len(x)], rest[-len(x) :]

    def take(self, operands: Operands, x: Leaves, optimizer: Leaves, batch: Leaves) -> Any:
        fun, _, jac = self.evaluate(operands, x, batch)
        searches, *rest = self.update.block(operands.update, [*x, fun, *jac, *optimizer, *batch])
        moved = [leaf + change for leaf, change in zip(x, rest, strict=False)]
        return moved, rest[len(x) :], fun, jac, 1 + searches


class Stager:
    """Stages a step for each shape of batch that a run meets. The first fixes the run's dtype."""

    def __init__(self, loss: Any, has_aux: bool, optimizer: Any, x0: list[Any], tree: Any) -> None:
        self.loss, self.has_aux, self.optimizer = loss, has_aux, optimizer
        self.x0, self.tree = x0, tree
        self.dtype = working_dtype(*(leaf.dtype for leaf in x0))
        self.aux: Any = None  # its shapes, as the user sees them
        self.rule: tuple[Staged, Staged] | None = None
        self.rule_reads_batch = False
        self.staged: list[Staged] = []  # keeps their callbacks alive

    def __call__(self, table: Table, size: int) -> tuple[Step, Operands]:
        def loss(x: Any, batch: Leaves) -> tuple[Array, Any]:
            return checked(self.loss, (table.like(batch),), self.has_aux, 1)(x)

        def loss_for_rule(x: Any, batch: Leaves) -> Array:
            self.rule_reads_batch = True  # as a line search does; other rules suit any batch
            return loss(x, batch)[0]

        batch = [jax.ShapeDtypeStruct((size, *a.shape[1:]), a.dtype) for a in table.arrays]
        jaxpr, (value, aux) = trace(loss, self._x(), batch)
        if not self.staged and working_dtype(self.dtype, value.dtype) != self.dtype:
            self.dtype = value.dtype  # float32 parameters met float64 data
            jaxpr, (value, aux) = trace(loss, self._x(), batch)
        self._check(aux)

        # The gradient is left to the first compilation, unless the user's rules would be lost.
        staged = stage(jaxpr, differentiable=True)
        if has_gradient := staged.lost_rules:
            differentiated = _with_gradient(lambda x, batch: jaxpr_as_fun(jaxpr)(*x, *batch))
            staged = stage(trace(differentiated, jax.tree.leaves(self._x()), batch)[0])
        if self.rule is None or self.rule_reads_batch:
            self.rule = stage_rule(self.optimizer, loss_for_rule, self._x(), batch)
        init, update = self.rule
        self.staged += staged, init, update
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves(aux))
        step = Step(staged.program, init.program, update.program, has_gradient, shapes)
        return step, Operands(staged.operands, init.operands, update.operands)

    def _x(self) -> Any:
        return self.tree.unflatten([jax.ShapeDtypeStruct(np.shape(a), self.dtype) for a in self.x0])

    def _check(self, aux: Any) -> None:
        if any(jnp.iscomplexobj(leaf) for leaf in jax.tree.leaves(aux)):
            raise TypeError("aux is averaged over the batches, and must hold real numbers.")
        before, now = (jax.tree.map(lambda leaf: leaf.shape, tree) for tree in (self.aux, aux))
        if self.staged and before != now:
            raise ValueError(
                f"aux is averaged over the batches, but its shape is {before} for one and {now} "
                "for another. Return means over the rows, not a value for each row."
            )
        self.aux = aux


def _with_gradient(run: Callable[[Leaves, Leaves], Leaves]) -> Callable[[Leaves, Leaves], Leaves]:
    def split(x: Leaves, batch: Leaves) -> tuple[Array, Leaves]:
        fun, *aux = run(x, batch)
        return fun, aux

    def extended(x: Leaves, batch: Leaves) -> Leaves:
        (fun, aux), jac = jax.value_and_grad(split, has_aux=True)(x, batch)
        return [fun, *aux, *jac]

    return extended
