"""Residuals as a loss: their cost, plain or robust, and their Jacobian."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec

from jaxgd.descent import triangular
from jaxgd.descent.arguments import working_dtype
from jaxgd.descent.layout import Layout
from jaxgd.descent.method import Point
from jaxgd.descent.objective import Function, split_aux
from jaxgd.descent.vectors import flatten, product, unflatten
from jaxgd.runtime import meshes, survey

MOST_PARAMETERS = 5000
MOST_ENTRIES = 2**30  # of the Jacobian

# Each takes a squared residual, in units of `f_scale`, and equals it near zero.
LOSSES: dict[str, Callable[[Array], Array]] = {
    "linear": lambda z: z,
    "huber": lambda z: jnp.where(z <= 1, z, 2 * jnp.sqrt(jnp.maximum(z, 1)) - 1),
    "soft_l1": lambda z: 2 * z / (jnp.sqrt(1 + z) + 1),
    "cauchy": jnp.log1p,
    "arctan": jnp.arctan,
}


def costs(residuals: Array, loss: str, scale: Array) -> Array:
    if loss == "linear":
        return residuals * residuals / 2
    return scale * scale * LOSSES[loss]((residuals / scale) ** 2) / 2


def weights(residuals: Array, loss: str, scale: Array) -> Array:
    """Those with which a sum of squares has the same gradient as the cost."""
    return jax.grad(lambda z: LOSSES[loss](z).sum())((residuals / scale) ** 2)


def checked(
    fun: Callable[..., Any], args: tuple[Any, ...], has_aux: bool, loss: str, scale: Any
) -> Callable[[Any], tuple[Array, Any]]:
    """`fun` as a function of x alone that returns the cost, and (residuals, scale, aux)."""
    if not callable(fun):
        raise TypeError(f"residuals must be a function, not {type(fun).__name__}.")

    def cost(x: Any) -> tuple[Array, Any]:
        output, aux = split_aux(fun(x, *args), has_aux)
        parts = [jnp.asarray(part) for part in jax.tree.leaves(output)]
        for part in parts:
            if not jnp.issubdtype(part.dtype, jnp.floating):
                advice = " Return both parts of each." if part.dtype.kind == "c" else ""
                raise TypeError(f"Residuals must be real floats, not {part.dtype}.{advice}")
        m, n = (sum(leaf.size for leaf in jax.tree.leaves(tree)) for tree in (parts, x))
        if not m:
            raise ValueError("There are no residuals: the function returned nothing to fit.")
        if n > MOST_PARAMETERS or m * n > MOST_ENTRIES:
            raise ValueError(
                f"The Jacobian would be {m:,} × {n:,}, and the limits are {MOST_PARAMETERS:,} "
                f"parameters and {MOST_ENTRIES:,} entries. Give the sum of squares to minimize."
            )
        dtype = working_dtype(*(part.dtype for part in parts))
        flat, unit = _joined([part.astype(dtype) for part in parts]), jnp.asarray(scale, dtype)
        return jnp.sum(costs(flat, loss, unit)), (flat, unit, aux)

    return cost


def _joined(parts: list[Array]) -> Array:
    """One vector, whose type is divided along the explicit axes that divide the parts."""
    flat = flatten(meshes.untyped(parts))
    if names := meshes.axes_of(parts):
        mesh = meshes.find(parts)
        return meshes.placed(flat, mesh, meshes.fitted(PartitionSpec(names), flat.shape, mesh))
    return flat


@dataclass(frozen=True)
class Jacobian:
    loss: str

    def extend(self, loss: Function, written: Any = None) -> Function:
        def extended(leaves: list[Array]) -> list[Array]:
            def split(x: Array) -> tuple[Array, list[Array]]:
                outputs = loss(unflatten(x, tuple(leaf.shape for leaf in leaves)))
                return outputs[1], outputs

            x = flatten(leaves)
            if written and survey.is_reverse_only(written):
                jacobian, outputs = jax.jacrev(split, has_aux=True)(x)
                return [*outputs, jacobian.T]
            _, column, outputs = jax.linearize(split, x, has_aux=True)
            return [*outputs, jax.vmap(column)(jnp.eye(x.size, dtype=x.dtype))]

        return extended

    def point(self, x: Array, outputs: list[Array], layout: Layout) -> Point:
        cost, *aux, columns = outputs
        residuals, scale, columns = (part.astype(x.dtype) for part in (*aux[:2], columns))
        if self.loss != "linear":
            roots = jnp.sqrt(weights(residuals, self.loss, scale))
            residuals, columns = roots * residuals, roots[None, :] * columns
        gradient = product(columns, residuals)
        return Point(x, cost.astype(x.dtype), gradient, aux, factor=triangular.factor(columns))
