"""Work on some of the rows at a time.

XLA writes out most intermediate arrays. So on a CPU, a sum over blocks that stay in the cache is
twice as fast as one over all the rows.
"""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.runtime import across
from jaxgd.runtime.gathering import pick

Rows = Callable[..., Array]  # `rows(array, axis=-1)` takes some rows of an array

_BLOCK = 2**18  # rows; with fewer, waking the threads for each kernel outweighs its work


def every(array: Array, axis: int = -1) -> Array:
    return array


def stretch(first: Array, count: int) -> Rows:
    def rows(array: Array, axis: int = -1) -> Array:
        return lax.dynamic_slice_in_dim(
            array, first, count, axis % array.ndim, allow_negative_indices=False
        )

    return rows


def chosen(places: Array) -> Rows:
    return lambda array, axis=-1: jnp.moveaxis(pick(jnp.moveaxis(array, axis, 0), places), 0, axis)


def block_of(rows: int, most: int) -> int:
    """The largest that divides the `rows`."""
    return rows // next(n for n in itertools.count(-(-rows // most)) if rows % n == 0)


def total(sums: Callable[[Rows], Any], rows: int) -> Any:
    """`sums(every)`, for any pytree of sums over so many `rows` on each device."""
    block = block_of(rows, _BLOCK)
    if block == rows:
        return across.total(sums(every))

    def by_block() -> Any:
        each = lax.map(
            lambda first: sums(stretch(first, block)), np.arange(0, rows, block, dtype=np.int32)
        )
        return jax.tree.map(lambda parts: parts.sum(axis=0), each)

    return across.total(lax.platform_dependent(cpu=by_block, default=lambda: sums(every)))
