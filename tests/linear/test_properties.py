"""Properties that hold on any table of three columns."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from jaxgd import LinearClassifier, LinearRegressor, losses
from tests.linear import reference
from tests.linear.reference import GAP, objective, parameters

pytestmark = reference.must_converge

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)
alphas = st.integers(-6, 2).map(lambda exponent: 10.0**exponent)


def table(random, digits):
    """Correlated columns, whose sizes and means differ by so many digits; and a signal in them."""
    normal = random.normal(size=(random.integers(40, 400), 3))
    mixed = normal @ random.normal(size=(3, 3)) + 10 ** random.uniform(-1, digits, 3)
    return mixed * 10 ** random.uniform(-digits, digits, 3), normal @ random.normal(size=3)


@reference.each_solver
@quick
@given(randoms, alphas | st.just(0.0), st.integers(-30, 30))
def test_weighted_ridge_is_solved_in_any_units(solver, random, alpha, exponent):
    X, signal = table(random, 3)
    y = (signal + random.normal(size=len(X))) * 10.0**exponent
    weights = random.exponential(size=len(X))
    model = LinearRegressor(solver=solver, alpha=alpha, random_state=0).fit(X, y, weights)
    found, least = (
        objective(x, reference.squared, X, y, alpha, weights=weights)
        for x in (parameters(model), reference.ridge(X, y, alpha, weights))
    )
    assert found / least == pytest.approx(1, abs=GAP[solver])


@quick
@given(randoms, alphas, st.sampled_from([0.1, 0.5, 1.0]))
def test_a_logistic_elastic_net_meets_the_kkt_conditions(random, alpha, l1_ratio):
    X, signal = table(random, 1)
    y = signal > random.logistic(size=len(X))
    x = parameters(LinearClassifier(alpha=alpha, l1_ratio=l1_ratio).fit(X, y))
    slopes = expit(reference.scores(x, X)) - y
    assert reference.kkt_violation(x, X, slopes, alpha, l1_ratio) < 1e-7


@quick
@given(randoms, st.floats(0.02, 0.98), st.booleans())
def test_a_quantile_fit_solves_its_linear_program(random, level, has_ties):
    X, signal = table(random, 1)
    y = np.round(signal + random.standard_t(2, len(X)), 0 if has_ties else 9)
    model = LinearRegressor(losses.quantile(level)).fit(X, y)
    found = reference.pinball(model.predict(X), y, level).mean()
    assert found == pytest.approx(reference.least_pinball(X, y, level), rel=1e-6)


@quick
@given(randoms, alphas)
def test_whole_weights_are_repeated_rows_in_any_order(random, alpha):
    X, signal = table(random, 1)
    y, weights = signal > random.logistic(size=len(X)), random.integers(0, 4, len(X))
    rows = random.permutation(np.repeat(np.arange(len(X)), weights))
    weighted = LinearClassifier(alpha=alpha).fit(X, y, weights)
    repeated = LinearClassifier(alpha=alpha).fit(X[rows], y[rows])
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-6)
