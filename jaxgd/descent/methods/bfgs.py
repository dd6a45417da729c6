"""BFGS directions: L-BFGS that forgets nothing. For a few parameters it is the cheaper form.

The inverse Hessian is kept as J Jᵀ, so that rounding cannot make it indefinite. With z = Jᵀg at
the start of the step s, and y the change of gradient, the BFGS update is

    J ← J - s (Jᵀy)ᵀ / s·y - s zᵀ / (‖z‖ √(s·y))
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxgd.descent.methods.line_search import Lesson
from jaxgd.descent.vectors import product, scalar, select, sums


class State(NamedTuple):
    factor: Array  # J: (n, n)
    whitened: Array  # z: (n,)
    is_guess: Array  # J has seen no step yet


class BFGS:
    def init(self, x0: Array) -> State:
        return State(jnp.eye(x0.size, dtype=x0.dtype), jnp.zeros_like(x0), scalar(True, bool))

    def rescale(self, state: State, shares: Array, wanted: Array) -> State:
        return state._replace(factor=select(wanted, jnp.diag(shares), state.factor))

    def update(self, state: State, lesson: Lesson, jac: Array) -> tuple[State, Array]:
        factor, whitened, is_guess = state
        image = product(lesson.y, factor)
        assumed, length = sums(image * image, whitened * whitened)
        # BFGS is slow to learn that its steps are too short, so those scale all of J up.
        growth = select(is_guess, lesson.curvature / assumed, jnp.clip(lesson.overcaution, 1, 3))
        growth = lax.sqrt(growth)
        row = whitened * (lax.rsqrt(length) * lax.rsqrt(lesson.curvature))
        row += image * (growth / lesson.curvature)
        learnt = growth * factor - lesson.s[:, None] * row[None, :]

        guess = factor * lax.sqrt(lesson.scale)
        factor = select(lesson.usable, learnt, select(lesson.forget, guess, factor))
        whitened = select(lesson.turns, product(jac, factor), whitened)
        is_guess = lesson.forget | (is_guess & ~lesson.usable)
        return State(factor, whitened, is_guess), -product(factor, whitened)
