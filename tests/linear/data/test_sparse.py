"""SciPy's sparse matrices, which are never filled in."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from jaxgd import LinearClassifier, LinearRegressor
from tests.linear import reference
from tests.linear.reference import ERROR, kkt_violation, parameters

pytestmark = reference.must_converge

X, Y = reference.regression()
X = X * (abs(X) > 0.7) * [1000, 1, 1]


@pytest.fixture(autouse=True)
def never_filled_in(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("a sparse matrix was made dense")

    for layout in "csr", "csc", "coo", "lil":
        for kind in "array", "matrix":
            monkeypatch.setattr(getattr(sparse, f"{layout}_{kind}"), "toarray", refuse)


@pytest.fixture(scope="module")
def words():
    """2,000 texts of 20 words from 100,000, a few of them common: 1.6 GB if it were dense."""
    random = np.random.default_rng(0)
    columns = np.hstack(
        [random.integers(10, size=(2000, 2)), random.integers(10**5, size=(2000, 18))]
    )
    places = np.repeat(np.arange(2000), 20), columns.ravel()
    X = sparse.csr_array((np.ones(40_000), places), shape=(2000, 10**5))
    return X, X[:, :10] @ np.linspace(-2, 2, 10) + random.normal(size=2000)


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_a_narrow_matrix_gives_the_dense_answer(solver):
    weights, matrix = reference.uneven_weights(), sparse.csr_array(X)
    model = LinearRegressor(solver=solver, alpha=0.1, random_state=0).fit(matrix, Y, weights)
    expected = reference.scores(reference.ridge(X, Y, 0.1, weights), X)
    assert_allclose(model.predict(matrix), expected, atol=3 * ERROR[solver])


@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
@pytest.mark.parametrize(
    "kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix]
)
def test_any_format_and_type(kind, dtype):
    dense = X.astype(dtype)
    model = LinearRegressor().fit(kind(dense), Y)
    expected = reference.scores(reference.ridge(dense.astype(float), Y), dense)
    assert_allclose(model.predict(kind(dense)), expected, atol=1e-6)


def test_repeated_and_unsorted_entries_add_up_and_are_left_as_they_were():
    values, columns = np.hstack([X[:, ::-1], X]).ravel() / 2, np.tile([2, 1, 0, 0, 1, 2], 500)
    matrix = sparse.csr_array((values, columns, 6 * np.arange(501)), shape=X.shape, copy=True)
    assert_allclose(parameters(LinearRegressor().fit(matrix, Y)), reference.ridge(X, Y), atol=1e-7)
    assert matrix.indices.tolist() == columns.tolist()


def test_a_matrix_of_no_entries_predicts_the_mean():
    model = LinearRegressor().fit(sparse.csr_array(X.shape), Y)
    assert_allclose(parameters(model), [0, 0, 0, Y.mean()])


def test_a_nan_is_located():
    spoilt = X.copy()
    spoilt[17, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*column 2, row 17"):
        LinearRegressor().fit(sparse.csc_array(spoilt), Y)


@pytest.mark.parametrize(("solver", "gap"), [("auto", 1e-8), ("sgd", 1e-3)])
def test_a_very_wide_ridge(words, solver, gap):
    (X, y), alpha = words, 1e-2
    model = LinearRegressor(solver=solver, alpha=alpha, random_state=0).fit(X, y)
    # The dual problem has an unknown for each row, and one for the intercept.
    gram = np.pad(2000 * alpha * np.eye(2000), (0, 1), constant_values=1)
    products, gram[-1, -1] = (X @ X.T).tocoo(), 0
    gram[products.coords] += products.data
    dual = np.linalg.solve(gram, np.append(y, 0))
    found, least = (
        reference.objective(x, reference.squared, X, y, alpha)
        for x in (parameters(model), np.append(X.T @ dual[:-1], dual[-1]))
    )
    assert found == pytest.approx(least, rel=gap)


def test_a_very_wide_logistic_lasso(words):
    X, y = words[0], words[1] > 0
    model = LinearClassifier(alpha=5e-4, l1_ratio=1).fit(X, y)
    slopes = expit(model.decision_function(X)) - y
    assert kkt_violation(parameters(model), X, slopes, 5e-4, 1) < 1e-6
    assert 10 <= np.count_nonzero(model.coef_) < 2000


def test_a_very_wide_matrix_takes_little_of_the_memory_of_the_host(words):
    model = LinearRegressor(alpha=1e-2).fit(*words)
    tracemalloc.start()
    try:
        model.fit(*words).predict(words[0])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**25


def test_partial_fit_on_a_very_wide_matrix(words):
    (X, y), model = words, LinearRegressor(alpha=1e-2, random_state=0)
    for rows in 3 * np.split(np.arange(1500), 3):
        model.partial_fit(X[rows], y[rows])
    truth = X[1500:, :10] @ np.linspace(-2, 2, 10)
    assert model.score(X[1500:], truth) > 0.8
