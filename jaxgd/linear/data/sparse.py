"""A sparse matrix of features, in compressed rows.

Rows differ in length, so their entries are read in chunks of a fixed size, as many as it takes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.vectors import product
from jaxgd.linear.data.features import (
    Block,
    DenseBlock,
    Frame,
    along_rows,
    cut,
    rows_in_a_block,
    take,
)

_LONGEST_CHUNK = 2**15


class Entries(NamedTuple):
    chunk: Callable[[Array], tuple[Array, Array, Array, Array]]  # -> row, column, value, is real
    chunks: Array

    def sum_into(self, shape: tuple[int, ...], dtype: Any, term: Callable[..., Any]) -> Array:
        """Add up `term(row, column, value) -> (place, amount)` over the entries."""

        def add(number: Array, sums: Array) -> Array:
            *entry, is_real = self.chunk(number)
            place, amount = term(*entry)
            amount = jnp.where(along_rows(is_real, amount), amount, 0)
            options: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
            return sums.at[place].add(amount, **options)

        return lax.fori_loop(np.int32(0), self.chunks, add, jnp.zeros(shape, dtype))


class SparseBlock(NamedTuple):
    """Centring would fill it, so the centre is taken out of each product instead."""

    entries: Entries
    rows: int
    frame: Frame

    def times(self, coef: Array) -> Array:
        coef = coef * along_rows(self.frame.gain, coef)

        def term(row: Array, column: Array, value: Array) -> tuple[Array, Array]:
            return row, along_rows(value, coef) * take(coef, column)

        scores = self.entries.sum_into((self.rows, *coef.shape[1:]), coef.dtype, term)
        return scores - product(self.frame.centre, coef)

    def transposed(self, values: Array) -> Array:
        centre, gain = (along_rows(part, values) for part in self.frame)
        return (self._sums(lambda _, x: x, values) - centre * values.sum(axis=0)) * gain

    def total(self, function: Any, values: Array) -> Array:
        centre, gain = self.frame
        filled = self._sums(lambda j, x: function((x - take(centre, j)) * take(gain, j)), values)
        empty = jnp.maximum(values.sum(axis=0) - self._sums(lambda _, x: 0 * x + 1, values), 0)
        return filled + along_rows(function(-centre * gain), values) * empty

    def _sums(self, function: Callable[..., Array], values: Array) -> Array:
        def term(row: Array, column: Array, value: Array) -> tuple[Array, Array]:
            return column, along_rows(function(column, value), values) * take(values, row)

        shape = len(self.frame.centre), *values.shape[1:]
        return self.entries.sum_into(shape, values.dtype, term)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sparse:
    values: Array  # (entries,), as are the next two; padded
    columns: Array
    owners: Array  # the row of each
    starts: Array  # (rows + 1,)
    width: int = field(metadata={"static": True})
    row_length: int = field(metadata={"static": True})  # about the mean
    # With few columns, one block at a time is filled in, and can be centred and decorrelated.
    gives_dense_blocks: bool = field(metadata={"static": True})
    run = 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    @property
    def block_rows(self) -> int:
        # Each sparse block costs a pass over the coefficients, so there is just one.
        return (
            rows_in_a_block(*self.shape, self.values.dtype)
            if self.gives_dense_blocks
            else self.shape[0]
        )

    def cut(self, first: Array, count: int, frame: Frame | None) -> Block:
        size, begin, end = (
            self._chunk_size(count // 4),
            self.starts[first],
            self.starts[first + count],
        )

        def chunk(number: Array) -> tuple[Array, Array, Array, Array]:
            wanted = begin + number * size
            start = jnp.minimum(wanted, len(self.values) - size)
            places = start + lax.iota(np.int32, size)
            row, column, value = (
                cut(a, start, size) for a in (self.owners, self.columns, self.values)
            )
            return (
                jnp.clip(row - first, 0, count - 1),
                column,
                value,
                (places >= wanted) & (places < end),
            )

        return self._block(Entries(chunk, -((begin - end) // size)), count, frame)

    def take(self, rows: Array, frame: Frame | None) -> Block:
        size, last = self._chunk_size(len(rows)), take(self.starts, rows + 1)
        ends = jnp.cumsum(last - take(self.starts, rows), dtype=np.int32)

        def chunk(number: Array) -> tuple[Array, Array, Array, Array]:
            places = number * size + lax.iota(np.int32, size)
            is_real = places < ends[-1]
            row = jnp.searchsorted(ends[:-1], places, side="right")
            sources = jnp.where(is_real, places + take(last - ends, row), 0)
            return row, take(self.columns, sources), take(self.values, sources), is_real

        first = chunk(jnp.zeros((), np.int32))  # usually the only one, and each product needs it

        def remembered(number: Array) -> tuple[Array, Array, Array, Array]:
            return lax.cond(number == 0, lambda _: first, chunk, number)

        return self._block(Entries(remembered, -(-ends[-1] // size)), len(rows), frame)

    def _chunk_size(self, rows: int) -> int:
        return min(max(rows * self.row_length, 16), _LONGEST_CHUNK, len(self.values))

    def _block(self, entries: Entries, rows: int, frame: Frame | None) -> Block:
        width, dtype = self.width, self.values.dtype
        if self.gives_dense_blocks:
            filled = entries.sum_into((rows, width), dtype, lambda i, j, x: ((i, j), x))
            return DenseBlock.of(filled, frame)
        return SparseBlock(
            entries, rows, frame or Frame(jnp.zeros(width, dtype), jnp.ones(width, dtype))
        )
