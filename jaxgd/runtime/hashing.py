"""Random numbers from a hash, which compiles and runs many times faster than `jax.random`."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

SPACING = np.uint32(0x9E3779B9)  # 2³² over the golden ratio


def mix(value: Array) -> Array:
    """The last stage of MurmurHash3: each bit of the input flips half the bits of the output."""
    value = (value ^ value >> 16) * np.uint32(0x85EBCA6B)
    value = (value ^ value >> 13) * np.uint32(0xC2B2AE35)
    return value ^ value >> 16


def branch(seed: Any, number: Any) -> Array:
    """Another uint32 seed for each whole `number`."""
    return mix(mix(jnp.asarray(seed)) + SPACING * (jnp.asarray(number).astype(np.uint32) + 1))


def uniform(seed: Array, shape: tuple[int, ...]) -> Array:
    """float32 from 0 up to, but not including, 1."""
    bits = branch(seed, lax.iota(np.uint32, math.prod(shape)).reshape(shape))
    return (bits >> 8).astype(np.int32).astype(np.float32) * 2.0**-24
