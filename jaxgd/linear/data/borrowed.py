"""A large NumPy matrix that a CPU reads where it lies.

JAX takes memory without a copy only from an aligned address, and compiles anew for each length. So
it gets a flat stretch of the matrix, of a round length, and a small copy of the rows at both ends.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.linear.data.features import Block, DenseBlock, Frame, cut, rows_in_a_block, take

_ROWS = lax.GatherDimensionNumbers(offset_dims=(1,), collapsed_slice_dims=(), start_index_map=(0,))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Borrowed:
    middle: Array  # flat; it holds at least the rows from `head` to `tail`
    skipped: Array  # the numbers before it
    ends: Array  # the rows before `head`, and then those from `tail` on, padded
    head: int = field(metadata={"static": True})  # both are whole blocks
    tail: int = field(metadata={"static": True})
    run, gives_dense_blocks = 1, True

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ends) + self.tail - self.head, self.ends.shape[1]

    @property
    def block_rows(self) -> int:
        return rows_in_a_block(*self.shape, self.ends.dtype)

    def cut(self, first: Array, count: int, frame: Frame | None) -> Block:
        def from_the_middle(first: Array) -> Array:
            rows = cut(self.middle, self._start(first), count * self.shape[1])
            return DenseBlock.of(rows.reshape(count, -1), frame).rows

        def from_the_ends(first: Array) -> Array:
            return DenseBlock.of(cut(self.ends, self._place(first), count), frame).rows

        return DenseBlock(lax.cond(self._is_inside(first), from_the_middle, from_the_ends, first))

    def take(self, rows: Array, frame: Frame | None) -> Block:
        is_inside, mode = self._is_inside(rows), lax.GatherScatterMode.PROMISE_IN_BOUNDS
        starts = jnp.where(is_inside, self._start(rows), 0)[:, None]
        inside = lax.gather(self.middle, starts, _ROWS, self.shape[1:], mode=mode)
        outside = take(self.ends, jnp.where(is_inside, 0, self._place(rows)))
        return DenseBlock.of(jnp.where(is_inside[:, None], inside, outside), frame)

    def _is_inside(self, rows: Array) -> Array:
        return (rows >= self.head) & (rows < self.tail)

    def _start(self, rows: Array) -> Array:
        return rows * np.int32(self.shape[1]) - self.skipped

    def _place(self, rows: Array) -> Array:
        return jnp.where(rows < self.head, rows, rows - (self.tail - self.head))
