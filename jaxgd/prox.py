"""Penalties with kinks, for `minimize(..., prox=...)`. They leave exact zeros.

`prox=` also takes a projection, such as those of `optax.projections`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxgd.runtime.intake import as_array, is_list_of_numbers, is_traced, spread

__all__ = ["Penalty", "elastic_net", "group_lasso", "l1"]


class Penalty(NamedTuple):
    """A convex term of the loss that is minimised by its proximal step, not by its gradient.

    >>> import jax.numpy as jnp, jaxgd
    >>> hinge = jaxgd.prox.Penalty(
    ...     value=lambda x: jnp.maximum(x, 0), step=lambda x, rate: x - jnp.clip(x, 0, rate)
    ... )
    >>> print(jaxgd.minimize(lambda x: (x - 0.4) ** 2, 1.0, prox=hinge).x)
    0.0
    """

    value: Callable[[Any], Any]  # x -> a scalar
    step: Callable[[Any, Any], Any]  # (x, rate) -> the z with least rate * value(z) + ‖z - x‖²/2
    # A sum of one term for each parameter. Then bounds are allowed, and `rate` is a tree like x.
    separable: bool = False


def l1(alpha: Any) -> Penalty:
    """The lasso: `alpha * ‖x‖₁`.

    Args:
        alpha: A number, or one for each parameter or leaf, shaped like `x0`. Zero leaves it free.

    >>> import jax.numpy as jnp, jaxgd
    >>> def loss(x): return jnp.sum((x - jnp.array([3.0, 0.5])) ** 2) / 2
    >>> print(jaxgd.minimize(loss, [0, 0], prox=jaxgd.prox.l1(1.0)).x.round(3))
    [2. 0.]
    """
    return elastic_net(alpha, 1.0)


def elastic_net(alpha: Any, l1_ratio: Any = 0.5) -> Penalty:
    """`alpha * (l1_ratio * ‖x‖₁ + (1 - l1_ratio) / 2 * ‖x‖²)`, with `alpha` as for `l1`.

    >>> import jaxgd
    >>> penalty = jaxgd.prox.elastic_net(2, 0.5)
    >>> result = jaxgd.minimize(lambda x: (x - 4) ** 2 / 2, 0.0, prox=penalty)
    >>> print(f"{result.x:.3f}")
    1.500
    """
    alpha = jax.tree.map(_weight, alpha, is_leaf=is_list_of_numbers)
    l1_ratio = _weight(l1_ratio, "l1_ratio", most=1)

    def shares(x: Array, alpha: Array) -> tuple[Array, Array]:
        alpha, ratio = alpha.astype(x.dtype), l1_ratio.astype(x.dtype)
        return alpha * ratio, alpha * (1 - ratio)

    def cost(x: Array, alpha: Array) -> Array:
        absolute, squared = shares(x, alpha)
        return jnp.sum(abs(x) * (absolute + squared / 2 * abs(x)))

    def value(x: Any) -> Array:
        return optax.tree.sum(jax.tree.map(cost, x, spread(alpha, x, "alpha")))

    def step(x: Any, rates: Any) -> Any:
        def shrink(x: Array, rate: Array, alpha: Array) -> Array:
            absolute, squared = shares(x, alpha)
            shrunk = (x - jnp.sign(x) * rate * absolute) / (1 + rate * squared)
            return jnp.where(abs(x) < rate * absolute, 0, shrunk)

        return jax.tree.map(shrink, x, rates, spread(alpha, x, "alpha"))

    return Penalty(value, step, separable=True)


def group_lasso(alpha: Any, groups: Any = None) -> Penalty:
    """`alpha` times the sum of the groups' Euclidean lengths. Whole groups become zero.

    Args:
        alpha: A number.
        groups: An integer label for each parameter or leaf, shaped like `x0`. A negative label
            leaves it free. By default each leaf of `x0` is a group.

    >>> import jax.numpy as jnp, jaxgd
    >>> def loss(x): return jnp.sum((x - jnp.array([3.0, 4.0, 0.5, 0.5])) ** 2) / 2
    >>> penalty = jaxgd.prox.group_lasso(1.0, groups=[0, 0, 1, 1])
    >>> print(jaxgd.minimize(loss, [0, 0, 0, 0], prox=penalty).x.round(3))
    [2.4 3.2 0.  0. ]
    """
    alpha = _weight(alpha)
    if alpha.ndim:
        raise ValueError(f"The group lasso's alpha must be one number, not of shape {alpha.shape}.")
    groups = jax.tree.map(_labels, groups, is_leaf=is_list_of_numbers)

    def lengths(x: Any) -> tuple[Array, np.ndarray]:
        """The length of each group, and each parameter's group. Group 0 is the free one."""
        leaves, tree = jax.tree.flatten(x)
        given = jax.tree.unflatten(tree, range(len(leaves))) if groups is None else groups
        each = zip(jax.tree.leaves(spread(given, x, "groups")), leaves, strict=True)
        labels = np.concatenate([np.broadcast_to(g, leaf.shape).ravel() for g, leaf in each])
        names, member = np.unique(np.append(-1, labels.clip(-1)), return_inverse=True)
        squares = jax.ops.segment_sum(ravel_pytree(x)[0] ** 2, member[1:], len(names))
        # The square root has no derivative at zero.
        return jnp.where(squares > 0, jnp.sqrt(jnp.where(squares > 0, squares, 1)), 0), member[1:]

    def value(x: Any) -> Array:
        total = jnp.sum(lengths(x)[0][1:])
        return alpha.astype(total.dtype) * total

    def step(x: Any, rate: Array) -> Any:
        (flat, unravel), (length, member) = ravel_pytree(x), lengths(x)
        cut = rate * alpha.astype(flat.dtype)
        survives = length > cut
        kept = jnp.where(survives, 1 - cut / jnp.where(survives, length, 1), 0)
        kept = jnp.where((cut == 0) & (length == 0), 1, kept).at[0].set(1)[member]
        return unravel(jnp.where(kept == 0, 0, kept * flat))

    return Penalty(value, step)


def _weight(value: Any, name: str = "alpha", most: float = np.inf) -> Any:
    array = as_array(value, name)
    is_valid = (array >= 0) & (array <= most) & (array < np.inf)
    if is_traced(array):
        return jnp.where(is_valid, array, np.nan)
    if not is_valid.all():
        limit = "finite" if most == np.inf else f"at most {most}"
        raise ValueError(f"{name} must be at least 0 and {limit}, but is {value}.")
    return array


def _labels(value: Any) -> np.ndarray:
    if is_traced(value) or np.asarray(value).dtype.kind not in "iu":
        raise TypeError("groups must hold whole numbers that are not traced.")
    return np.asarray(value, np.int64)
