"""Pad arrays to a few sizes, so that tables of about one size share a compiled program."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

ALIGNMENT = 64  # bytes; JAX takes an array so aligned without copying it
THREADS = min(os.cpu_count() or 1, 4)  # each holds memory of its own
_SLAB = 2**16  # numbers copied at a time, which keeps a transposition in the cache
_ALONE = 2**22  # numbers that one thread copies


def is_on_cpu() -> bool:
    """Whether new arrays are."""
    chosen = jax.default_device.value or jax.default_backend()
    return getattr(chosen, "platform", chosen) == "cpu"


def capacity(count: int, least: int) -> int:
    """`count`, rounded up by at most an eighth, or else to about `least`."""
    unit = 1 << max(count.bit_length() - 4, least.bit_length() - 1, 0)
    return -(-max(count, 1) // unit) * unit


def padded(array: Any, rows: int, dtype: Any) -> jax.Array:
    if isinstance(array, jax.Array):
        return jnp.pad(array.astype(dtype), [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))
    target = aligned_zeros((rows, *array.shape[1:]), dtype)
    step = max(_SLAB // math.prod(array.shape[1:]), 64)

    def copy(part: range) -> None:
        with np.errstate(over="ignore"):  # an infinity is reported by the fit
            for first in part:
                target[first : min(first + step, len(array))] = array[first : first + step]

    slabs = range(0, len(array), step)
    if array.size <= _ALONE:
        copy(slabs)
    else:
        share = -(-len(slabs) // THREADS)
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(copy, (slabs[i : i + share] for i in range(0, len(slabs), share))))
    return jax.device_put(target)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    # JAX's own copy takes eight times as long, for want of the large pages that NumPy asks for.
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)
