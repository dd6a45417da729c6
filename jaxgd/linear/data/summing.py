"""Add something up over one device's rows, in blocks that suit the platform.

A CPU's blocks stay in its cache. A GPU waits for the host before each block, so it takes all the
rows at once, or as many as memory allows.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.linear.data.features import JOINED, Dense, Frame
from jaxgd.runtime import survey
from jaxgd.runtime.looping import CHEAP_STEP

if TYPE_CHECKING:
    from jaxgd.linear.data.table import Rows, Table

_MANY, _FEW = 256, 4  # blocks; numbers in a sum
_GPU_BLOCK = 2**25  # numbers in the largest array that is worked out for it
_GPU_SAMPLE = 2**23  # likewise, for rows that are picked


class Summing:
    """Each method returns the weight of the rows that it has read, and their `sums`."""

    def __init__(
        self, table: "Table", sums: Callable[["Rows"], Any], frame: Frame | None, joins: bool
    ) -> None:
        self.table, self.sums, self.frame = table, sums, frame
        self.rows, block = len(table.weights), table.features.block_rows
        self.block = block * JOINED if joins and self.rows > 8 * JOINED * block else block
        self._of_block = jax.jit(functools.partial(_of_block, sums, frame), static_argnums=0)
        self._traced = self._of_block.trace(self.block, table, np.int32(0))

    def on_a_cpu(self, stride: Any) -> Any:
        return self._in_blocks(self.block, 1 if stride is None else stride)

    def on_a_gpu(self, stride: Any) -> Any:
        width = self._width()
        blocks = -(-self.rows * width // _GPU_BLOCK) if self.block < self.rows else 1
        if blocks > 1 and stride is None:
            return self._in_blocks(-(-self.rows // blocks), 1)
        if blocks > 1:
            return self._of_a_sample(_GPU_SAMPLE // width, stride)
        if stride is None or self.rows * self.table.columns <= CHEAP_STEP:
            return self._at_once()  # a sample would save less than it takes to ask for one
        size = _GPU_SAMPLE // self.table.columns
        return lax.cond(stride > 1, lambda: self._of_a_sample(size, stride), self._at_once)

    def _at_once(self) -> Any:
        return self._of_block(self.rows, self.table, np.int32(0))

    def _in_blocks(self, size: int, stride: Any) -> Any:
        def of_block(number: Array) -> Any:
            return self._of_block(size, self.table, number * stride * size)

        return self._added(of_block, (self.table.held - 1) // (stride * size) + 1, size)

    def _of_a_sample(self, size: int, stride: Array) -> Any:
        (count, row_of), size = self.table.sample(stride, self.table.held), max(size, 1)

        def of_block(number: Array) -> Any:
            places = number * size + lax.iota(np.int32, size)
            rows = self.table.take_here(row_of(jnp.minimum(places, count - 1)), self.frame)
            weights = jnp.where(places < count, rows.weights, 0)
            return weights.sum(), self.sums(rows._replace(weights=weights))

        return self._added(of_block, (count - 1) // size + 1, size)

    def _added(self, of_block: Callable[[Array], Any], blocks: Array, size: int) -> Any:
        def add(number: Array, carry: Any) -> Any:
            # Kahan's sum: over thousands of blocks, float32 would lose the fall of a late step.
            totals, lost = carry
            terms = jax.tree.map(lambda a, b: a if b is None else a + b, of_block(number), lost)
            new = jax.tree.map(jnp.add, totals, terms)
            return new, jax.tree.map(_lost, terms, totals, new, lost)

        zeros = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), self._traced.out_info)
        is_long = self.table.weights.dtype == np.float32 and self.rows > _MANY * size
        lost = jax.tree.map(lambda a: a if is_long and a.size <= _FEW else None, zeros)
        return lax.fori_loop(np.int32(0), blocks, add, (zeros, lost))[0]

    def _width(self) -> int:
        """The numbers to a row that a GPU must store. A product with a vector reads X in place."""
        equations: list[Any] = [eqn for eqn, _ in survey.equations(self._traced.jaxpr)]
        products = (eqn.invars for eqn in equations if eqn.primitive.name == "dot_general")
        if isinstance(self.table.features, Dense) and all(
            min(atom.aval.ndim for atom in factors) < 2 for factors in products
        ):
            return 0
        results = (atom for eqn in equations for atom in eqn.outvars)
        by_row = (atom for atom in results if self.block in getattr(atom.aval, "shape", ()))
        return max(map(survey.size, by_row)) // self.block


def _of_block(
    sums: Callable[["Rows"], Any], frame: Frame | None, size: int, table: "Table", wanted: Array
) -> Any:
    first = jnp.minimum(wanted, len(table.weights) - size)
    rows = table.cut(first, size, frame)
    if len(table.weights) % size:  # the last block overlaps the one before
        is_new = first + lax.iota(np.int32, size) >= wanted
        rows = rows._replace(weights=jnp.where(is_new, rows.weights, 0))
    return rows.weights.sum(), sums(rows)


def _lost(term: Array, before: Array, after: Array, wanted: Array | None) -> Array | None:
    return None if wanted is None else jnp.where(jnp.isfinite(after), term - (after - before), 0)
