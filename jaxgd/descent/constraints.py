"""Bounds and proximal terms, as the loop sees them."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent.method import Point
from jaxgd.descent.vectors import largest, select


class Constraints(NamedTuple):
    bounds: tuple[Array, Array] | None = None  # each (n,)
    prox: Callable[[Array, Array], Array] | None = None  # (x, rate) -> x
    penalty: Callable[[Array], Array] | None = None

    def clip(self, x: Array) -> Array:
        if self.bounds is None:
            return x
        # Unlike that of `clip`, the derivative of this is never shared between x and a bound.
        lower, upper = self.bounds
        return select(x <= lower, lower, select(x >= upper, upper, x))

    def step(self, x: Array, rate: Array) -> Array:
        """The proximal step of this `rate` from `x`, within the bounds."""
        return self.clip(x if self.prox is None else self.prox(x, rate))

    def admit(self, x: Array) -> Array:
        """The nearest point that is allowed."""
        return self.step(x, jnp.zeros((), x.dtype))

    def blocks(self, x: Array, direction: Array) -> Array:
        """Which parameters rest on a bound that `direction` does not lead away from."""
        if self.bounds is None:
            return jnp.zeros(x.shape, bool)
        at_lower, at_upper = x <= self.bounds[0], x >= self.bounds[1]
        return (at_lower & (at_upper | (direction <= 0))) | (at_upper & (direction >= 0))

    def balance(self, point: Point) -> Point:
        """Add the penalty to the loss, and take from the gradient what cannot be followed."""
        x, gradient = point.x, point.jac
        if self.penalty is not None:
            penalty = self.penalty(x)
            rate = long_rate(x, gradient, penalty)
            move = x - self.step(x - rate * gradient, rate)
            sizes = abs(x) + rate * largest(abs(gradient))[0]
            is_noise = abs(move) < 2 * np.finfo(x.dtype).eps * sizes
            jac = select(jnp.isnan(gradient), np.nan, select(is_noise, 0, move * (1 / rate)))
            return point._replace(fun=point.fun + penalty, jac=jac, unbalanced=gradient)
        if self.bounds is not None:
            jac = select(self.blocks(x, -gradient), 0, gradient)
            return point._replace(jac=jac, unbalanced=gradient)
        return point


def long_rate(x: Array, gradient: Array, penalty: Array) -> Array:
    """A rate that moves x by a fair share of its size, so that rounding hides nothing.

    A proximal step of any rate stays where it is exactly at a solution.
    """
    size, slope = largest(abs(x), abs(gradient))
    size = select(size > 0, size, 1)
    slope += abs(penalty) / (size * x.size)
    return 0.25 * size / select(slope > 0, slope, 1)
