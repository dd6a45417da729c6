"""L-BFGS directions, in the compact form of Byrd, Nocedal and Schnabel.

With the last m steps as the rows of S, the changes of gradient as the rows of Y, and R the upper
triangle of S Yᵀ, the two-loop recursion is a fixed number of matrix-vector products:

    a = R⁻¹ S g        r = H₀ (g - Yᵀ a)        H g = r + Sᵀ R⁻ᵀ (diag(R) a - Y r)

S and Y are ring buffers. R⁻¹ gains a column per step, so nothing is ever solved or shifted.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.methods import scaling
from jaxgd.descent.methods.line_search import Lesson
from jaxgd.descent.vectors import product, scalar, select


class State(NamedTuple):
    steps: Array  # S: (m, n)
    changes: Array  # Y: (m, n)
    inverse: Array  # R⁻¹: (m, m), in ring order; zero in the row and column of an empty slot
    curvatures: Array  # diag(R): (m,)
    projections: Array  # S g, at the end of the newest step: (m,)
    slot: Array  # the next to be overwritten
    scaling: scaling.State


class LBFGS(NamedTuple):
    memory: int

    def init(self, x0: Array) -> State:
        m = self.memory
        rows, square, each = (jnp.zeros(s, x0.dtype) for s in [(m, x0.size), (m, m), (m,)])
        return State(rows, rows, square, each, each, scalar(0, np.int32), scaling.init(x0))

    def rescale(self, state: State, shares: Array, wanted: Array) -> State:
        return state._replace(scaling=select(wanted, scaling.given(shares), state.scaling))

    def update(self, state: State, lesson: Lesson, jac: Array) -> tuple[State, Array]:
        usable = lesson.usable
        # The slot is due to be replaced, so writing it on every trial loses nothing.
        steps = _write(state.steps, select(usable, lesson.s, 0), state.slot)
        changes = _write(state.changes, select(usable, lesson.y, 0), state.slot)
        scales, first_guess = scaling.update(state.scaling, lesson)
        projections = product(steps, jac)

        shape = state.inverse.shape
        in_row, in_column = (lax.broadcasted_iota(np.int32, shape, i) == state.slot for i in (0, 1))
        is_new = lax.iota(np.int32, self.memory) == state.slot
        kept = select(in_row | in_column | lesson.forget, 0, state.inverse)
        column = select(is_new, 1, -product(kept, projections - state.projections))
        column = lax.broadcast_in_dim(column * (1 / lesson.curvature), shape, [0])
        inverse = select(in_column & usable, column, kept)
        curvatures = select(is_new & usable, lesson.curvature, state.curvatures)

        a = product(inverse, projections)
        r = first_guess * (jac - product(a, changes))
        b = product(curvatures * a - product(changes, r), inverse)
        direction = -r - product(b, steps)

        slot = select(usable, lax.rem(state.slot + 1, np.int32(self.memory)), state.slot)
        projections = select(usable, projections, state.projections)
        return State(steps, changes, inverse, curvatures, projections, slot, scales), direction


def memory_for(size: int, work: int) -> int:
    """How many steps to remember: more where an evaluation of the loss costs more than they do."""
    least = 20 if size <= 40 else 10 if size <= 4096 else 6
    affordable = min(work // (4 * size), int(work**0.5) // 4, max(10, 2**21 // size), 64)
    return min(max(least, affordable), 4 * size)


def _write(rows: Array, row: Array, slot: Array) -> Array:
    return lax.dynamic_update_index_in_dim(rows, row, slot, 0, allow_negative_indices=False)
