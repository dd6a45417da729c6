"""What the solvers ask of a matrix of features, and the dense one."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.vectors import product
from jaxgd.runtime.precision import in_full

_BLOCK = 2**18  # bytes. XLA shares a larger one among threads, whose caches then trade it.
_ROWS_IF_SMALL, _MOST_ROWS = 2**9, 2**13
JOINED = 4  # the most blocks that are cut at once
SMALL = 2**20  # numbers in a table


class Frame(NamedTuple):
    """The solvers see each column as `(x - centre) * gain`."""

    centre: Array  # (columns,)
    gain: Array  # zero for a column that never varies


class Block(Protocol):
    """Some rows, in a frame."""

    def times(self, coef: Array) -> Array:
        """`rows @ coef`."""

    def transposed(self, values: Array) -> Array:
        """`rows.T @ values`."""

    def total(self, function: Any, values: Array) -> Array:
        """`function(rows).T @ values`, for a `function` of single numbers."""


class DenseBlock(NamedTuple):
    rows: Array

    @staticmethod
    def of(raw: Array, frame: Frame | None) -> "DenseBlock":
        # Centred first: taking the centre out of the scores would round away a small spread.
        return DenseBlock(raw if frame is None else (raw - frame.centre) * frame.gain)

    def times(self, coef: Array) -> Array:
        return product(self.rows, coef)

    def transposed(self, values: Array) -> Array:
        def multiply(a: Array, b: Array, precision: Any) -> Array:
            return lax.dot_general(a, b, (((0,), (0,)), ((), ())), precision)

        return in_full(multiply, values, self.rows).T

    def transposed_with_care(self, values: Array) -> Array:
        """With five more digits: the leading bits of scaled columns multiply and add up exactly."""

        def leading(array: Array, size: Any) -> Array:
            return jnp.round(array * (2**18 / size)) * (size / 2**18)

        rows, size = leading(self.rows, 1), power_of_two(abs(values).max() + 1e-30)
        first = leading(values, size)
        rest = DenseBlock(rows).transposed(values - first) + DenseBlock(
            self.rows - rows
        ).transposed(values)
        return DenseBlock(rows).transposed(first) + rest

    def total(self, function: Any, values: Array) -> Array:
        return DenseBlock(function(self.rows)).transposed(values)


class Features(Protocol):
    """A pytree. Its `shape` counts the rows of padding too."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def block_rows(self) -> int: ...

    @property
    def run(self) -> int:
        """How many neighbouring rows should be read together."""

    @property
    def gives_dense_blocks(self) -> bool: ...

    def cut(self, first: Array, count: int, frame: Frame | None) -> Block: ...

    def take(self, rows: Array, frame: Frame | None) -> Block: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dense:
    values: Array
    run, gives_dense_blocks = 1, True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def block_rows(self) -> int:
        return rows_in_a_block(len(self.values), self.shape[1], self.values.dtype)

    def cut(self, first: Array, count: int, frame: Frame | None) -> Block:
        return DenseBlock.of(cut(self.values, first, count), frame)

    def take(self, rows: Array, frame: Frame | None) -> Block:
        return DenseBlock.of(take(self.values, rows), frame)


def rows_in_a_block(rows: int, columns: int, dtype: Any) -> int:
    most = _ROWS_IF_SMALL if rows * columns <= SMALL else _MOST_ROWS
    return min(1 << max(_BLOCK // (columns * dtype.itemsize), 8).bit_length() - 1, most, rows)


def cut(array: Array, first: Array, count: int) -> Array:
    return lax.dynamic_slice_in_dim(array, first, count, allow_negative_indices=False)


def take(array: Array, rows: Array) -> Array:
    options: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
    return jnp.asarray(array).at[rows].get(**options)


def along_rows(values: Array, like: Array) -> Array:
    """`values`, one for each row, with axes added to match `like`."""
    return values.reshape(values.shape + (1,) * (np.ndim(like) - values.ndim))


def power_of_two(values: Array) -> Array:
    """The largest that is no larger, or zero."""
    bits = lax.bitcast_convert_type(values, f"int{8 * values.dtype.itemsize}")
    return lax.bitcast_convert_type(bits & -(1 << np.finfo(values.dtype).nmant), values.dtype)
