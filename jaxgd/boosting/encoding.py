"""Pass the user's rows through a compiled function in blocks, on several threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgd.boosting.learners.protocol import Encoder
from jaxgd.rows import floats
from jaxgd.runtime import cache
from jaxgd.runtime.padding import THREADS, aligned_zeros, is_on_cpu
from jaxgd.runtime.staging import is_tracing

FEW_CELLS = 2**18  # NumPy is through with so many before XLA has compiled
_CPU_BLOCK = 2**19, 2**15  # cells and rows, which keeps a tree's arrays in the cache
_GPU_BLOCK = 2**23, 2**18  # enough to outweigh launching the kernels


def features(encoder: Encoder, tables: list[Any], room: int) -> Any:
    """Of the rows of all `tables`, and padded to `room` rows."""
    if is_tracing(encoder) or any(isinstance(X, jax.Array) for X in tables):
        return cache.call(_joined, encoder, [floats(X) for X in tables], np.empty((room, 0)))
    examples = encoder.encode(np.zeros((1, tables[0].shape[1]), np.float32))
    whole, first = jax.tree.map(lambda a: aligned_zeros((len(a), room), a.dtype), examples), 0
    for X in tables:
        place = jax.tree.map(lambda a, first=first, X=X: a[:, first : first + X.shape[0]], whole)
        if X.shape[0] * X.shape[1] <= FEW_CELLS or isinstance(examples, np.ndarray):
            fill(place, encoder.encode, X)
        else:
            fill(place, lambda block: cache.call(_encoded, encoder, block), X, pads=True)
        first += X.shape[0]
    return jax.device_put(whole)


def fill(outputs: Any, function: Callable[[Any], Any], X: Any, pads: bool = False) -> None:
    """Write `function` of each block of X into NumPy `outputs`, whose last axis is the rows.

    If it `pads`, all blocks have one shape, and are aligned so that JAX need not copy them.
    """
    rows, columns = X.shape
    most_cells, most_rows = _GPU_BLOCK if pads and not is_on_cpu() else _CPU_BLOCK
    size = min(1 << max((most_cells // columns).bit_length() - 1, 6), most_rows)
    size = min(size, 1 << max((rows - 1).bit_length() + 1 >> 1 << 1, 10))
    is_wide = bool(jax.enable_x64.value) or floats(X, slice(1)).dtype == np.float64

    def one(first: int) -> None:
        block = floats(X, slice(first, first + size))
        count = len(block)
        if pads:
            given, block = block, aligned_zeros((size, columns), block.dtype)
            block[:count] = given
        with jax.enable_x64(is_wide):  # each thread has its own setting
            results = function(block)
        for output, result in zip(*map(jax.tree.leaves, (outputs, results)), strict=True):
            output[..., first : first + count] = np.asarray(result)[..., :count]

    if rows:
        one(0)  # alone, so that it is compiled only once
    if rows > size:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(one, range(size, rows, size)))


def _encoded(encoder: Encoder, X: Any) -> Any:
    return encoder.encode(X)


def _joined(encoder: Encoder, tables: list[Any], room: Any) -> Any:
    def join(*parts: Any) -> Any:
        whole = jnp.concatenate(parts, axis=1)
        return jnp.pad(whole, [(0, 0), (0, len(room) - whole.shape[1])])

    return jax.tree.map(join, *map(encoder.encode, tables))
