"""Indexing without JAX's checks for negative and excessive places, which cost as much again."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def pick(values: Any, places: Any) -> Any:
    """`values[places]`, in NumPy if both are. The places must exist."""
    if isinstance(values, np.ndarray) and isinstance(places, np.ndarray):
        return values.take(places, axis=0, mode="clip")
    if values.shape == (2,):
        return jnp.where(places > 0, values[1], values[0])
    places = places.astype(np.int32)
    return jnp.asarray(values).at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def entry(values: Any, place: Any, axis: int = 0) -> Array:
    """The one slice at `place` along `axis`."""
    return lax.dynamic_index_in_dim(values, place, axis, False, allow_negative_indices=False)


def with_entry(values: Any, place: Any, new: Any, axis: int = 0) -> Array:
    return lax.dynamic_update_index_in_dim(values, new, place, axis, allow_negative_indices=False)


def stored(values: Array) -> Array:
    """A small table, worked out once and not for each place picked."""

    def scattered(values: Array) -> Array:  # a CPU fuses across a barrier, but never across this
        return jnp.zeros_like(values).at[np.arange(len(values))[::-1]].add(values[::-1])

    return lax.platform_dependent(values, cpu=scattered, default=lax.optimization_barrier)
