"""All that devices tell each other within `devices.on_each`. On one device these cost nothing."""

from typing import Any

import jax
from jax import lax

from jaxgd.runtime import hashing
from jaxgd.runtime.devices import AXIS


def is_shared() -> bool:
    return AXIS in jax.sharding.get_abstract_mesh().manual_axes


def count() -> int:
    return lax.axis_size(AXIS) if is_shared() else 1


def apart(seed: Any) -> Any:
    """Another uint32 seed on each device."""
    return hashing.branch(seed, lax.axis_index(AXIS)) if is_shared() else seed


def total[Tree](sums: Tree) -> Tree:
    return lax.psum(sums, AXIS) if is_shared() else sums


def largest(values: Any) -> Any:
    return lax.pmax(values, AXIS) if is_shared() else values
