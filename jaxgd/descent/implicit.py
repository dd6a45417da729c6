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
from jaxgd.descent.layout import Layout
from jaxgd.descent.method import Point
from jaxgd.descent.result import Result
from jaxgd.descent.stopping import Limits
from jaxgd.descent.vectors import length, noise, select
from jaxgd.runtime import manual, meshes, survey
from jaxgd.runtime.binding import replay
from jaxgd.runtime.cache import call_compiled


class Data(NamedTuple):
    """θ: all that a solution depends on."""

    closed_over: dict[str, list[Any]]  # by each of the user's functions
    box: Box | None
    limits: Limits


def attach(
    result: Result,
    written: dict[str, Any],
    layout: Layout,
    box: Box | None,
    sign: Any,
    limits: Limits,
    others: list[Array],
) -> Result:
    """`result`, differentiable in the bounds and in what the `written` jaxprs closed over.

    It does not depend on the `others`, such as x0 and the rate, unless the run failed.
    """
    code = {name: jaxpr.jaxpr for name, jaxpr in written.items()}
    closed_over = meshes.to_twin({name: list(jaxpr.consts) for name, jaxpr in written.items()})
    data, mesh = Data(closed_over, box, limits), meshes.find()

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
        # Only what varies has a tangent, so that a table of data costs nothing here.
        changes, nudges = (
            [None if isinstance(t, SymbolicZero) else t for t in jax.tree.leaves(tree)]
            for tree in tangents[1:]
        )
        with meshes.on_twin(mesh):
            found = call_compiled(
                lambda at, along: _tangents(code, layout, sign, *at, *along),
                (result, primals[1]),
                (changes, nudges),
            )
        return result, jax.tree.map(_or_zero, result, found)

    return solution(result._replace(state=None), data, others)._replace(state=result.state)


def _or_zero(leaf: Array, tangent: Array | None) -> Any:
    return zero_from_primal(leaf) if tangent is None else tangent


def _tangents(
    code: dict[str, Any],
    layout: Layout,
    sign: Any,
    result: Result,
    data: Data,
    changes: list[Any],
    nudges: Any,
) -> Result:
    """The tangents of `result`, from those of `data` and of the rest. None stands for zero."""
    x = layout.flatten(result.x)
    leaves, tree = jax.tree.flatten(data)
    theta = {place: leaves[place] for place, change in enumerate(changes) if change is not None}
    d_theta = {place: changes[place] for place in theta}

    def problem_at(theta: dict[int, Array]) -> _Problem:
        merged = [theta.get(place, leaf) for place, leaf in enumerate(leaves)]
        return _Problem.of(code, jax.tree.unflatten(tree, merged), layout)

    def along(function: Callable[[_Problem, Array], Any], dx: Array | None = None) -> Any:
        """The derivative of `function` as θ changes, and as x does if `dx` is given."""
        forward = _jvp_by_transposing if survey.is_reverse_only(code["loss"]) else jax.jvp
        if dx is None:
            return forward(lambda theta: function(problem_at(theta), x), (theta,), (d_theta,))[1]
        at_both = lambda theta, x: function(problem_at(theta), x)  # noqa: E731
        return forward(at_both, (theta, x), (d_theta, dx))[1]

    problem = problem_at(theta)
    if survey.is_reverse_only(code["loss"]):
        gradient, transposed = jax.vjp(problem.gradient, x)
        hessian = lambda vector: transposed(vector)[0]  # noqa: E731
    else:
        gradient, hessian = jax.linearize(problem.gradient, x)
    holds = result.success & _is_stationary(problem.constraints, x, gradient, hessian, data.limits)
    dx, d_step = _move(problem.constraints, x, gradient, hessian, along, holds)
    # At a minimum the loss does not feel x move, except as the constraints push it.
    d_fun = along(_Problem.total, dx if "prox" in code else d_step)
    d_jac, d_aux = along(lambda p, x: (p.gradient(x), p.loss(x)[1:]), dx)

    # The steps that a failed run took depend on everything, in ways that are not worked out here.
    anything = sum(jnp.sum(t).astype(x.dtype) for t in jax.tree.leaves((changes, nudges)))
    anything = manual.unmarked(anything, manual.varying(anything))

    def marked(leaf: Array, tangent: Any = None) -> Array | None:
        if not jnp.issubdtype(leaf.dtype, jnp.inexact):
            return None
        is_known = holds & (tangent is not None)
        mark = (jnp.where(is_known, 0, np.nan).astype(x.dtype) * anything).astype(leaf.dtype)
        return jnp.broadcast_to(mark, leaf.shape) if tangent is None else tangent + mark

    known = {
        "x": layout.unflatten(dx),
        "fun": sign * d_fun,
        "jac": layout.unflatten(sign * d_jac),
        "aux": d_aux,
    }
    known = {name: jax.tree.map(marked, getattr(result, name), t) for name, t in known.items()}
    return jax.tree.map(marked, result)._replace(**known)


class _Problem(NamedTuple):
    loss: Callable[[Array], list[Array]]  # its value, and aux's leaves
    constraints: Constraints

    @classmethod
    def of(cls, code: dict[str, Any], data: Data, layout: Layout) -> "_Problem":
        def part(name: str) -> Callable[[list[Array]], list[Array]]:
            return lambda leaves: replay(code[name], data.closed_over[name], *leaves)

        parts = {name: part(name) for name in code}
        constraints = assembly.constraints(data.box, parts, layout)
        return cls(lambda x: parts["loss"](layout.unflatten(x)), constraints)

    def gradient(self, x: Array) -> Array:
        return jax.grad(lambda x: self.loss(x)[0])(x)

    def total(self, x: Array) -> Array:
        penalty = self.constraints.penalty
        return self.loss(x)[0].astype(x.dtype) + (penalty(x) if penalty else 0)


def _is_stationary(
    constraints: Constraints, x: Array, gradient: Array, hessian: conjugate.Matrix, limits: Limits
) -> Array:
    """Whether a short step would cancel the gradient. On a kink, none does."""
    left = constraints.balance(Point(x, jnp.zeros((), x.dtype), gradient, [])).jac
    slope = length(left)
    way = left / select(slope > 0, slope, 1)
    curvature = length(select(way == 0, 0, hessian(way)))
    if constraints.penalty:  # the allowed set may curve where the loss does not
        curvature += 1 / long_rate(x, gradient, constraints.penalty(x))
    tol = jnp.maximum(limits.tol, np.finfo(x.dtype).eps ** 0.5)
    return (slope == 0) | (slope <= 10 * tol * (length(x) + 1) * curvature)


def _move(
    constraints: Constraints,
    x: Array,
    gradient: Array,
    hessian: conjugate.Matrix,
    along: Callable[..., Any],
    success: Array,
) -> tuple[Array, Array | None]:
    """dx, and dP if there are constraints."""
    d_gradient, (bounds, prox, penalty) = along(_Problem.gradient), constraints
    if bounds is None and prox is None:
        return _solve(hessian, -d_gradient, success), None

    if bounds and penalty is None:
        held = constraints.blocks(x, -gradient)
        # Equal bounds hold x at whichever of them the gradient presses on.
        is_low = (x <= bounds[0]) & ((x < bounds[1]) | (gradient >= 0))
        d_step = along(lambda p, _: select(held, select(is_low, *p.constraints.bounds), 0))
        pushed = select(held, 0, -hessian(d_step) - d_gradient)
        u = _solve(lambda u: select(held, u, hessian(select(held, 0, u))), pushed, success)
        return select(held, d_step, u), d_step

    assert penalty
    # Short enough that what is left of the gradient carries x over no kink.
    probe = noise(x)
    rate = jnp.minimum(long_rate(x, gradient, penalty(x)), length(probe) / length(hessian(probe)))
    rate = lax.stop_gradient(rate)
    target = x - rate * gradient
    free = jax.linearize(lambda target: constraints.step(target, rate), target)[1]
    d_step = along(lambda p, _: p.constraints.step(target, rate))

    faint = float(np.finfo(x.dtype).eps) ** (2 / 3)

    def matrix(u: Array) -> Array:
        moved = free(u)
        # The system is singular along what P ignores. The last term fills that in, harmlessly.
        return (moved - free(moved) + faint * (u - moved)) / rate + free(hessian(moved))

    pushed = free(d_step / rate - hessian(d_step) - d_gradient)
    return d_step + free(_solve(matrix, pushed, success)), d_step


def _solve(matrix: conjugate.Matrix, b: Array, success: Array) -> Array:
    def solve(matrix: conjugate.Matrix, b: Array) -> Array:
        return conjugate.solve_in_full(matrix, b, success)

    matrix = manual.with_data_unmarked(matrix, b)  # or JAX would mark the answer too
    return lax.custom_linear_solve(matrix, b, solve, symmetric=True)


def _jvp_by_transposing(function: Callable[..., Any], primals: Any, tangents: Any) -> Any:
    """`jax.jvp` for a function with reverse rules alone."""
    outputs, backward = jax.vjp(function, *primals)
    forward = jax.vjp(backward, jax.tree.map(zero_from_primal, outputs))[1]
    return outputs, forward(tangents)[0]
