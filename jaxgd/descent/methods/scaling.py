"""H₀, the diagonal guess at the inverse Hessian from which L-BFGS starts at each step.

The textbook guess is one number, which crawls when parameters differ in scale. A guess per
parameter, the ratio of its typical step to its typical change of gradient, cures that but harms
well-scaled problems. So each step first tests both guesses, and the second is used only while it
has been predicting clearly better.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxgd.descent.methods.line_search import Lesson
from jaxgd.descent.vectors import scalar, select, sums
from jaxgd.runtime.looping import when

# Evidence for the guess per parameter. One step gives at most 2.
_AT_FIRST = 1.0
_CONVINCING = 2.5
_CERTAIN = 20  # as much as can ever gather
_CHARGE = 0.1  # per test, for the time that it takes
_HOPELESS = -0.02  # below this, tests rest until the evidence has faded
_FADING = 0.9  # per step
_WIDEST = 1e12  # the most that the profile may stray from 1 by learning, as a factor


class State(NamedTuple):
    profile: Array  # the guess per parameter, up to a factor: (n,)
    evidence: Array  # that the profile beats one number
    squares: tuple[Array, Array]  # as in `Lesson`, but weighted by the profile


def init(x0: Array) -> State:
    zero = scalar(0, x0.dtype)
    return State(jnp.ones_like(x0), zero + _AT_FIRST, (zero, zero))


def given(sizes: Array) -> State:
    """The guess for parameters of these relative sizes."""
    profile = jnp.maximum(sizes, 1 / _WIDEST) ** 2
    return init(sizes)._replace(profile=profile, evidence=scalar(_CERTAIN, sizes.dtype))


def update(state: State, lesson: Lesson) -> tuple[State, Array]:
    """Returns the new state, and the diagonal of H₀."""
    sizes = lesson.sizes
    informative = lesson.usable & (sizes.step > 0) & (sizes.jac_change > 0)
    evidence = select(informative, _FADING * state.evidence, state.evidence)
    state = state._replace(evidence=evidence)
    state = when(informative & (evidence > _HOPELESS), _learn, state, lesson)
    convinced = state.evidence > _CONVINCING

    # Twice the textbook s·y / y·y, but no more than s·s / s·y, takes fewer steps.
    ss, yy = select(convinced, state.squares, lesson.squares)
    sy = lesson.curvature / sizes.step / sizes.jac_change
    factor = jnp.minimum(2 * sy / yy, ss / sy) * (sizes.step / sizes.jac_change)
    return state, select(informative, factor, lesson.scale) * select(convinced, state.profile, 1)


def _learn(state: State, lesson: Lesson) -> State:
    s, y = lesson.s * (1 / lesson.sizes.step), lesson.y * (1 / lesson.sizes.jac_change)
    moved, changed = s * s / state.profile, y * y * state.profile
    ss, yy = sums(moved, changed)

    # The better the guess, the nearer this product is to its least possible value, (s·y)².
    plain, scaled = lesson.squares[0] * lesson.squares[1], ss * yy
    gain = 2 - 4 / (1 + plain / scaled)

    # Move the profile towards giving each parameter equal shares of both sums.
    even = 1 / s.size
    shares = (moved * (1 / ss) + even) / (changed * (1 / yy) + even)
    least = jnp.minimum(state.profile, 1 / _WIDEST)
    profile = jnp.clip(state.profile * lax.sqrt(shares), least, _WIDEST)
    return State(profile, state.evidence + gain - _CHARGE, (ss, yy))
