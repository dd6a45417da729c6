"""`partial_fit` with no rate given. Given one, see `methods/test_textbook.py`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd import LinearClassifier, LinearRegressor, losses
from tests.linear import reference
from tests.linear.reference import objective, parameters

X, Y = reference.regression(2000)


def stream(model, X, y, size, **options):
    for first in range(0, len(y), size):
        model.partial_fit(X[first : first + size], y[first : first + size], **options)
    return model


@pytest.mark.parametrize(("size", "rows"), [(1, 500), (100, 2000), (2000, 2000)])
def test_one_pass_comes_close_in_any_units(size, rows):
    table, y = X[:rows] * [1000, 1, 0.01] + [0, 2000, 0], Y[:rows] + 5e4
    model = stream(LinearRegressor(random_state=0), table, y, size)
    assert model.score(table, y) > 0.997
    assert len(model.loss_curve_) == model.n_iter_ == rows // size


def test_a_narrow_valley():
    table = np.column_stack([X[:, 0], X[:, 0] + 0.05 * X[:, 1], X[:, 2]])
    y = 10 * table[:, 0] - 10 * table[:, 1]
    assert stream(LinearRegressor(random_state=0), table, y, 100).score(table, y) > 0.97


def test_passes_approach_the_weighted_and_penalised_optimum():
    model, weights = LinearRegressor(alpha=0.5, random_state=0), reference.uneven_weights(2000)
    y = Y + weights
    for rows in 10 * np.split(np.arange(2000), 10):
        model.partial_fit(X[rows], y[rows], weights[rows])
    assert_allclose(parameters(model), reference.ridge(X, y, 0.5, weights), atol=0.02)


def test_a_chunk_of_little_weight_teaches_little():
    model = stream(LinearRegressor(random_state=0), X, Y, 100)
    before = parameters(model)
    model.partial_fit(X[:100], Y[:100] + 100, np.full(100, 1e-6))
    assert_allclose(parameters(model), before, atol=1e-3)


def test_counts():
    X, y = reference.counts(2000)
    model = stream(LinearRegressor("poisson", random_state=0), X, 1000 * y, 100)
    expected = reference.smooth_optimum(reference.poisson, X, y)
    assert_allclose(parameters(model) - [0, 0, 0, np.log(1000)], expected, atol=0.06)


def test_a_quantile():
    model = LinearRegressor(losses.quantile(0.9), random_state=0)
    stream(model, np.tile(X, (3, 1)), np.tile(100 * Y, 3), 100)
    assert np.mean(model.predict(X) > 100 * Y) == pytest.approx(0.9, abs=0.03)
    assert_allclose(model.coef_, 100 * reference.TRUTH, atol=2)


@pytest.mark.parametrize(("classes", "size"), [(2, 100), (3, 100), (2, 1)])
def test_classes(classes, size):
    X, y = reference.classification(classes, 2000 if size > 1 else 600)
    names = np.array(["a", "b", "c"][:classes])
    model = stream(LinearClassifier(random_state=0), X * [100, 1, 1], names[y], size, classes=names)
    best = reference.smooth_optimum(reference.log_loss, X, y, shape=(3,) * (classes - 2))
    found = objective(parameters(model), reference.log_loss, X * [100, 1, 1], y)
    assert found == pytest.approx(objective(best, reference.log_loss, X, y), rel=0.03)


def test_it_goes_on_from_a_fit_without_spoiling_it():
    model = LinearRegressor(random_state=0).fit(X[:1900], Y[:1900]).partial_fit(X[1900:], Y[1900:])
    assert_allclose(parameters(model), reference.ridge(X, Y), atol=0.01)


def test_it_goes_on_alike_after_pickling():
    model = stream(LinearRegressor(random_state=0), X[:200], Y[:200], 100)
    copy = pickle.loads(pickle.dumps(model))
    ours, theirs = (parameters(m.partial_fit(X[200:300], Y[200:300])) for m in (model, copy))
    assert ours.tolist() == theirs.tolist()


def test_a_bad_chunk_leaves_no_trace():
    troubled, plain = (stream(LinearRegressor(random_state=0), X, Y, 100) for _ in range(2))
    with pytest.raises(ValueError, match="NaN"):
        troubled.partial_fit(X * [1, np.nan, 1], Y)
    with pytest.raises(ValueError, match="features"):
        troubled.partial_fit(X[:, :2], Y)
    ours, theirs = (parameters(model.partial_fit(X, Y)) for model in (troubled, plain))
    assert ours.tolist() == theirs.tolist()


def test_the_classes_are_listed_once_and_for_all():
    X, y = reference.classification()
    with pytest.raises(ValueError, match="classes must be passed"):
        LinearClassifier().partial_fit(X, y)
    model = LinearClassifier().partial_fit(X, y, classes=[0, 1])
    with pytest.raises(ValueError, match="label 2"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="classes"):
        model.partial_fit(X, y, classes=[0, 1, 2])
    assert model.classes_.tolist() == [0, 1]


def test_a_chunk_cannot_show_what_is_balanced():
    with pytest.raises(ValueError, match="balanced"):
        LinearClassifier(class_weight="balanced").partial_fit(X, Y > 0, classes=[False, True])


def test_an_outlier_after_a_fit_does_not_throw_a_median():
    X, y = reference.regression()
    model = LinearRegressor("absolute_error", random_state=0).fit(X, y)
    model.partial_fit(X[:100], y[:100] + 1e6 * (np.arange(100) == 7))
    assert_allclose(model.coef_, reference.TRUTH, atol=0.03)


def test_a_first_chunk_without_a_count():
    X, y = reference.counts()
    model = LinearRegressor("poisson", random_state=0).partial_fit(X[:1], [0])
    for _ in range(10):
        model.partial_fit(X, y)
    assert_allclose(model.coef_, LinearRegressor("poisson").fit(X, y).coef_, atol=0.03)
