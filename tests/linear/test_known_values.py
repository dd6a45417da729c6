"""Certified values, and scikit-learn's optimum on real data."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor
from sklearn.model_selection import train_test_split

from jaxgd import LinearClassifier, LinearRegressor
from tests.linear import reference
from tests.linear.reference import ERROR, GAP, each_solver, objective, parameters

pytestmark = reference.must_converge

NIST = ["Norris", "NoInt1", "NoInt2", "Pontius", "Longley", "Filip"]
NIST += [f"Wampler{number}" for number in range(1, 6)]


@each_solver
def test_a_line(solver):
    random = np.random.RandomState(666)
    x = 2 * random.random(100)
    y = 3 * x + 4 + random.normal(size=100)
    model = LinearRegressor(solver=solver, random_state=0).fit(x[:, None], y)
    assert_allclose(parameters(model), [3.00517447, 4.02369667], rtol=ERROR[solver] / 2)


@each_solver
def test_boston_from_raw_features(data_folder, solver):
    table = pd.read_csv(data_folder / "tabular" / "boston.csv").query("MEDV < 50")
    prices = table.pop("MEDV")
    train, test, y_train, y_test = train_test_split(table, prices, test_size=0.3, random_state=666)
    model = LinearRegressor(solver=solver, alpha=0, random_state=0).fit(train, y_train)
    allowed = 0.005 if solver == "sgd" else 5e-6
    assert model.score(test, y_test) == pytest.approx(0.79848, abs=allowed)


@pytest.mark.parametrize("name", NIST)
def test_nist_is_within_a_digit_of_lstsq(data_folder, name):
    lines = (data_folder / "nist" / "linear" / f"{name}.dat").read_text().splitlines()
    listed = dict(re.findall(r"^\s*B(\d+)\s+(\S+)", "\n".join(lines[:60]), re.MULTILINE))
    has_intercept, rows = "0" in listed, np.loadtxt(lines[60:])
    certified = np.roll(np.array(list(listed.values()), float), -has_intercept)
    y, X = rows[:, 0], rows[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(certified) + 1 - has_intercept)

    def digits(x):
        return -np.log10(max(abs(x[: len(certified)] / certified - 1).max(), 1e-15))

    centre, mean = has_intercept * X.mean(axis=0), has_intercept * y.mean()
    coef = np.linalg.lstsq((X - centre) / X.std(axis=0), y - mean)[0] / X.std(axis=0)
    model = LinearRegressor(fit_intercept=has_intercept).fit(X, y)
    assert digits(parameters(model)) >= digits(np.append(coef, mean - centre @ coef)) - 1


def read(folder, name, target):
    table = pd.read_csv(folder / "tabular" / f"{name}.csv.gz")
    return table, table.pop(target)


@pytest.mark.parametrize(
    ("name", "target", "solver"),
    [*(("spambase", "spam", solver) for solver in reference.SOLVERS), ("adult", "income", "auto")],
)
def test_logistic_regression(data_folder, name, target, solver):
    table, labels = read(data_folder, name, target)
    table, alpha = pd.get_dummies(table), 1e-3
    X, y = table.to_numpy(float), np.unique(labels, return_inverse=True)[1]
    peer = LogisticRegression(alpha=alpha * len(y), solver="newton-cholesky", tol=1e-10).fit(X, y)
    model = LinearClassifier(solver=solver, alpha=alpha, random_state=0).fit(table, labels)
    found, least = (
        objective(parameters(m), reference.log_loss, X, y, alpha) for m in (model, peer)
    )
    assert found == pytest.approx(least, rel=GAP[solver])


def test_the_elastic_net_on_spambase(data_folder):
    X, y = (part.to_numpy(float) for part in read(data_folder, "spambase", "spam"))
    peer = ElasticNet(0.01, l1_ratio=0.5, tol=1e-12).fit(X, y)
    model = LinearRegressor(alpha=0.01, l1_ratio=0.5).fit(X, y)
    assert_allclose(parameters(model), parameters(peer), atol=1e-7)
    assert (model.coef_ == 0).tolist() == (peer.coef_ == 0).tolist()


def test_poisson_claims_with_an_exposure(data_folder):
    table, claims = read(data_folder, "insurance_car_claims", "numclaims")
    exposure = table.pop("exposure")
    X = pd.get_dummies(table.drop(columns=["clm", "claimcst0", "X_OBSTAT_"]), dtype=float)
    # scikit-learn has no offsets. It fits the rate, with weights whose sum rescales the penalty.
    peer = PoissonRegressor(alpha=1e-4 / exposure.mean(), solver="newton-cholesky", tol=1e-12)
    peer.fit(X, claims / exposure, exposure)
    model = LinearRegressor("poisson", alpha=1e-4).fit(X, claims, offset=np.log(exposure))
    assert_allclose(parameters(model), parameters(peer), atol=1e-4)
    assert_allclose(model.predict(X, np.log(exposure)), peer.predict(X) * exposure, rtol=1e-4)
