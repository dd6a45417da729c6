"""What the loop and a method tell each other. Vectors are flat, of shape (n,)."""

import abc
from typing import Any, NamedTuple

from jax import Array

from jaxgd.descent.vectors import select

_ROUNDING = 16  # of the loss, in units of its last place


class Point(NamedTuple):
    x: Array
    fun: Array  # with any penalty
    jac: Array  # the gradient, less what bounds or a penalty balance: zero at any solution
    aux: list[Array]
    unbalanced: Array | None = None  # the gradient, where it differs from `jac`
    factor: Array | None = None  # of least squares: R, (n, n), such that RᵀR = JᵀJ

    @property
    def gradient(self) -> Array:
        return self.jac if self.unbalanced is None else self.unbalanced


class Sizes(NamedTuple):
    """Largest magnitudes at a trial point, and of the change from the current point to it."""

    x: Array
    jac: Array  # NaN or infinite if any entry is
    step: Array
    jac_change: Array


class Trial(NamedTuple):
    """One evaluation of the loss. Unless it is a start or a proposal, a method must ignore it."""

    point: Point
    sizes: Sizes
    finite: Array
    is_start: Array  # begin here: at x0 or, for a search that got stuck, again
    is_proposal: Array  # this is where the method asked for


class Move(NamedTuple):
    """A method's answer to a trial."""

    accepted: Array  # the trial becomes the current point
    failed: Array  # a step ended without a point to accept
    evaluations: Array | int = 0  # of the loss, by the method itself
    settled: Array | bool = False  # the verdict of a method that has no gradient to be judged by
    insists: Array | bool = False  # on trying its proposal, though the gradient is zero


class Method(abc.ABC):
    searches = True  # it tries points until one is better, rather than taking every step
    is_slow = False  # it may gain nothing for many steps, as momentum and warm-ups do
    uses_gradient = True

    @abc.abstractmethod
    def init(self, x0: Array) -> Any: ...

    @abc.abstractmethod
    def update(self, state: Any, point: Point, trial: Trial) -> tuple[Any, Move]: ...

    @abc.abstractmethod
    def propose(self, state: Any, x: Array) -> Array:
        """Where to evaluate the loss next, from the current point `x`. The loop clips it."""

    def rescale(self, state: Any, sizes: Array, wanted: Array) -> Any:
        """If `wanted`, have the next start take the parameters to be of these `sizes`."""
        return state

    def object_to(self, state: Any, point: Point, wanted: Array) -> tuple[Any, Array] | None:
        """If `wanted`, say whether a fresh start would gain, though `point` passed the tests."""
        return None


def rounding(point: Point, first_fun: Array, sizes: Sizes, eps: float) -> Array:
    """How much of the change in the loss, from `point` to a trial, may be rounding."""
    # A loss near zero may be a difference of large terms, and round as they do.
    is_close = sizes.step <= eps ** (1 / 3) * sizes.x
    return _ROUNDING * eps * (abs(point.fun) + select(is_close, abs(first_fun - point.fun), 0))


def first_step(size_of_x: Array) -> Array:
    """About the size of x, or 1. Not a round share, which might land on a saddle or a pole."""
    return 0.618 * select(size_of_x > 1, size_of_x, 1)


def first_rate(sizes: Sizes) -> Array:
    """The rate that makes such a step, whatever the loss's scale."""
    return first_step(sizes.x) / select(sizes.jac > 0, sizes.jac, 1)
