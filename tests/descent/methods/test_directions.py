"""The compact and the factored update give the directions of the textbook's BFGS formula."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxgd.descent.method import Sizes
from jaxgd.descent.methods import scaling
from jaxgd.descent.methods.bfgs import BFGS
from jaxgd.descent.methods.lbfgs import LBFGS
from jaxgd.descent.methods.line_search import Lesson

pytestmark = pytest.mark.usefixtures("float64")

SIZE = 8


def lesson(s, y, *, start=False, accepted=True):
    step, change = abs(s).max(), abs(y).max()
    fields = Lesson(
        s=s,
        y=y,
        squares=(s @ s / step**2, y @ y / change**2),
        curvature=s @ y,
        overcaution=1.0,
        sizes=Sizes(1.0, 1.0, step, change),
        turns=accepted,
        usable=accepted and not start,
        forget=start,
        scale=0.1,
    )
    return jax.tree.map(jnp.asarray, fields)


def textbook(inverse, pairs):
    for s, y in pairs:
        turn = np.eye(SIZE) - np.outer(s, y) / (s @ y)
        inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
    return inverse


def walk(directions):
    """Descend a quadratic, with a rejected trial before each step; yield what each step knows."""
    random = np.random.default_rng(0)
    root = random.normal(size=(2 * SIZE, SIZE))
    hessian, gradient, noise = root.T @ root, *random.normal(size=(2, SIZE))
    update, pairs = jax.jit(directions.update), []
    state = directions.init(jnp.zeros(SIZE))
    state, direction = update(state, lesson(noise, noise, start=True), gradient)
    for _ in range(10):
        state, _ = update(state, lesson(noise, noise, accepted=False), noise)
        s = 0.7 * np.asarray(direction)
        pairs.append((s, hessian @ s))
        gradient = gradient + hessian @ s
        state, direction = update(state, lesson(*pairs[-1]), gradient)
        yield pairs, gradient, direction


def test_compact_form(monkeypatch):
    guess = np.linspace(0.02, 0.1, SIZE)
    monkeypatch.setattr(scaling, "update", lambda state, _: (state, jnp.asarray(guess)))
    for pairs, gradient, direction in walk(LBFGS(memory=3)):
        expected = -textbook(np.diag(guess), pairs[-3:]) @ gradient
        np.testing.assert_allclose(direction, expected, rtol=1e-8)


def test_factored_form():
    for pairs, gradient, direction in walk(BFGS()):
        s, y = pairs[0]
        expected = -textbook(np.eye(SIZE) * (s @ y) / (y @ y), pairs) @ gradient
        np.testing.assert_allclose(direction, expected, rtol=1e-8)
