"""What a boosted fit tells of itself, and how it is interrupted."""

import _thread
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from tests.boosting import reference

X, Y = reference.regression()
WEIGHTS = reference.uneven_weights()


@pytest.mark.parametrize("subsample", [1.0, 0.5])
def test_the_curve_is_the_weighted_loss_after_each_round(subsample):
    model = reference.regressor(n_estimators=300, subsample=subsample).fit(X, Y, WEIGHTS)
    errors = np.array(list(model.staged_predict(X))) - Y
    assert model.n_iter_ == model.n_estimators_ == 300
    assert model.validation_curve_ is None
    assert_allclose(model.loss_curve_, np.average(errors**2 / 2, 1, WEIGHTS))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_curve_of_a_classifier(classes):
    X, y = reference.classification(classes=classes)
    model = reference.classifier().fit(X, y)
    assert_allclose(model.loss_curve_, [log_loss(y, p) for p in model.staged_predict_proba(X)])
    assert_allclose(list(model.staged_decision_function(X))[-1], model.decision_function(X))


def test_importances_are_the_shares_of_the_variance_explained():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    y = 2 * np.sign(X[:, 2]) + np.sign(X[:, 0])
    model = reference.regressor(n_estimators=60).fit(X, y)
    assert_allclose(model.feature_importances_, [0.2, 0, 0.8], atol=0.02)
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_importances_leave_out_the_rounds_that_were_dropped():
    new, y = reference.regression(seed=1, noise=3)
    stopped = reference.regressor(n_estimators=300).fit(new, y, X_val=X, y_val=Y)
    assert stopped.n_estimators_ < stopped.n_iter_
    short = reference.regressor(n_estimators=stopped.n_estimators_).fit(new, y)
    assert_allclose(stopped.feature_importances_, short.feature_importances_, rtol=1e-6)


def test_nothing_is_reported_before_a_fit():
    with pytest.raises(NotFittedError):
        _ = reference.regressor().feature_importances_
    with pytest.raises(NotFittedError):
        reference.regressor().staged_predict(X)


def test_the_bar_counts_rounds_and_changes_nothing(capsys):
    quiet = reference.regressor(n_estimators=77).fit(X, Y)
    assert tuple(capsys.readouterr()) == ("", "")
    model = reference.regressor(n_estimators=77, progress=True).fit(X, Y)
    last = capsys.readouterr().err.split("\r")[-1]
    assert " 77/77" in last
    assert f"loss={quiet.loss_curve_[-1]:.3g}" in last
    assert_array_equal(model.predict(X), quiet.predict(X))


def test_the_bar_ends_at_an_early_stop(capsys):
    model = reference.regressor(n_estimators=999, progress=True).fit(X, Y, X_val=X, y_val=-Y)
    assert f" {model.n_iter_}/999" in capsys.readouterr().err.split("\r")[-1]


@pytest.mark.parametrize("is_warm", [False, True])
def test_ctrl_c_leaves_the_earlier_fit(is_warm):
    model = reference.regressor(warm_start=is_warm).fit(X, Y)
    before = model.predict(X)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, _thread.interrupt_main)
    model.set_params(n_estimators=10**6)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, -Y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert model.n_iter_ == len(model.loss_curve_) == 30
    assert_array_equal(model.predict(X), before)
    model.set_params(n_estimators=30, warm_start=False).fit(X, Y)
    assert_array_equal(model.predict(X), before)
