"""All that devices tell each other within `devices.on_each`. On one device these cost nothing."""

from typing import Any

import jax
import numpy as np
from jax import lax

from jaxgd.runtime.devices import AXIS


def is_shared() -> bool:
    return AXIS in jax.sharding.get_abstract_mesh().manual_axes


def count() -> int:
    return lax.axis_size(AXIS) if is_shared() else 1


def index() -> Any:
    return lax.axis_index(AXIS) if is_shared() else np.int32(0)


def total[Tree](sums: Tree) -> Tree:
    return lax.psum(sums, AXIS) if is_shared() else sums


def largest(values: Any) -> Any:
    return lax.pmax(values, AXIS) if is_shared() else values
