"""Features with their targets, weights and offsets, and sums over all of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.linear.data.features import (
    JOINED,
    Block,
    DenseBlock,
    Features,
    Frame,
    along_rows,
    cut,
    take,
)

_MANY, _FEW = 256, 4  # blocks; numbers in a sum


class Rows(NamedTuple):
    block: Block
    targets: Array
    weights: Array
    offsets: Array | None

    def scores(self, x: Array) -> Array:
        """`x` is (columns + 1, *score), with the intercept last."""
        scores = self.block.times(x[:-1]) + x[-1]
        return scores if self.offsets is None else scores + self.offsets

    def weigh(self, values: Array) -> Array:
        """A row without weight counts for nothing, even if its loss is not finite."""
        weights = along_rows(self.weights, values)
        return jnp.where(weights > 0, weights * values, 0)

    def pull_back(self, slopes: Array, with_care: bool = False) -> Array:
        """From the slopes at the scores to the gradient at x."""
        if with_care and isinstance(self.block, DenseBlock):
            return DenseBlock(
                jnp.pad(self.block.rows, ((0, 0), (0, 1)), constant_values=1)
            ).transposed_with_care(slopes)
        return jnp.concatenate([self.block.transposed(slopes), slopes.sum(axis=0)[None]])


class Table(NamedTuple):
    """Padded with rows of no weight, so that tables of about one size share compiled code."""

    features: Features
    targets: Array  # (rows, ...)
    weights: Array  # (rows,); their mean is 1, without the padding
    offsets: Array | None  # (rows, *score)
    size: Array  # the rows, without the padding

    @property
    def columns(self) -> int:
        return self.features.shape[1]

    def take(self, rows: Array, frame: Frame | None) -> Rows:
        rest = jax.tree.map(lambda array: take(array, rows), self[1:4])
        return Rows(self.features.take(rows, frame), *rest)

    def mean(
        self,
        sums: Callable[[Rows], Any],
        frame: Frame | None,
        stride: Any = None,
        is_heavy: bool = False,
    ) -> Any:
        """The weighted mean of what `sums` adds up, over all blocks or every `stride`-th.

        If `sums` `is_heavy` with matrix products, it gets several blocks at a time where it can.
        """
        size = self.features.block_rows
        if is_heavy and stride is None and len(self.weights) > 8 * JOINED * size:
            size *= JOINED
        stride = np.int32(1) if stride is None else stride

        @jax.jit
        def of_block(table: Table, number: Array) -> Any:
            wanted = number * stride * size
            first = jnp.minimum(wanted, len(table.weights) - size)
            targets, weights, offsets = jax.tree.map(lambda a: cut(a, first, size), table[1:4])
            if len(table.weights) % size:  # the last block overlaps the one before
                weights = jnp.where(first + lax.iota(np.int32, size) >= wanted, weights, 0)
            rows = Rows(table.features.cut(first, size, frame), targets, weights, offsets)
            return weights.sum(), sums(rows)

        def add(number: Array, carry: Any) -> Any:
            # Kahan's sum: over thousands of blocks, float32 would lose the fall of a late step.
            totals, lost = carry
            terms = jax.tree.map(
                lambda a, b: a if b is None else a + b, of_block(self, number), lost
            )
            new = jax.tree.map(jnp.add, totals, terms)
            return new, jax.tree.map(_lost, terms, totals, new, lost)

        zeros = jax.tree.map(jnp.zeros_like, of_block.eval_shape(self, np.int32(0)))
        is_long = self.weights.dtype == np.float32 and len(self.weights) > _MANY * size
        lost = jax.tree.map(lambda a: a if is_long and a.size <= _FEW else None, zeros)
        blocks = (self.size - 1) // (stride * size) + 1
        (weight, totals), _ = lax.fori_loop(np.int32(0), blocks, add, (zeros, lost))
        return jax.tree.map(lambda total: total / weight, totals)

    def sample(self, stride: Any) -> tuple[Array, Callable[[Array], Array]]:
        """How many rows lie in every `stride`-th block, and the row at each place among them."""
        if stride is None:
            return self.size, lambda places: places
        size = self.features.block_rows
        before = (self.size - 1) // (stride * size)
        count = before * size + jnp.minimum(self.size - before * stride * size, size)
        return count, lambda places: places + places // size * size * (stride - 1)


def _lost(term: Array, before: Array, after: Array, wanted: Array | None) -> Array | None:
    return None if wanted is None else jnp.where(jnp.isfinite(after), term - (after - before), 0)
