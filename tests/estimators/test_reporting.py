"""What a fit tells of itself: its curve, its progress bar, and its warnings."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from jaxgd import LinearClassifier, LinearRegressor
from tests.linear import reference
from tests.linear.reference import objective, parameters

pytestmark = [reference.must_converge, reference.each_solver]

X, Y = reference.classification()


def logistic(solver, **options):
    return LinearClassifier(solver=solver, alpha=0.01, random_state=0, **options)


def test_the_curve_falls_to_the_objective_of_the_model(solver):
    model = logistic(solver).fit(X, Y)
    assert len(model.loss_curve_) == model.n_iter_ > 1
    assert np.all(np.diff(model.loss_curve_) < 1e-14)
    found = objective(parameters(model), reference.log_loss, X, Y, 0.01)
    assert model.loss_curve_[-1] == pytest.approx(found, rel=1e-12)


def test_the_curve_counts_the_l1_term(solver):
    model = LinearRegressor(solver=solver, alpha=0.05, l1_ratio=0.5, random_state=0).fit(X, Y)
    found = objective(parameters(model), reference.squared, X, Y, 0.05, 0.5)
    assert model.loss_curve_[-1] == pytest.approx(found, rel=1e-12)


def test_running_out_of_steps_warns_and_keeps_the_last(solver):
    with pytest.warns(ConvergenceWarning, match="max_iter") as seen:
        model = logistic(solver, max_iter=1).fit(X, Y)
    assert [warning.filename for warning in seen] == [__file__]
    assert model.n_iter_ == 1
    found = objective(parameters(model), reference.log_loss, X, Y, 0.01)
    assert found == pytest.approx(logistic(solver).fit(X, Y).loss_curve_[0])


def test_tol_trades_steps_for_the_gap_that_it_names(solver):
    rough, fine = (logistic(solver, tol=tol).fit(X, Y) for tol in (1e-2, 1e-10))
    best = reference.smooth_optimum(reference.log_loss, X, Y, 0.01)
    least = objective(best, reference.log_loss, X, Y, 0.01)
    assert rough.n_iter_ < fine.n_iter_
    for model in rough, fine:
        found = objective(parameters(model), reference.log_loss, X, Y, 0.01)
        assert found == pytest.approx(least, rel=2 * model.tol)


def test_no_tol_uses_all_the_steps_and_does_not_warn(solver):
    model = logistic(solver, tol=0, max_iter=3).fit(X, Y)
    assert model.n_iter_ == len(model.loss_curve_) == 3


def test_the_bar_counts_steps_and_changes_nothing(solver, capsys):
    quiet = logistic(solver).fit(X, Y)
    assert tuple(capsys.readouterr()) == ("", "")
    model = logistic(solver, progress=True, max_iter=77).fit(X, Y)
    assert f" {model.n_iter_}/77" in capsys.readouterr().err
    assert model.coef_.tolist() == quiet.coef_.tolist()
