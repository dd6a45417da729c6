"""The boosted estimators among scikit-learn's tools."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxgd import BoostingClassifier, BoostingRegressor, boosting, losses
from tests.boosting import reference

X, Y = reference.regression()


@parametrize_with_checks([BoostingRegressor(), BoostingClassifier()])
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_a_grid_search_finds_the_rate_that_fits():
    search = GridSearchCV(reference.regressor(), {"learning_rate": [0.001, 0.2, 0.01]}).fit(X, Y)
    assert search.best_params_ == {"learning_rate": 0.2}


def test_a_pickled_estimator_predicts_and_refits_alike():
    table = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "up", "down"), "c": X[:, 2]})
    model = reference.regressor().fit(table, Y)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict(table), model.predict(table))
    assert_array_equal(clone(copy).fit(table, Y).predict(table), model.predict(table))
    with jax.enable_x64(True):
        found = jax.jit(boosting.predict)(copy.model_, copy.encode(table))
    assert_allclose(found, model.predict(table), atol=1e-12)


def test_a_model_holds_none_of_its_rows():
    few, many = (reference.regressor().fit(*reference.regression(rows)) for rows in (500, 2000))
    assert len(pickle.dumps(many)) == pytest.approx(len(pickle.dumps(few)), abs=100)


def test_a_fit_changes_neither_its_inputs_nor_the_settings_of_jax():
    given = reference.with_holes(X), Y, reference.uneven_weights(), X[:, 0]
    copies = [array.copy() for array in given]
    model = reference.regressor().fit(*copies)
    np.testing.assert_equal(copies, list(given))
    assert next(model.staged_predict(X)).dtype == model.predict(X).dtype == np.float64
    assert not jax.config.jax_enable_x64


def test_class_weights_are_weights_of_rows():
    labels, weights = np.where(Y > 3, "rare", "usual"), reference.uneven_weights()
    found = reference.classifier(class_weight={"rare": 4}).fit(X, labels, weights)
    expected = reference.classifier().fit(X, labels, weights * np.where(Y > 3, 4, 1))
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    balanced = reference.classifier(class_weight="balanced", n_estimators=0).fit(X, labels, weights)
    assert_allclose(balanced.predict_proba(X), 0.5)


def test_the_repr_shows_what_was_chosen():
    model = BoostingRegressor(losses.huber(2.0), max_depth=1)
    assert repr(model) == "BoostingRegressor(loss=huber(2.0), max_depth=1)"
