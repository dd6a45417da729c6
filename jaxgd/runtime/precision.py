"""Matrix products at full precision, asked for only where that is not what happens anyway."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array, lax

FULL = (lax.Precision.HIGHEST, lax.Precision.HIGHEST)
_USUAL = (lax.Precision.DEFAULT, lax.Precision.DEFAULT)


def in_full(multiply: Callable[..., Array], a: Any, b: Any) -> Array:
    """`multiply(a, b, precision=...)`, never in a GPU's three-digit TF32.

    A CPU always works in full, and takes a path several times slower if told to.
    """
    usual, full = (functools.partial(multiply, precision=p) for p in (_USUAL, FULL))
    if a.dtype == b.dtype == np.float64:
        return usual(a, b)
    return lax.platform_dependent(a, b, cpu=usual, default=full)
