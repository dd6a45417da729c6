"""The linear learner: ridge regression on standardised columns. A missing value is the mean."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent.vectors import product
from jaxgd.runtime import across

MOST_COLUMNS = 10_000


class Line(NamedTuple):
    centre: Array  # (columns,)
    coef: Array  # (columns,)
    level: Array  # at the centre


def regress(l2: Any, X: Array, target: Array, weight: Array, seed: Array) -> tuple[Line, Array]:
    """The line, and what it predicts."""
    present = jnp.where(jnp.isnan(X), 0, weight[:, None])
    sums = present, jnp.where(present > 0, present * X, 0), weight, weight * target
    totals, centre, total, level = across.total([terms.sum(axis=0) for terms in sums])
    total = jnp.maximum(total, np.finfo(X.dtype).tiny)
    centre, level = centre / jnp.where(totals > 0, totals, 1), level / total
    centred, eps = jnp.where(present > 0, X - centre, 0), np.finfo(X.dtype).eps
    spread = jnp.sqrt(across.total(product(weight, centred**2)) / total)
    scale = jnp.where(spread > 16 * eps * abs(centre), 1 / spread, 0)  # else it is a constant
    standard, ridge = centred * scale, l2 + 16 * eps * len(scale) * total
    gram = across.total(product(standard.T, weight[:, None] * standard))
    pull = across.total(product(weight * (target - level), standard))
    coef = jnp.linalg.solve(gram + ridge * jnp.eye(len(scale), dtype=X.dtype), pull)
    line = Line(centre, scale * coef, level)
    return line, predict(line, X)


def predict(line: Line, X: Array) -> Array:
    return product(jnp.where(jnp.isnan(X), 0, X - line.centre), line.coef) + line.level
