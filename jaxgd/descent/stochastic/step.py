"""The user's loss and optimizer, staged as a step on a batch of one shape."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import PartitionSpec

from jaxgd.descent.methods.update_rule import stage_rule
from jaxgd.descent.objective import Gradient, Objective, checked, stage_loss
from jaxgd.descent.stochastic.intake import Table
from jaxgd.descent.vectors import Shapes
from jaxgd.runtime import manual, meshes
from jaxgd.runtime.program import Program
from jaxgd.runtime.staging import Staged

Leaves = list[Array]


class Operands(NamedTuple):
    loss: Leaves
    init: Leaves
    update: Leaves


class Step(NamedTuple):
    """A step without its data."""

    objective: Objective
    init: Program
    update: Program
    aux: Shapes
    batch: tuple[PartitionSpec, ...]  # each device takes some of its rows

    @property
    def programs(self) -> tuple[Program, Program, Program]:
        return self.objective.program, self.init, self.update

    def evaluate(
        self, operands: Operands, x: Leaves, batch: Leaves
    ) -> tuple[Array, Leaves, Leaves]:
        batch = list(map(_divided, batch, self.batch))
        fun, *rest = self.objective.outputs(operands.loss, x, *batch)
        return fun.astype(x[0].dtype), rest[: -len(x)], rest[-len(x) :]

    def take(self, operands: Operands, x: Leaves, optimizer: Leaves, batch: Leaves) -> Any:
        fun, _, jac = self.evaluate(operands, x, batch)
        searches, *rest = self.update.block(operands.update, [*x, fun, *jac, *optimizer, *batch])
        moved = [leaf + change for leaf, change in zip(x, rest, strict=False)]
        return moved, rest[len(x) :], fun, jac, 1 + searches


def _batch_of(array: Array, size: int) -> Any:
    shape = size, *array.shape[1:]
    if manual.varying(array):
        return jax.typeof(array).update(shape=shape)
    return meshes.like(array, shape, array.dtype)


def _divided(rows: Array, spec: PartitionSpec) -> Array:
    """The batch is put together first, or the devices would exchange its places as well."""
    if any(spec[:1]):
        rows = lax.with_sharding_constraint(rows, PartitionSpec(None, *spec[1:]))
    return meshes.held(rows, spec)


class Stager:
    """Stages a step for each shape of batch that a run meets. The first fixes the run's dtype."""

    def __init__(self, loss: Any, has_aux: bool, optimizer: Any, x0: list[Any], tree: Any) -> None:
        self.loss, self.has_aux, self.optimizer = loss, has_aux, optimizer
        self.x0, self.tree = x0, tree
        self.like = x0  # then x's shapes, in the run's dtype
        self.mesh: Any = None
        self.value: Any = None  # the type of the loss
        self.aux: Any = None  # its shapes, as the user sees them
        self.rule: tuple[Staged, Staged] | None = None
        self.rule_reads_batch = False
        self.staged: list[Staged] = []  # keeps their callbacks alive

    def __call__(self, table: Table, size: int) -> tuple[Step, Operands]:
        def loss(x: Any, *batch: Array) -> tuple[Array, Any]:
            return checked(self.loss, (table.like(list(batch)),), self.has_aux, 1)(x)

        def loss_for_rule(x: Any, *batch: Array) -> Array:
            self.rule_reads_batch = True  # as a line search does; other rules suit any batch
            return loss(x, *batch)[0]

        batch = [_batch_of(array, size) for array in table.arrays]
        objective, staged, written, x, aux = stage_loss(
            loss, self.like, self.tree, Gradient(), *batch
        )
        self.value = written.out_avals[0]
        if self.staged and objective.dtype != self.like[0].dtype:
            raise TypeError("A later batch holds float64, but the first did not. Use one dtype.")
        self.like = [meshes.like(leaf, leaf.shape, objective.dtype) for leaf in self.x0]
        self._check(aux)

        if self.rule is None or self.rule_reads_batch:
            with meshes.on(meshes.find(self.x0, table.arrays, staged.operands)):
                self.rule = stage_rule(self.optimizer, loss_for_rule, x, *batch)
        init, update = self.rule
        self.staged += staged, init, update
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves(aux))
        operands = Operands(staged.operands, init.operands, update.operands)
        self.mesh = self.mesh or meshes.find(self.x0, table.arrays, operands)
        specs = tuple(map(meshes.spec_of, batch))
        return Step(objective, init.program, update.program, shapes, specs), operands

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
