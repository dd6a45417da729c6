"""Bad input gets an error that names its cause, and leaves an earlier fit intact."""

import pickle

import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from jaxgd import LinearClassifier, LinearRegressor, losses
from tests.linear import reference

X, Y = reference.regression()
ONES = np.ones(500)


def spoilt(array, value):
    array = np.array(array, float)
    array[(7, 1)[: array.ndim]] = value
    return array


@pytest.fixture
def model():
    """Fitted on other columns than the test gives it, so that it has more to lose."""
    table = pd.DataFrame(X, columns=list("abc"))
    model = LinearRegressor().fit(table, -Y)

    def learnt():
        return pickle.dumps({name: value for name, value in vars(model).items() if name[-1] == "_"})

    before, predictions = learnt(), model.predict(table)
    yield model
    assert learnt() == before
    assert model.predict(table).tolist() == predictions.tolist()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"X": spoilt(X, np.nan)}, "X contains NaN.*column 1, row 7"),
        ({"X": spoilt(X, -np.inf)}, "X contains infinity.*column 1, row 7"),
        ({"X": X[:, 0]}, "2D"),
        ({"X": X[:0], "y": Y[:0]}, "0 sample"),
        ({"X": X[:, :0]}, "0 feature"),
        ({"X": X + 1j}, "Complex"),
        ({"y": spoilt(Y, np.nan)}, "y contains NaN.*row 7"),
        ({"y": pd.DataFrame(spoilt(X, np.inf), columns=list("uvw"))}, "infinity.*'v', row 7"),
        ({"y": pd.Series([None, *Y[1:]], dtype="Float64")}, "y contains NaN.*row 0"),
        ({"y": ["high"] * 500}, r"\by\b.*number"),
        ({"y": Y[:-1]}, "500 rows.*y.*499"),
        ({"y": X[:, :0]}, r"\by\b"),
        ({"y": None}, "y is None"),
        ({"sample_weight": spoilt(ONES, -1)}, "sample_weight.*negative.*row 7"),
        ({"sample_weight": spoilt(ONES, np.nan)}, "sample_weight contains NaN.*row 7"),
        ({"sample_weight": 0 * ONES}, "sample_weight is zero"),
        ({"sample_weight": ONES[:-1]}, "500 rows.*sample_weight.*499"),
        ({"offset": spoilt(ONES, -np.inf)}, "offset contains infinity.*row 7"),
        ({"offset": ONES[:-1]}, "500 rows.*offset.*499"),
        ({"offset": X}, "offset.*shape"),
        ({"X_val": X}, "X_val and y_val"),
        ({"X_val": spoilt(X, np.nan), "y_val": Y}, "X_val contains NaN.*column 1, row 7"),
        ({"X_val": X, "y_val": spoilt(Y, np.nan)}, "y_val contains NaN.*row 7"),
        ({"X_val": X[:, :2], "y_val": Y}, "2 features"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data(model, changes, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(**{"X": X, "y": Y} | changes)


@pytest.mark.parametrize(
    ("loss", "target", "demand"),
    [
        ("poisson", -1, "at least 0"),
        ("tweedie", -1, "at least 0"),
        ("gamma", 0, "above 0"),
        (losses.tweedie(3), 0, "above 0"),
        ("log_loss", 2, "from 0 to 1"),
    ],
)
def test_a_target_outside_the_domain(model, loss, target, demand):
    with pytest.raises(ValueError, match=f"y must be {demand}.*row 7"):
        model.set_params(loss=loss).fit(X, spoilt(ONES, target))


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "mse"},
        {"loss": "hinge"},
        {"solver": "lbfgs"},
        {"alpha": -1},
        {"alpha": np.nan},
        {"alpha": "large"},
        {"alpha": [0.1, 1]},
        {"l1_ratio": 1.5},
        {"learning_rate": 0},
        {"learning_rate": (5, 0)},
        {"learning_rate": "invscaling"},
        {"learning_rate": 0.1, "optimizer": optax.adam(0.1)},
        {"optimizer": "adam"},
        {"optimizer": optax.adam},
        {"batch_size": 0},
        {"batch_size": 2.5},
        {"max_iter": -1},
        {"max_iter": 2.5},
        {"tol": -1},
        {"validation_fraction": 1, "early_stopping": True},
        {"n_iter_no_change": 0, "early_stopping": True},
        {"devices": 99},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_bad_setting_is_named(model, settings):
    with pytest.raises((ValueError, TypeError), match=next(iter(settings))):
        model.set_params(**settings).fit(X, Y)


def test_a_first_fit_that_fails_leaves_nothing_fitted():
    model = LinearClassifier()
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X, Y > 0, -ONES)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert vars(model) == vars(LinearClassifier())


def test_bad_input_to_predict():
    model = LinearRegressor().fit(X * [1, 0, 1], Y)
    with pytest.raises(ValueError, match="infinity in column 1, row 7"):
        model.predict(spoilt(X, np.inf))
    with pytest.raises(ValueError, match=r"2 features.*3 features"):
        model.predict(X[:, :2])
    with pytest.raises(ValueError, match=r"500 rows.*offset"):
        model.predict(X, offset=ONES[:-1])
