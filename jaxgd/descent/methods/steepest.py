"""Steepest-descent directions, for `"gd"` without a rate."""

from jax import Array

from jaxgd.descent.methods.line_search import Lesson
from jaxgd.descent.vectors import select


class Steepest:
    """Down the gradient, as far as the curvature of the last step suggests (Barzilai-Borwein)."""

    def init(self, x0: Array) -> None:
        return None

    def rescale(self, state: None, shares: Array, wanted: Array) -> None:
        return None

    def update(self, state: None, lesson: Lesson, jac: Array) -> tuple[None, Array]:
        rate = select(lesson.usable, lesson.sizes.step / lesson.sizes.jac_change, lesson.scale)
        return None, -rate * jac
