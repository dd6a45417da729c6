"""Each built-in loss is brought to the minimum that SciPy finds."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from jaxgd import LinearClassifier, LinearRegressor, losses
from tests.linear import reference
from tests.linear.reference import ERROR, GAP, each_solver, objective, parameters

pytestmark = reference.must_converge

X, COUNTS = reference.counts()
AMOUNTS = np.exp(0.3 * X @ reference.TRUTH) * np.random.default_rng(1).gamma(2, size=500)
HEAVY_TAILED = X @ reference.TRUTH + np.random.default_rng(2).standard_t(2, size=500)
GAP_AT_KINKS = {"auto": 1e-7, "batch": 1e-4, "sgd": 1e-3}


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize(
    ("solver", "loss", "formula", "y"),
    [
        *((solver, "huber", reference.huber, HEAVY_TAILED) for solver in reference.SOLVERS),
        *((solver, "poisson", reference.poisson, COUNTS) for solver in reference.SOLVERS),
        ("auto", "gamma", reference.gamma, AMOUNTS),
        ("auto", "tweedie", reference.tweedie, COUNTS * AMOUNTS),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_smooth_losses(solver, loss, formula, y, alpha):
    model = LinearRegressor(loss, solver, alpha=alpha, random_state=0).fit(X, y)
    best = reference.smooth_optimum(formula, X, y, alpha)
    found, least = (objective(x, formula, X, y, alpha) for x in (parameters(model), best))
    assert found == pytest.approx(least, rel=GAP[solver])
    inverse = np.asarray if loss == "huber" else np.exp
    assert_allclose(model.predict(X), inverse(reference.scores(parameters(model), X)))


@each_solver
@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_unit_of_counts_moves_only_the_intercept(solver, unit):
    model = LinearRegressor("poisson", solver, random_state=0).fit(X, unit * COUNTS)
    expected = reference.smooth_optimum(reference.poisson, X, COUNTS)
    expected[-1] += np.log(unit)
    assert_allclose(parameters(model), expected, atol=ERROR[solver])


@pytest.mark.parametrize("y", [HEAVY_TAILED, COUNTS], ids=["heavy tails", "ties"])
def test_absolute_error(y):
    model = LinearRegressor("absolute_error").fit(X, y)
    least = 2 * reference.least_pinball(X, y, 0.5)
    assert abs(model.predict(X) - y).mean() == pytest.approx(least, rel=GAP_AT_KINKS["auto"])


def test_absolute_error_ignores_how_far_an_outlier_lies():
    near, far = (
        LinearRegressor("absolute_error").fit(X, np.append(HEAVY_TAILED[:-1], outlier))
        for outlier in (1e2, 1e12)
    )
    assert_allclose(parameters(far), parameters(near), atol=1e-3)


@each_solver
@pytest.mark.parametrize("level", [0.1, 0.9])
def test_quantiles(solver, level):
    model = LinearRegressor(losses.quantile(level), solver, random_state=0).fit(X, HEAVY_TAILED)
    pinball = functools.partial(reference.pinball, level=level)
    least = reference.least_pinball(X, HEAVY_TAILED, level)
    found = objective(parameters(model), pinball, X, HEAVY_TAILED)
    assert found == pytest.approx(least, rel=GAP_AT_KINKS[solver])
    assert np.mean(model.predict(X) > HEAVY_TAILED) == pytest.approx(level, abs=0.015)


@each_solver
def test_hinge(solver):
    X, y = reference.classification()
    model = LinearClassifier("hinge", solver, random_state=0).fit(X, y)
    found = objective(parameters(model), reference.hinge, X, y)
    assert found == pytest.approx(reference.least_hinge(X, y), rel=GAP_AT_KINKS[solver])
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model, "predict_log_proba")


def test_hinge_sets_each_of_several_classes_against_the_rest():
    X, y = reference.classification(3)
    scores = LinearClassifier("hinge").fit(X, y).decision_function(X)
    for label in range(3):
        found = reference.hinge(scores[:, label], y == label).mean()
        assert found == pytest.approx(reference.least_hinge(X, y == label), rel=1e-7)


@each_solver
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_log_loss(solver, classes, alpha):
    X, y = reference.classification(classes)
    model = LinearClassifier(solver=solver, alpha=alpha, random_state=0).fit(X, y)
    shape = (classes,) if classes > 2 else ()
    scores = reference.scores(
        reference.smooth_optimum(reference.log_loss, X, y, alpha, shape=shape), X
    )
    chances = softmax(scores, axis=1) if shape else expit(np.column_stack([-scores, scores]))
    assert model.coef_.shape == (classes if shape else 1, 3)
    assert_allclose(model.predict_proba(X), chances, atol=ERROR[solver])
    assert np.mean(model.predict(X) == chances.argmax(axis=1)) > 0.99


def test_a_regressor_fits_shares_with_log_loss():
    shares = expit(X @ reference.TRUTH - 1)
    model = LinearRegressor("log_loss").fit(X, shares)
    assert_allclose(parameters(model), [2, -1, 0.5, -1], atol=1e-7)
    assert_allclose(model.predict(X), shares, atol=1e-7)
