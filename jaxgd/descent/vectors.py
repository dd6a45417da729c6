"""Algebra on flat vectors, in few passes over memory and at full precision."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.runtime import meshes
from jaxgd.runtime.precision import in_full

Shapes = tuple[tuple[int, ...], ...]

_BLOCK = 2**10
_LONG = 2**15


def flatten(leaves: Sequence[Array]) -> Array:
    return lax.concatenate([leaf.reshape(-1) for leaf in leaves], 0)


def unflatten(vectors: Array, shapes: Shapes) -> list[Array]:
    """Cut the last axis of `vectors` into leaves of these shapes."""
    parts = lax.split(vectors, [math.prod(shape) for shape in shapes], vectors.ndim - 1)
    return [p.reshape(vectors.shape[:-1] + shape) for p, shape in zip(parts, shapes, strict=True)]


def scalar(value: float, dtype: Any) -> Array:
    """A number for the loop's state. It stays in NumPy, which is much quicker to trace."""
    return cast(Array, np.array(value, dtype))


def select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`jnp.where` over a tree, for arrays of one shape or scalars; much quicker to trace."""

    def leaf(a: Any, b: Any) -> Array:
        dtype = (a if isinstance(a, Array) or not hasattr(b, "dtype") else b).dtype
        shape = max(np.shape(a), np.shape(b), np.shape(condition), key=len)
        a, b = (v if isinstance(v, Array) else np.asarray(v, dtype) for v in (a, b))
        a, b = (v if v.shape == shape else lax.broadcast(v, shape) for v in (a, b))
        return lax.select(condition, a, b)

    return jax.tree.map(leaf, chosen, otherwise)


def once(flag: Array) -> Array:
    """`flag`, computed once for all its users.

    XLA copies cheap arithmetic into each kernel that needs it, where it may round differently, so
    that one kernel takes a point and another does not. It never copies a square root.
    """
    return lax.sqrt(flag.astype(np.float32)) > 0


def noise(like: Array, seed: Any = 0) -> Array:
    """Numbers from -1 to 1 with no pattern, by a hash: far quicker to compile than `jax.random`."""
    bits = lax.iota(np.int32, like.size) + (seed + 1) * np.int32(0x3C6EF35F)
    for factor in (0x2C1B3C6D, 0x297A2D39):
        bits = (bits ^ lax.shift_right_logical(bits, np.int32(15))) * np.int32(factor)
    return bits.astype(like.dtype) * 2.0**-31


def length(vector: Array) -> Array:
    """The Euclidean length, even where its square would overflow."""
    (size,) = largest(abs(vector))
    return size * lax.sqrt(sums((vector / select(size > 0, size, 1)) ** 2)[0])


def product(a: Array, b: Array) -> Array:
    return in_full(lax.dot, a, b)


def sums(*vectors: Array) -> Sequence[Array]:
    """The sum of each vector, all in one pass."""
    return _reduce(vectors, lax.add)


def largest(*vectors: Array) -> Sequence[Array]:
    """The largest entry of each vector, or zero if that is larger, all in one pass."""
    return _reduce(vectors, lax.max)


def _reduce(vectors: Sequence[Array], combine: Callable[[Array, Array], Array]) -> Sequence[Array]:
    zero = np.zeros((), vectors[0].dtype)

    if meshes.is_automatic():  # devices can add up their shares only of one plain reduction
        return [lax.reduce(vector, zero, combine, [0]) for vector in vectors]

    def along_last_axis(arrays: Sequence[Array]) -> Sequence[Array]:
        pairwise = lambda a, b: list(map(combine, a, b))  # noqa: E731
        return lax.reduce(list(arrays), [zero] * len(arrays), pairwise, [arrays[0].ndim - 1])

    if vectors[0].size >= _LONG:  # in blocks: threads share them, and long sums stay accurate
        padding = (0, -vectors[0].size % _BLOCK)
        vectors = along_last_axis([jnp.pad(v, padding).reshape(-1, _BLOCK) for v in vectors])
    return along_last_axis(vectors)
