"""Put the user's arrays on the device, padded, in at most one copy."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxgd.descent.vectors import scalar
from jaxgd.linear.data import disk
from jaxgd.linear.data.borrowed import Borrowed
from jaxgd.linear.data.features import JOINED, SMALL, Dense, Features, rows_in_a_block
from jaxgd.linear.data.sparse import Sparse
from jaxgd.runtime import processes
from jaxgd.runtime.dealing import Shares, deal, stretch
from jaxgd.runtime.intake import is_sparse
from jaxgd.runtime.padding import ALIGNMENT, aligned_zeros, capacity, is_on_cpu, padded

MOST_ROWS = MOST_ENTRIES = 2**31 - 2**28
_LEAST_LENT_ROWS, _LEAST_LENT_NUMBERS = 2**10, 2**22  # then a sixteenth is whole blocks
_FEW_COLUMNS, _AFFORDABLE = 128, 2**33  # of a sparse matrix; rows × columns²


def features(
    matrix: Any, dtype: np.dtype, traced: bool, mesh: Mesh | None, held: contextlib.ExitStack
) -> Features:
    """They can be read until `held` is closed."""
    (rows, columns), shares = matrix.shape, Shares.of(matrix.shape[0], mesh)
    if shares.rows > MOST_ROWS:
        raise ValueError(f"X has {shares.rows:,} rows, but the limit is {MOST_ROWS:,}.")
    if is_sparse(matrix):
        return _sparse(matrix.tocsr(), dtype, shares, mesh)
    size = _room(shares, mesh, least=min(SMALL // 2 // columns, 2**14))
    if mesh is not None:
        return deal(lambda i: Dense(padded(stretch(matrix, shares.own[i]), size, dtype)), mesh)
    if isinstance(matrix, jax.Array) or traced:
        return Dense(jnp.asarray(stretch(matrix, range(rows)), dtype))
    if disk.is_on_disk(matrix):
        return held.enter_context(disk.opened(matrix, size, dtype))
    is_ready = matrix.dtype == dtype and matrix.flags.c_contiguous and matrix.flags.aligned
    is_large = rows >= _LEAST_LENT_ROWS and _LEAST_LENT_NUMBERS < matrix.size < MOST_ENTRIES
    if is_ready and is_large and is_on_cpu():
        return _borrowed(matrix)
    return Dense(padded(matrix, size, dtype))


def _room(shares: Shares, mesh: Mesh | None, least: int) -> int:
    """For one device's rows."""
    return capacity(shares.longest, least // (1 if mesh is None else mesh.size))


def _borrowed(matrix: np.ndarray) -> Borrowed:
    (rows, columns), skipped = matrix.shape, -matrix.ctypes.data % ALIGNMENT // matrix.itemsize
    head, unit = rows_in_a_block(rows, columns, matrix.dtype), 1 << rows.bit_length() - 4
    head, tail = max(JOINED * head, ALIGNMENT), (rows - ALIGNMENT) // unit * unit
    middle = jax.device_put(matrix.reshape(-1)[skipped : skipped + tail * columns])
    ends = aligned_zeros((2 * head + unit, columns), matrix.dtype)
    ends[:head], ends[head : head + rows - tail] = matrix[:head], matrix[tail:]
    return Borrowed(middle, scalar(skipped, np.int32), jax.device_put(ends), head, tail)


def _sparse(matrix: Any, dtype: np.dtype, shares: Shares, mesh: Mesh | None) -> Sparse:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    each = [int(matrix.indptr[rows.stop] - matrix.indptr[rows.start]) for rows in shares.own]
    if (entries := max(processes.gathered(max(each)))) > MOST_ENTRIES:
        raise ValueError(f"X has {entries:,} entries, but the limit is {MOST_ENTRIES:,}.")
    # Folds differ far more in their entries than in their rows, so these are rounded up further.
    size, room = _room(shares, mesh, least=2**12), 1 << max(entries, 2**15).bit_length()
    room, columns = min(room, MOST_ENTRIES), matrix.shape[1]
    gram = capacity(shares.rows, least=2**12) * columns**2

    def of_device(place: int) -> Sparse:
        part = stretch(matrix, shares.own[place])
        rows = part.shape[0]
        owners = np.repeat(np.arange(rows, dtype=np.int32), np.diff(part.indptr))
        return Sparse(
            padded(part.data[: part.nnz], room, dtype),
            padded(part.indices[: part.nnz], room, np.int32),
            padded(owners, room, np.int32),
            padded(np.pad(part.indptr, (0, size - rows), "edge"), size + 1, np.int32),
            width=columns,
            row_length=-(-room // size),
            gives_dense_blocks=columns <= _FEW_COLUMNS or gram <= _AFFORDABLE,
        )

    return deal(of_device, mesh)
