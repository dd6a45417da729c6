"""Conjugate gradients, for a symmetric matrix that is known only by its products."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxgd.descent.vectors import length, noise, product, scalar, select, sums
from jaxgd.runtime import packing

Matrix = Callable[[Array], Array]

# Rounding makes residuals lose their orthogonality, and an ill-conditioned solve take many times
# n iterations. Up to this size all are kept, and each new one is made orthogonal to them.
_MOST_KEPT = 1024
_BLOCK = 32  # of them, read at once
_MOST_ITERATIONS = 10_000
_MOST_FORMED = 128  # up to this size, all the products at once cost less than a solve by CG
_EVEN = 1000  # a lesser ratio of rows is not worth the noise that correcting it brings
_PROBES = 4  # random products, from which the length of each row is estimated
ROUNDS = np.int32(6)  # of a first equilibration; each halves the digits by which the rows differ


class Solution(NamedTuple):
    x: Array
    gain: Array  # b·x - x·Ax/2
    curves_down: Array  # x ends in a direction of negative curvature


class State(NamedTuple):
    x: Array
    residual: Array
    direction: Array
    squared: Array  # the residual's length
    kept: Array  # unit residuals: (blocks, block, n)
    gain: Array
    stiffest: Array  # the greatest curvature so far
    taken: Array
    stopped: Array
    curves_down: Array


def solve(matrix: Matrix, b: Array, tolerance: Any, radius: Any, wanted: Any = True) -> Solution:
    """Minimise x·Ax/2 - b·x until the residual is `tolerance` times b, or ‖x‖ is `radius`.

    Where the curvature is not positive it goes on to the radius, as in Steihaug's method.
    """
    n, eps, unit = b.size, np.finfo(b.dtype).eps, length(b)
    unit = select(unit > 0, unit, 1)
    b, radius = b * (1 / unit), radius / unit
    block = min(n, _BLOCK)
    blocks = -(-n // block) if n <= _MOST_KEPT else 0

    def is_running(state: State) -> Array:
        has_room = state.taken < (n if blocks else _MOST_ITERATIONS)
        return ~state.stopped & (state.squared > tolerance**2) & has_room

    def iterate(state: State) -> State:
        x, residual, direction, squared, kept, gain, stiffest, taken, *_ = state
        image = matrix(direction)
        bend, pp, xp, xx = sums(direction * image, direction**2, x * direction, x * x)
        to_edge = (lax.sqrt(xp * xp + pp * jnp.maximum(radius**2 - xx, 0)) - xp) / pp
        stops = ~((bend > 0) & (squared < to_edge * bend))
        distance = select(stops, to_edge, squared / bend)
        stiffest = jnp.maximum(stiffest, bend / pp)
        following = select(stops, residual, residual - distance * image)
        if blocks:
            place = taken // block, taken % block, np.int32(0)
            kept = lax.dynamic_update_slice(
                kept, (residual * lax.rsqrt(squared))[None, None], place
            )
            following = select(stops, residual, _purged(following, kept, place[0] + 1))
        (left,) = sums(following**2)
        return State(
            x + distance * direction,
            following,
            following + left / squared * direction,
            left,
            kept,
            gain + distance * (squared - distance * bend / 2),
            stiffest,
            taken + 1,
            stops,
            bend / pp < -64 * eps * stiffest,
        )

    kept, zero = jnp.zeros((blocks, block, n), b.dtype), scalar(0, b.dtype)
    taken, stopped, no = scalar(0, np.int32), ~jnp.asarray(wanted), scalar(False, bool)
    start = State(jnp.zeros_like(b), b, b, sums(b * b)[0], kept, zero, zero, taken, stopped, no)
    end = packing.while_loop(is_running, iterate, start)
    return Solution(end.x * unit, end.gain * unit * unit, end.curves_down)


def _purged(vector: Array, kept: Array, used: Array) -> Array:
    """`vector`, less its parts along the rows of the first `used` blocks. The rest are zero."""

    def purge(vector: Array, rows: Array) -> Array:
        return vector - product(product(rows, vector), rows)

    return lax.platform_dependent(
        vector,
        cpu=lambda vector: lax.fori_loop(0, used, lambda i, v: purge(v, kept[i]), vector),
        default=lambda vector: purge(vector, kept.reshape(-1, vector.size)),  # with no wait
    )


def equilibrate(matrix: Matrix, scale: Array, rounds: Any) -> Array:
    """Improve `scale` while the rows of `scale * matrix * scale` differ grossly in length."""

    def improve(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        scale, round_, _ = carry

        def add(probe: Array, rows: Array) -> Array:
            return jnp.hypot(rows, scale * matrix(scale * noise(scale, round_ * _PROBES + probe)))

        rows = lax.fori_loop(np.int32(0), np.int32(_PROBES), add, jnp.zeros_like(scale))
        is_uneven = ((rows > 0) & (rows < jnp.max(rows) / _EVEN)).any()
        better = scale * lax.rsqrt(rows / jnp.max(rows))
        return select(is_uneven & (rows > 0), better, scale), round_ + 1, is_uneven

    start = scale, scalar(0, np.int32), scalar(True, bool)
    return lax.while_loop(lambda carry: carry[2] & (carry[1] < rounds), improve, start)[0]


def solve_in_full(matrix: Matrix, b: Array, wanted: Array) -> Array:
    """A⁻¹b, or NaN if that cannot be found because A is not positive definite."""
    eps = np.finfo(b.dtype).eps
    if b.size <= _MOST_FORMED:
        whole = jax.vmap(matrix)(jnp.eye(b.size, dtype=b.dtype))
        factor = jnp.linalg.cholesky(whole)
        is_sound = (jnp.diag(factor) ** 2 > 16 * eps * jnp.diag(whole)).all()
        return select(is_sound, cho_solve((factor, True), b), np.nan)

    scale = equilibrate(matrix, jnp.ones_like(b), ROUNDS)
    scale *= lax.rsqrt(length(scale * matrix(scale * noise(b))) / b.size**0.5)  # rows of length 1
    b = scale * b
    size = length(b)

    def scaled(vector: Array) -> Array:
        return scale * matrix(scale * vector)

    def refine(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, residual, rounds = carry
        x += solve(scaled, residual, eps**0.75 * size / length(residual), size / eps).x
        return x, b - scaled(x), rounds + 1

    def is_short(carry: tuple[Array, Array, Array]) -> Array:
        return wanted & (length(carry[1]) > 4 * eps**0.75 * size) & (carry[2] < 3)

    x, residual, _ = lax.while_loop(is_short, refine, (jnp.zeros_like(b), b, scalar(0, np.int32)))
    is_sound = (length(residual) <= eps**0.25 * size) & (length(x) <= size / eps / 4)
    return select(is_sound, scale * x, np.nan)
