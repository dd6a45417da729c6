"""Every way of predicting gives the scores that the fit ended with."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from jaxgd import boosting
from tests.boosting import reference

pytestmark = pytest.mark.usefixtures("float64")

X, Y = reference.regression()
X = reference.with_holes(X)
CODED = np.column_stack([X[:, 0], np.floor(2 * X[:, 1]) + 4, X[:, 2]])
LABELS = reference.classification(classes=3)[1]
CLASSES = {"loss": "log_loss", "n_classes": 3}
CASES = {
    "stumps": (X, Y, {"max_depth": 1}),
    "trees": (X, Y, {}),
    "deep trees": (X, Y, {"max_depth": 9, "min_samples_leaf": 1}),
    "trees with categories": (CODED, Y, {"categories": {1: 9}}),
    "stumps with categories and classes": (
        CODED,
        LABELS,
        {"max_depth": 1, "categories": {1: 9, 2: 3}, **CLASSES},
    ),
    "trees with classes": (X, LABELS, CLASSES),
    "lines": (X, Y, {"learner": "linear"}),
}
each_case = pytest.mark.parametrize("case", CASES)


@functools.cache
def fitted(case):
    """The fit, rows that include new values, and their scores taken one row at a time."""
    X, y, settings = CASES[case]
    fit = reference.fit(X, y, **settings)
    rows = np.concatenate([X, X[:50] + 0.01, 40 * X[:50], np.full((1, 3), np.nan)])
    return fit, rows, np.concatenate([boosting.scores(fit.model, row[None]) for row in rows])


@each_case
def test_single_rows_have_the_loss_that_the_fit_ended_with(case):
    fit, _, scores = fitted(case)
    scores = scores[:500]
    losses = (scores - Y) ** 2 / 2 if scores.ndim == 1 else None
    if losses is None:
        losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(500), LABELS]
    assert losses.mean() == pytest.approx(fit.curve[-1], rel=1e-10)


@each_case
def test_many_rows_in_blocks(case):
    fit, rows, expected = fitted(case)
    many = np.random.default_rng(0).integers(len(rows), size=70_001)
    assert_allclose(boosting.scores(fit.model, rows[many]), expected[many], atol=1e-10)


@each_case
def test_under_jit_as_an_argument_or_a_constant(case):
    fit, rows, expected = fitted(case)
    assert_allclose(jax.jit(boosting.scores)(fit.model, rows), expected, atol=1e-10)
    one_by_one = jax.jit(jax.vmap(lambda row: boosting.scores(fit.model, row[None])[0]))
    assert_allclose(one_by_one(rows), expected, atol=1e-10)


@each_case
def test_each_stage_is_a_shorter_fit(case):
    (fit, rows, expected), (X, y, settings) = fitted(case), CASES[case]
    stages = list(boosting.staged_scores(fit.model, rows))
    assert len(stages) == 30
    assert_allclose(stages[-1], expected, atol=1e-10)
    shorter = reference.fit(X, y, n_estimators=7, **settings).model
    assert_allclose(stages[6], boosting.scores(shorter, rows), atol=1e-10)


@pytest.mark.parametrize("form", [jnp.asarray, sparse.csc_array, np.ndarray.tolist])
def test_other_forms_of_the_rows(form):
    fit, rows, expected = fitted("trees")
    assert_allclose(boosting.scores(fit.model, form(rows)), expected, atol=1e-10)


def test_probabilities_are_the_softmax_of_the_scores():
    fit, rows, scores = fitted("trees with classes")
    expected = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    assert_allclose(boosting.predict(fit.model, rows), expected)
    assert_allclose(jax.jit(boosting.predict)(fit.model, rows), expected)


def test_a_float64_model_predicts_in_a_float32_program():
    fit, rows, expected = fitted("trees")
    with jax.enable_x64(False):
        found = jax.jit(boosting.scores)(fit.model, rows[:500])
        assert_allclose(boosting.scores(fit.model, rows), expected, atol=1e-10)
    assert found.dtype == np.float32
    assert_allclose(found, expected[:500], atol=1e-5)


@pytest.mark.parametrize("rounds", [0, 30])
def test_no_rounds_or_no_rows(rounds):
    model = reference.fit(X, Y, n_estimators=rounds).model
    assert boosting.predict(model, X[:0]).shape == (0,)
    assert boosting.predict(model, np.tile(X, (40, 1))).mean() == pytest.approx(Y.mean(), abs=0.02)


@pytest.mark.parametrize("rows", [X[:, :2], X[0]], ids=["too few columns", "one dimension"])
def test_rows_of_the_wrong_shape(rows):
    with pytest.raises(ValueError, match=r"shape \(rows, 3\)"):
        boosting.predict(fitted("trees")[0].model, rows)
