"""Read the user's `prox`."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from jaxgd.prox import Penalty
from jaxgd.runtime.staging import trace

_NON_NEGATIVE = optax.projections.projection_non_negative  # known to be separable


def traced(penalty: Penalty, x: Any, is_bounded: bool) -> dict[str, Any]:
    """The jaxprs of its step and value, for parameters like `x`. The step takes rates like x."""
    dtype = jax.tree.leaves(x)[0].dtype
    if is_bounded and not penalty.separable:
        raise ValueError(
            "This prox ties parameters together, so clipping after it would miss the solution. "
            "Only a separable penalty, such as l1 or elastic_net, goes with bounds."
        )

    def step(x: Any, rates: Any) -> Any:
        moved = penalty.step(x, rates if penalty.separable else ravel_pytree(rates)[0][0])
        if jax.tree.map(jnp.shape, moved) != jax.tree.map(jnp.shape, x):
            raise TypeError("prox must return a point with the structure and shapes of x0.")
        return optax.tree.cast_like(moved, x)

    return {
        "prox": trace(step, x, x)[0],
        "penalty": trace(lambda x: jnp.asarray(penalty.value(x), dtype).reshape(()), x)[0],
    }


def as_penalty(prox: Any) -> Penalty:
    if isinstance(prox, Penalty):
        return prox
    if callable(prox) and getattr(prox, "__module__", "") != Penalty.__module__:
        parameters = list(inspect.signature(prox).parameters.values())[1:]
        needs = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
        # jaxopt's operators take their rate as `scaling`, and would pass for projections.
        if not needs and "scaling" not in [p.name for p in parameters]:
            return Penalty(lambda _: 0.0, lambda x, _: prox(x), prox is _NON_NEGATIVE)
    raise TypeError(
        "prox must be a penalty, such as jaxgd.prox.l1(0.1) or your own jaxgd.prox.Penalty, or a "
        "projection that takes x alone, such as optax.projections.projection_simplex."
    )
