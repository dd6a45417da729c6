"""Standard problems with bounds. The tests use them too.

Those named `hs` are from Hock and Schittkowski, "Test Examples for Nonlinear Programming Codes"
(1981). Some starts lie outside their bounds, as published.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy import inf

from benchmarks import mgh


class Problem(NamedTuple):
    loss: Callable
    start: np.ndarray  # (n,)
    lower: np.ndarray  # (n,)
    upper: np.ndarray  # (n,)
    minima: tuple[float, ...]  # the loss at each known local minimum, to six digits or more


PROBLEMS: dict[str, Problem] = {}


def add(name, loss, start, lower, upper, *minima):
    vectors = (np.array(v, float) for v in np.broadcast_arrays(start, lower, upper))
    PROBLEMS[name] = Problem(loss, *vectors, minima)


def problem(*facts):
    def register(loss):
        add(loss.__name__, loss, *facts)
        return loss

    return register


def boxed(name, lower, upper, *minima):
    """A problem of Moré, Garbow and Hillstrom, in a box that shuts out its free minimum."""
    free = mgh.PROBLEMS[name]
    add(f"boxed_{name}", free.loss, free.start, lower, upper, *minima)


add("hs1", mgh.PROBLEMS["rosenbrock"].loss, [-2, 1], [-inf, -1.5], inf, 0)
add("hs2", mgh.PROBLEMS["rosenbrock"].loss, [-2, 1], [-inf, 1.5], inf, 0.0504261879, 4.941229)


@problem([10, 1], [-inf, 0], inf, 0)
def hs3(x):
    return x[1] + 1e-5 * (x[1] - x[0]) ** 2


@problem([1.125, 0.125], [1, 0], inf, 8 / 3)
def hs4(x):
    return (x[0] + 1) ** 3 / 3 + x[1]


@problem([0, 0], [-1.5, -3], [4, 3], -(3**0.5) / 2 - np.pi / 3)
def hs5(x):
    a, b = x[:-1], x[1:]
    return jnp.sum(jnp.sin(a + b) + (a - b) ** 2 - 1.5 * a + 2.5 * b + 1)


# It starts on a plateau, where the gradient is 2e-8 and the loss 32.835.
add("hs25", mgh.PROBLEMS["gulf"].loss, [100, 12.5, 3], [0.1, 0, 0], [100, 25.6, 5], 0)
add("hs38", mgh.PROBLEMS["wood"].loss, [-3, -1, -3, -1], -10, 10, 0)


@problem(2, 0, mgh.one_to(5), 1)
def hs45(x):
    return 2 - jnp.prod(x) / 120


@problem(np.full(10, 9), 2.001, 9.999, -45.77846971)
def hs110(x):
    return jnp.sum(jnp.log(x - 2) ** 2 + jnp.log(10 - x) ** 2) - jnp.prod(x) ** 0.2


@problem(3, np.resize([1, -100], 25), 100, 0)
def driver_rosenbrock(x):
    """The example that comes with L-BFGS-B. Every other lower bound touches the solution."""
    return (x[0] - 1) ** 2 + 4 * jnp.sum((x[1:] - x[:-1] ** 2) ** 2)


add("mccormck", hs5, np.zeros(1000), -1.5, 3)


@problem(0, np.append(np.zeros(99), -inf), np.append(np.full(99, 0.9), inf), 0.015)
def biggsb1(x):
    return (x[0] - 1) ** 2 + jnp.sum(jnp.diff(x) ** 2) + (1 - x[-1]) ** 2


@problem(np.zeros(120), 0, 10)
def explin(x):
    return jnp.sum(jnp.exp(0.1 * x[:10] * x[1:11])) - 10 * mgh.one_to(x.size) @ x


def inner_points(side):
    """The coordinates of a grid's inner points in the unit square: (2, side * side)."""
    return (np.indices((side, side)).reshape(2, -1) + 1) / (side + 1)


def membrane(x, load, stiffness=np.ones_like, width=1, height=1):
    """∫ stiffness |∇v|² / 2 - load v over a rectangle, by differences, with v = 0 on its edge.

    `stiffness` and `load` are functions of the first coordinate.
    """
    side = round(x.size**0.5)
    v = jnp.pad(x.reshape(side, side), 1)
    dx, dy = width / (side + 1), height / (side + 1)
    at = dx * np.arange(side + 2)[:, None]
    along = jnp.sum(stiffness(at[1:] - dx / 2) * jnp.diff(v, axis=0) ** 2) / dx**2
    across = jnp.sum(stiffness(at) * jnp.diff(v, axis=1) ** 2) / dy**2
    return dx * dy * ((along + across) / 2 - jnp.sum(load(at) * v))


TO_EDGE = np.min([*inner_points(100), *(1 - inner_points(100))], axis=0)


@problem(TO_EDGE, -TO_EDGE, TO_EDGE)
def torsion(x):
    """The stress in a twisted bar, which yields where a bound is met."""
    return membrane(x, lambda at: np.full_like(at, 5))


@problem(np.maximum(np.sin(2 * np.pi * inner_points(50)[0]), 0), 0, inf)
def journal_bearing(x):
    """The pressure in a film of oil, at an eccentricity of 0.1."""
    return membrane(
        x, lambda at: 0.1 * np.sin(at), lambda at: (1 + 0.1 * np.cos(at)) ** 3, 2 * np.pi, 20
    )


BUMPS = np.sin(9.2 * inner_points(32)[0]) * np.sin(9.3 * inner_points(32)[1])


@problem(BUMPS**3, BUMPS**3, BUMPS**2 + 0.02)
def obstacle(x):
    """A loaded membrane between a floor and a ceiling."""
    return membrane(x, np.ones_like)


def nonnegative_least_squares(rows, columns):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(rows, columns)) + 0.3  # the offset correlates the columns
    y = matrix @ random.normal(0.3, 1, columns) + random.normal(size=rows)
    return lambda x: jnp.sum((matrix @ x - y) ** 2) / (2 * rows)


add("nonnegative_least_squares", nonnegative_least_squares(300, 100), np.zeros(100), 0, inf)

boxed("extended_rosenbrock", -2, np.tile([0.5, 2], 10), 2.5)
boxed("beale", [0.6, 0.6], [10, 100])
boxed("wood", -100, [0, 10, 100, 100])
boxed("powell_singular", [0.1, -20, -1, -1], [100, 20, 1, 50])
boxed("brown_dennis", [-10, 0, -100, -20], [100, 15, 0, 0.2])
