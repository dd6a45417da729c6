"""The kinds of table that users bring, and their column names."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from jaxgd import LinearRegressor
from tests.linear import reference
from tests.linear.reference import parameters

pytestmark = reference.must_converge

X, Y = reference.regression()
X = np.column_stack([np.round(20 * abs(X[:, :2])), X[:, 2] > 0])  # fits any type
NAMES = ["größe", "年齢", "is new"]
COLUMNS = dict(zip(NAMES, X.T, strict=True))
each_library = pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"]
)


def typed(*dtypes):
    return pd.DataFrame(COLUMNS).astype(dict(zip(NAMES, dtypes, strict=True)))


TABLES = {
    "lists": X.tolist(),
    "tuples": tuple(map(tuple, X)),
    "int64": X.astype(np.int64),
    "uint8": X.astype(np.uint8),
    "float16": X.astype(np.float16),
    "objects": X.astype(object),
    "big-endian": X.astype(">f8"),
    "by column": np.asfortranarray(X),
    "strided": np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "read-only": np.broadcast_to(X, X.shape),
    "masked": np.ma.masked_invalid(X),
    "jax": jnp.asarray(X),
    "pandas": typed(float, int, bool).set_index(np.arange(500)[::-1]),
    "pandas, nullable": typed("Float64", "Int16", "boolean"),
    "pandas, numbered": pd.DataFrame(X),
    "polars": pl.DataFrame(COLUMNS).cast({NAMES[1]: pl.UInt8, NAMES[2]: pl.Boolean}),
    "polars, decimal": pl.DataFrame(COLUMNS).cast({NAMES[0]: pl.Decimal(9, 2)}),
}


@pytest.mark.parametrize("kind", TABLES)
def test_each_kind_gives_the_same_model(kind):
    predictions = LinearRegressor().fit(TABLES[kind], Y).predict(TABLES[kind])
    assert type(predictions) is np.ndarray
    error = 1e-5 if kind in ("float16", "jax") else 1e-10
    assert_allclose(predictions, reference.scores(reference.ridge(X, Y), X), atol=error)


def test_booleans():
    model = LinearRegressor().fit(X > [10, 10, 0], Y > 0)
    expected = reference.ridge(1.0 * (X > [10, 10, 0]), 1.0 * (Y > 0))
    assert_allclose(parameters(model), expected, atol=1e-10)


@pytest.mark.parametrize(
    "kind",
    [list, pd.Series, lambda a: pd.Series(a, dtype="Int64"), pl.Series, np.uint8, jnp.asarray],
    ids=["list", "pandas", "nullable", "polars", "uint8", "jax"],
)
def test_each_kind_of_target_and_weight(kind):
    y, weights = np.round(abs(10 * Y)), reference.uneven_weights()
    model = LinearRegressor().fit(X, kind(y), kind(weights))
    assert_allclose(parameters(model), reference.ridge(X, y, 0, weights), atol=1e-10)


def test_large_integers_keep_their_last_digit():
    table = X.astype(np.int64) + 1_900_000_000_000
    assert_allclose(LinearRegressor().fit(table, Y).coef_, reference.ridge(X, Y)[:-1], rtol=1e-6)


def test_float32_features_give_a_float32_model_that_does_not_round_off_the_target():
    model = LinearRegressor().fit(np.float32(X), np.float32(Y))
    assert model.coef_.dtype == model.predict(np.float32(X)).dtype == np.float32
    model.fit(np.float32(X), Y + 1e9)
    assert_allclose(model.coef_, reference.ridge(X, Y)[:-1], atol=1e-5)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_fewer_rows_than_parameters_are_fitted_exactly(rows):
    assert_allclose(LinearRegressor().fit(X[:rows], Y[:rows]).predict(X[:rows]), Y[:rows])


@each_library
def test_column_names_are_checked_at_predict(frame):
    model = LinearRegressor().fit(frame(COLUMNS), Y)
    assert model.feature_names_in_.tolist() == NAMES
    with pytest.raises(ValueError, match=r"'年齢'.*'größe'"):
        model.predict(frame(COLUMNS)[[NAMES[1], NAMES[0], NAMES[2]]])
    with pytest.raises(ValueError, match="is new"):
        model.predict(frame(COLUMNS)[NAMES[:2]])
    with pytest.raises(ValueError, match="extra"):
        model.predict(frame(COLUMNS | {"extra": Y}))
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


def test_one_library_predicts_for_the_other():
    model = LinearRegressor().fit(TABLES["pandas"], Y)
    assert_allclose(model.predict(TABLES["polars"]), model.predict(TABLES["pandas"]))


def with_cell(cell):
    return [cell if row == 7 else int(value) for row, value in enumerate(X[:, 1])]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(COLUMNS | {"年齢": with_cell(np.nan)}),
        pd.DataFrame(COLUMNS | {"年齢": pd.array(with_cell(None), "Int64")}),
        pd.DataFrame(COLUMNS | {"年齢": pd.Series(with_cell(pd.NA), dtype=object)}),
        pd.DataFrame(COLUMNS | {"年齢": with_cell("")}),
        pl.DataFrame(COLUMNS | {"年齢": with_cell(None)}),
    ],
    ids=["NaN", "nullable", "NA among objects", "blank", "polars"],
)
def test_an_empty_cell_is_located_by_name(table):
    model = LinearRegressor().fit(TABLES["pandas"], Y)
    for call in model.predict, lambda table: model.fit(table, Y):
        with pytest.raises(ValueError, match="empty cell in column '年齢', row 7"):
            call(table)


def test_an_empty_cell_in_a_list_or_under_a_mask():
    with pytest.raises(ValueError, match="empty cell in column 1, row 7"):
        LinearRegressor().fit([[0, cell, 1] for cell in with_cell(None)], Y)
    with pytest.raises(ValueError, match=r"mask|empty cell"):
        LinearRegressor().fit(np.ma.masked_greater(X, 50), Y)


@each_library
def test_text_and_dates_are_named(frame):
    with pytest.raises(ValueError, match=r"'city'.*'Київ'.*OneHotEncoder"):
        LinearRegressor().fit(frame(COLUMNS | {"city": ["Київ"] * 500}), Y)
    with pytest.raises(ValueError, match=r"'day'.*dates"):
        LinearRegressor().fit(frame(COLUMNS | {"day": np.arange(500).astype("M8[ms]")}), Y)
