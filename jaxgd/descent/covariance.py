"""The covariance of a least-squares estimate."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent import residuals
from jaxgd.descent.constraints import Constraints
from jaxgd.descent.method import Point
from jaxgd.descent.vectors import product


def estimate(point: Point, constraints: Constraints, loss: str) -> Array:
    """s² (JᵀJ)⁻¹, (n, n), with the parameters that rest on a bound taken as known.

    The factor of `point` must be that of the Jacobian without any robust weights.
    """
    x, eps = point.x, np.finfo(point.x.dtype).eps
    held = constraints.blocks(x, -point.gradient)
    assert point.factor is not None
    factor = jnp.where(held[None, :] | ~jnp.isfinite(point.factor), 0, point.factor)
    norms = jnp.linalg.norm(factor, axis=0)
    norms = jnp.where(norms > 0, norms, 1)
    _, strengths, directions = jnp.linalg.svd(factor / norms[None, :])
    is_seen = strengths > 32 * eps * strengths[0]
    root = jnp.where(is_seen[:, None], directions / strengths[:, None] / norms[None, :], 0)
    errors, scale = (part.astype(x.dtype) for part in point.aux[:2])
    variance = _variance(errors, scale, loss, is_seen.sum())
    covariance = variance * product(root.T, root)

    # The data say nothing of a parameter that can move while the residuals do not.
    is_loose = (~is_seen[:, None] & (abs(directions) > eps**0.5)).any(axis=0) & ~held
    is_fixed = jnp.equal(*constraints.bounds) if constraints.bounds else jnp.zeros_like(held)
    unknown = is_loose | (held & ~is_fixed)
    covariance = jnp.where(unknown[:, None] | unknown[None, :], np.nan, covariance)
    covariance = jnp.where(jnp.diag(is_loose), np.inf, covariance)
    return jnp.where(is_fixed[:, None] | is_fixed[None, :], 0, covariance)


def _variance(errors: Array, scale: Array, loss: str, rank: Array) -> Array:
    """s², by Huber's formula for M-estimates, which for plain squares is the usual one."""
    pull = jax.grad(lambda errors: residuals.costs(errors, loss, scale).sum())
    rank = rank.astype(errors.dtype)
    freedom, bend = errors.size - rank, jnp.ones_like(rank)
    if loss != "linear":
        # The mean slope of the pull is taken over a window, since a small f_scale confines it to a
        # few residuals. As many of those as there are parameters are zero by construction.
        window = jnp.maximum(2 * jnp.median(abs(errors)) / errors.size ** (1 / 3), 1e-3 * scale)
        slopes = jnp.sum(pull(errors + window) - pull(errors - window)) / (2 * window)
        bend = (slopes - rank * pull(window) / window) / freedom
    is_known = (freedom > 0) & (bend > 0)
    return jnp.where(is_known, jnp.sum(pull(errors) ** 2) / freedom / bend**2, np.inf)
