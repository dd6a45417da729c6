"""Boosting stops when the loss of validation rows no longer falls, and keeps its best round."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.boosting import reference

X, Y = reference.regression(noise=2)
NEW, NEW_Y = reference.regression(300, seed=1, noise=2)
GIVEN = {"X_val": NEW, "y_val": NEW_Y}


def regressor(**settings):
    return reference.regressor(**{"n_estimators": 300, "learning_rate": 0.3} | settings)


@pytest.mark.parametrize("patience", [1, 5, 40])
def test_the_best_round_on_given_rows_is_kept(patience):
    model = regressor(n_iter_no_change=patience).fit(X, Y, **GIVEN)
    stages = np.array(list(regressor().fit(X, Y).staged_predict(NEW)))
    curve = np.mean((stages - NEW_Y) ** 2, axis=1) / 2
    stop = next(end for end in range(1, 300) if end - 1 - curve[:end].argmin() >= patience)
    assert model.n_iter_ == stop
    assert model.n_estimators_ == stop - patience == len(list(model.staged_predict(NEW)))
    assert_allclose(model.validation_curve_, curve[:stop])
    assert_allclose(model.predict(NEW), stages[model.n_estimators_ - 1], atol=1e-10)


def test_validation_rows_have_weights_and_offsets_and_can_be_merely_watched():
    weights, offset = reference.uneven_weights(300), NEW[:, 1]
    model = regressor(early_stopping=False, n_estimators=80)
    model.fit(X, Y, **GIVEN, sample_weight_val=weights, offset_val=offset)
    assert model.n_estimators_ == model.n_iter_ == 80
    errors = np.array(list(model.staged_predict(NEW, offset))) - NEW_Y
    assert_allclose(model.validation_curve_, np.average(errors**2 / 2, 1, weights))
    assert_allclose(model.predict(X), regressor(n_estimators=80).fit(X, Y).predict(X), atol=1e-10)


def test_if_no_round_helps_the_constant_is_kept():
    model = regressor(n_iter_no_change=4).fit(X, Y, X_val=NEW, y_val=-NEW_Y)
    assert (model.n_estimators_, model.n_iter_) == (0, 4)
    assert_allclose(model.predict(NEW), Y.mean())


@pytest.mark.parametrize("share", [0.1, 0.4])
def test_held_out_rows_are_not_fitted(share):
    model = regressor(early_stopping=True, validation_fraction=share).fit(X, Y)
    assert 0 < model.n_estimators_ < model.n_iter_ < 100
    whole = np.mean((np.array(list(model.staged_predict(X))) - Y) ** 2, axis=1) / 2
    parts = (1 - share) * model.loss_curve_ + share * model.validation_curve_
    assert_allclose(parts[: model.n_estimators_], whole)
    assert model.validation_curve_[-1] > 1.3 * model.loss_curve_[-1]


def test_the_seed_fixes_the_rows_held_out():
    first, again, other = (
        regressor(early_stopping=True, random_state=seed).fit(X, Y).validation_curve_
        for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert first[0] != other[0]


def test_a_class_of_one_row_is_never_held_out():
    labels = 1 * (np.arange(500) == 17)
    for seed in range(6):
        model = reference.classifier(early_stopping=True, validation_fraction=0.5, n_estimators=0)
        model.set_params(random_state=seed).fit(X, labels)
        assert model.predict_proba(X[:1])[0, 1] == pytest.approx(1 / 250, rel=0.01)


@pytest.mark.parametrize(
    ("rows", "rounds", "stops"), [(60, None, 0), (2000, 50, 0), (2000, None, 1)]
)
def test_rows_are_held_out_unasked_only_to_choose_the_rounds(rows, rounds, stops):
    model = regressor(n_estimators=rounds).fit(*reference.regression(rows, noise=2))
    assert (model.validation_curve_ is not None) == stops


def test_a_validation_row_whose_loss_overflows_is_named():
    with pytest.raises(ValueError, match="round 1, at validation row 4,"):
        regressor().fit(X, Y, **GIVEN, offset_val=1e200 * (np.arange(300) == 4))


@pytest.mark.parametrize(
    ("settings", "given", "message"),
    [
        ({}, {"X_val": NEW}, "both X_val and y_val"),
        ({}, {"X_val": NEW[:, :2], "y_val": NEW_Y}, "2 features"),
        ({}, {"X_val": NEW, "y_val": np.nan * NEW_Y}, "y_val contains NaN"),
        ({"early_stopping": "yes"}, {}, "early_stopping must be"),
        ({"early_stopping": True, "validation_fraction": 1}, {}, "validation_fraction"),
    ],
)
def test_what_cannot_be_validated_on(settings, given, message):
    with pytest.raises(ValueError, match=message):
        regressor(**settings).fit(X, Y, **given)
