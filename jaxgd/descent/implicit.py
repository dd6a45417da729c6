"""Derivatives of a solution, by the implicit function theorem.

A solution stays where it is under a step P, which is a proximal step, a clip or nothing:

    x = P(x - τ g(x, θ), θ)

Let D be P's Jacobian, which is symmetric, and H the Hessian. Differentiating, with dx = dP + D u,
gives one symmetric system. Without constraints D is the identity, and it is H dx = -dg.

    ((D - D²) / τ + D H D) u = D (dP / τ - H dP - dg)

Nothing of the run is needed but its end, and none of this is traced until a derivative is taken.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from jaxgd.descent import assembly, conjugate
from jaxgd.descent.bounds import Box
from jaxgd.descent.constraints import Constraints, long_rate
from jaxgd.descent.result import Result
from jaxgd.descent.vectors import Shapes, flatten, length, noise, select, unflatten
from jaxgd.runtime import survey


class Data(NamedTuple):
    """θ: all that a solution depends on."""

    closed_over: dict[str, list[Any]]  # by each of the user's functions
    box: Box | None


def attach(
    result: Result, written: dict[str, Any], box: Box | None, sign: Any, others: list[Array]
) -> Result:
    """`result`, differentiable in the bounds and in what the `written` jaxprs closed over.

    It does not depend on the `others`, such as x0 and the rate, unless the run failed.
    """
    code = {name: jaxpr.jaxpr for name, jaxpr in written.items()}
    data = Data({name: list(jaxpr.consts) for name, jaxpr in written.items()}, box)

    @jax.custom_jvp
    def solution(result: Result, data: Data, others: list[Array]) -> Result:
        return result

    @functools.partial(solution.defjvp, symbolic_zeros=True)
    def _(primals: Any, tangents: Any) -> tuple[Result, Result]:
        if primals[0].jac is None:
            raise TypeError(
                "method='pattern' never differentiates the loss, so its result has no derivative. "
                "Apply jax.lax.stop_gradient to what the call depends on, or use another method."
            )
        result = solution(*primals)  # so that higher derivatives see x move
        return result, _tangents(code, sign, result, primals[1], *tangents[1:])

    return solution(result._replace(state=None), data, others)._replace(state=result.state)


def _tangents(
    code: dict[str, Any], sign: Any, result: Result, data: Data, change: Data, others: list[Any]
) -> Result:
    shapes, x = tuple(leaf.shape for leaf in result.x), flatten(result.x)
    leaves, tree = jax.tree.flatten(data)
    changes = tree.flatten_up_to(change)
    moves = [not isinstance(leaf, SymbolicZero) for leaf in changes]
    theta, d_theta = (
        [v for v, m in zip(side, moves, strict=True) if m] for side in (leaves, changes)
    )

    def problem_at(theta: list[Array]) -> _Problem:
        moved = iter(theta)
        merged = [next(moved) if m else leaf for leaf, m in zip(leaves, moves, strict=True)]
        return _Problem.of(code, tree.unflatten(merged), shapes)

    def along(function: Callable[[_Problem, Array], Any], dx: Array | None = None) -> Any:
        """The derivative of `function` as θ changes, and as x does if `dx` is given."""
        forward = _jvp_by_transposing if survey.is_reverse_only(code["loss"]) else jax.jvp
        if dx is None:
            return forward(lambda theta: function(problem_at(theta), x), (theta,), (d_theta,))[1]
        at_both = lambda theta, x: function(problem_at(theta), x)  # noqa: E731
        return forward(at_both, (theta, x), (d_theta, dx))[1]

    problem = problem_at(theta)
    dx, d_step = _move(problem, x, along, result.success, survey.is_reverse_only(code["loss"]))
    # At a minimum the loss does not feel x move, except as the constraints push it.
    d_fun = along(_Problem.total, dx if "prox" in code else d_step)
    d_jac, d_aux = along(lambda p, x: (p.gradient(x), p.loss(x)[1:]), dx)

    # The steps that a failed run took depend on everything, in ways that are not worked out here.
    anything = [t for t in [*others, *d_theta] if not isinstance(t, SymbolicZero)]
    trace = sum(jnp.sum(t).astype(x.dtype) for t in anything)
    failure = jnp.where(result.success, 0, np.nan).astype(x.dtype) * trace

    def marked(tangent: Any, mark: Array = failure) -> Any:
        is_float = jnp.issubdtype(tangent.dtype, jnp.inexact)
        return tangent + mark.astype(tangent.dtype) if is_float else tangent

    def unknown(leaf: Array) -> Any:
        if not jnp.issubdtype(leaf.dtype, jnp.inexact):
            return zero_from_primal(leaf)
        return jnp.broadcast_to(np.nan * trace, leaf.shape).astype(leaf.dtype)

    known = {
        "x": unflatten(dx, shapes),
        "fun": sign * d_fun,
        "jac": unflatten(sign * d_jac, shapes),
        "aux": d_aux,
    }
    return jax.tree.map(unknown, result)._replace(**jax.tree.map(marked, known))


class _Problem(NamedTuple):
    loss: Callable[[Array], list[Array]]  # its value, and aux's leaves
    constraints: Constraints

    @classmethod
    def of(cls, code: dict[str, Any], data: Data, shapes: Shapes) -> "_Problem":
        def part(name: str) -> Callable[[list[Array]], list[Array]]:
            return lambda leaves: jax.core.eval_jaxpr(code[name], data.closed_over[name], *leaves)

        parts = {name: part(name) for name in code}
        constraints = assembly.constraints(data.box, parts, shapes)
        return cls(lambda x: parts["loss"](unflatten(x, shapes)), constraints)

    def gradient(self, x: Array) -> Array:
        return jax.grad(lambda x: self.loss(x)[0])(x)

    def total(self, x: Array) -> Array:
        penalty = self.constraints.penalty
        return self.loss(x)[0].astype(x.dtype) + (penalty(x) if penalty else 0)


def _move(
    problem: _Problem, x: Array, along: Callable[..., Any], success: Array, reverse_only: bool
) -> tuple[Array, Array | None]:
    """dx, and dP if there are constraints."""
    if reverse_only:
        gradient, transposed = jax.vjp(problem.gradient, x)
        hessian = lambda vector: transposed(vector)[0]  # noqa: E731
    else:
        gradient, hessian = jax.linearize(problem.gradient, x)
    d_gradient, (bounds, prox, penalty) = along(_Problem.gradient), problem.constraints
    if bounds is None and prox is None:
        return _solve(hessian, -d_gradient, success), None

    if penalty is None:
        held = problem.constraints.blocks(x, -gradient)
        # Equal bounds hold x at whichever of them the gradient presses on.
        is_low = (x <= bounds[0]) & ((x < bounds[1]) | (gradient >= 0))  # type: ignore[index]
        d_step = along(lambda p, _: select(held, select(is_low, *p.constraints.bounds), 0))
        free = lambda vector: select(held, 0, vector)  # noqa: E731
        pushed = select(held, 0, -hessian(d_step) - d_gradient)
        return d_step + _solve(lambda u: free(hessian(free(u))), pushed, success), d_step

    # Short enough that what is left of the gradient carries x over no kink.
    probe = noise(x)
    rate = jnp.minimum(long_rate(x, gradient, penalty(x)), length(probe) / length(hessian(probe)))
    rate = lax.stop_gradient(rate)
    target = x - rate * gradient
    free = jax.linearize(lambda target: problem.constraints.step(target, rate), target)[1]
    d_step = along(lambda p, _: p.constraints.step(target, rate))

    def matrix(u: Array) -> Array:
        moved = free(u)
        return (moved - free(moved)) / rate + free(hessian(moved))

    pushed = free(d_step / rate - hessian(d_step) - d_gradient)
    return d_step + free(_solve(matrix, pushed, success)), d_step


def _solve(matrix: conjugate.Matrix, b: Array, success: Array) -> Array:
    def solve(matrix: conjugate.Matrix, b: Array) -> Array:
        return conjugate.solve_in_full(matrix, b, success)

    return lax.custom_linear_solve(matrix, b, solve, symmetric=True)


def _jvp_by_transposing(function: Callable[..., Any], primals: Any, tangents: Any) -> Any:
    """`jax.jvp` for a function with reverse rules alone."""
    outputs, backward = jax.vjp(function, *primals)
    forward = jax.vjp(backward, jax.tree.map(zero_from_primal, outputs))[1]
    return outputs, forward(tangents)[0]
