"""A memory-mapped matrix of features, which the compiled loops read a block at a time."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from jaxgd.linear.data.features import Block, DenseBlock, Frame, rows_in_a_block
from jaxgd.runtime.intake import is_mapped

_LEAST_BYTES = 2**26  # a smaller file is simply read
_RUN = 2**12  # numbers

_open: dict[int, np.ndarray] = {}  # by handle, so that compiled code holds no file
_handles = itertools.count()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OnDisk:
    handle: Array
    shape: tuple[int, int] = field(metadata={"static": True})
    dtype: np.dtype = field(metadata={"static": True})
    gives_dense_blocks = True

    @property
    def block_rows(self) -> int:
        return rows_in_a_block(*self.shape, self.dtype)

    @property
    def run(self) -> int:
        return max(_RUN // self.shape[1], 1)

    def cut(self, first: Array, count: int, frame: Frame | None) -> Block:
        return self.take(first + lax.iota(np.int32, count), frame)

    def take(self, rows: Array, frame: Frame | None) -> Block:
        def read(handle: Any, rows: Any) -> np.ndarray:
            matrix = _open[int(handle)]
            taken = matrix[np.minimum(np.asarray(rows), len(matrix) - 1)]
            return np.ascontiguousarray(taken, self.dtype).view(np.uint32).reshape(bits.shape)

        # As bits, since the callback's thread is outside any scope of `jax.enable_x64`.
        words = (2,) if self.dtype == np.float64 else ()
        bits = jax.ShapeDtypeStruct((len(rows), self.shape[1], *words), np.uint32)
        taken = jax.pure_callback(read, bits, self.handle, rows, vmap_method="sequential")
        return DenseBlock.of(lax.bitcast_convert_type(taken, self.dtype), frame)


def is_on_disk(matrix: Any) -> bool:
    """Whether `matrix` is a view of a file that should not be read whole."""
    return is_mapped(matrix) and matrix.nbytes >= _LEAST_BYTES


@contextlib.contextmanager
def opened(matrix: np.ndarray, rows: int, dtype: np.dtype) -> Iterator[OnDisk]:
    """`matrix`, as if padded to this many `rows`."""
    handle = next(_handles) % 2**31
    _open[handle] = np.asarray(matrix)
    try:
        yield OnDisk(np.int32(handle), (rows, matrix.shape[1]), dtype)  # type: ignore[arg-type]
    finally:
        del _open[handle]
