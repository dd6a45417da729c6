"""Put together the method, the constraints and the loop that a call asks for."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxgd.descent.bounds import Box
from jaxgd.descent.constraints import Constraints
from jaxgd.descent.layout import Layout
from jaxgd.descent.method import Method
from jaxgd.descent.methods.bfgs import BFGS
from jaxgd.descent.methods.lbfgs import LBFGS, memory_for
from jaxgd.descent.methods.line_search import LineSearch
from jaxgd.descent.methods.marquardt import Marquardt
from jaxgd.descent.methods.newton import Newton
from jaxgd.descent.methods.pattern import Pattern
from jaxgd.descent.methods.proximal import Accelerated, AtGivenRate
from jaxgd.descent.methods.steepest import Steepest
from jaxgd.descent.methods.update_rule import UpdateRule
from jaxgd.descent.objective import Objective

# The user's functions other than the loss, by name. Each maps a list of leaves to another.
Parts = Mapping[str, Callable[[list[Array]], list[Array]]]

# Dense BFGS has the cheaper step, and L-BFGS the fewer steps once the loss is what costs.
_DENSE_SIZE, _DENSE_WORK = 20, 5000


def constraints(box: Box | None, parts: Parts, layout: Layout) -> Constraints:
    flatten, unflatten = layout.flatten, layout.unflatten

    def in_full(side: list[Any]) -> Array:
        return flatten(list(map(jnp.broadcast_to, side, layout.shapes)))

    def prox(x: Array, rate: Array) -> Array:
        rates = unflatten(jnp.broadcast_to(rate, x.shape))
        return flatten(parts["prox"]([*unflatten(x), *rates]))

    bounds = box and (in_full(box.lower), in_full(box.upper))
    if "prox" not in parts:
        return Constraints(bounds)
    return Constraints(
        bounds,
        prox,
        lambda x: parts["penalty"](unflatten(x))[0],
    )


def method(
    name: str, objective: Objective, work: int, parts: Parts, allowed: Constraints, tol: Array
) -> Method:
    """`work` is that of one evaluation."""
    layout, size, eps = objective.layout, objective.size, objective.eps

    def hessian(x: Array, vector: Array) -> Array:
        return layout.flatten(parts["hessian"]([*layout.unflatten(x), *layout.unflatten(vector)]))

    match name:
        case "rule" | "searching rule":
            return UpdateRule(parts["begin"], parts["advance"], layout, name != "rule")
        case "proximal" | "separable" if "schedule" in parts:
            return AtGivenRate(allowed, lambda count: parts["schedule"]([count])[0])
        case "proximal" | "separable":
            return Accelerated(allowed, eps, name == "separable")
        case "newton":
            return Newton(allowed, eps, hessian)
        case "marquardt":
            return Marquardt(allowed, eps)
        case "pattern":
            return Pattern(tol, eps)
        case "gd":
            return LineSearch(Steepest(), allowed, eps)
    # The dense update holds only for steps that follow their direction, which bounds would bend.
    if size <= _DENSE_SIZE and work <= _DENSE_WORK and not allowed.bounds:
        return LineSearch(BFGS(), allowed, eps)
    return LineSearch(LBFGS(memory_for(size, work)), allowed, eps)
