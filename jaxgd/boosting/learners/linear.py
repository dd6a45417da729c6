"""The linear learner: ridge regression on standardised columns. A missing value is the mean."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

MOST_COLUMNS = 10_000


class Line(NamedTuple):
    centre: Array  # (columns,)
    coef: Array  # (columns,)
    level: Array  # at the centre


def fit(l2: Any, X: Array, target: Array, weight: Array, key: Array) -> Line:
    present = jnp.where(jnp.isnan(X), 0, weight[:, None])
    totals = present.sum(axis=0)
    centre = jnp.where(present > 0, present * X, 0).sum(axis=0) / jnp.where(totals > 0, totals, 1)
    total = jnp.maximum(weight.sum(), np.finfo(X.dtype).tiny)
    centred, level = jnp.where(present > 0, X - centre, 0), weight @ target / total

    eps, spread = np.finfo(X.dtype).eps, jnp.sqrt(weight @ centred**2 / total)
    scale = jnp.where(spread > 16 * eps * abs(centre), 1 / spread, 0)  # else it is a constant
    standard = centred * scale
    ridge = l2 + 16 * eps * len(scale) * total
    gram = standard.T @ (weight[:, None] * standard) + ridge * jnp.eye(len(scale), dtype=X.dtype)
    return Line(
        centre, scale * jnp.linalg.solve(gram, (weight * (target - level)) @ standard), level
    )


def predict(line: Line, X: Array) -> Array:
    return jnp.where(jnp.isnan(X), 0, X - line.centre) @ line.coef + line.level
