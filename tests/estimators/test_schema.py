"""Boosting reads a table in whatever form its user holds it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.boosting import reference

WHOLE, Y = reference.regression()
WHOLE = np.round(15 * WHOLE)
X = reference.with_holes(WHOLE)
NAMES = ["a", "b", "c"]
CODES = np.floor(WHOLE[:, 1] / 8) + 4
CODED = np.column_stack([X[:, 0], np.where(np.isnan(X[:, 1]), np.nan, CODES), X[:, 2]])
WORDS = [None if np.isnan(code) else "abcdefgh"[int(code)] for code in CODED[:, 1]]
MIXED = {"a": X[:, 0], "b": WORDS, "c": X[:, 2]}


def fitted(table, **settings):
    return reference.regressor(**settings).fit(table, Y).predict(table)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def with_cells(empty):
    return [[empty if np.isnan(cell) else cell for cell in row] for row in X.tolist()]


NUMBERS = {
    "read-only": read_only,
    "by columns": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X[::-1], 2, 0), 3, 1)[::-2, ::3],
    "big-endian": lambda X: X.astype(">f8"),
    "long double": lambda X: X.astype(np.longdouble),
    "objects": lambda X: X.astype(object),
    "masked": lambda X: np.ma.array(np.nan_to_num(X, nan=99), mask=np.isnan(X)),
    "masked integers": lambda X: np.ma.array(WHOLE.astype(int), mask=np.isnan(X)),
    "lists": np.ndarray.tolist,
    "lists with None": lambda X: with_cells(None),
    "lists with blanks": lambda X: with_cells(" "),
    "text": lambda X: np.where(np.isnan(X), "", X.astype(str)),
    "CSR": sparse.csr_matrix,
    "CSC": sparse.csc_array,
    "COO": sparse.coo_array,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES, index=np.arange(500)[::-1] // 2),
    "pandas with numbered columns": pd.DataFrame,
    "pandas Int64": lambda X: pd.DataFrame(X, columns=NAMES).astype("Int64"),
    "pandas of three types": lambda X: pd.DataFrame(X, columns=NAMES).astype(
        {"a": "Int8", "b": "Float64", "c": "float32"}
    ),
    "pandas with NA": lambda X: pd.DataFrame(with_cells(pd.NA), columns=NAMES),
    "pandas sparse": lambda X: pd.DataFrame(X, columns=NAMES).astype(pd.SparseDtype(float, 0)),
    "polars with NaN": lambda X: pl.DataFrame(X, NAMES),
    "polars with nulls": lambda X: pl.DataFrame(X, NAMES).fill_nan(None).cast(pl.Int64),
    "polars decimals": lambda X: pl.DataFrame(X, NAMES).fill_nan(None).cast(pl.Decimal(9, 2)),
}
CATEGORIES = {
    "pandas text": lambda: pd.DataFrame(MIXED),
    "pandas objects": lambda: pd.DataFrame(MIXED).astype(object),
    "pandas string": lambda: pd.DataFrame(MIXED).astype({"b": "string"}),
    "pandas category": lambda: pd.DataFrame(MIXED).astype(
        {"b": pd.CategoricalDtype(list("hgfedcbaz"))}
    ),
    "pandas category of numbers": lambda: pd.DataFrame(CODED, columns=NAMES).astype(
        {"b": "category"}
    ),
    "polars text": lambda: pl.DataFrame(MIXED),
    "polars categorical": lambda: pl.DataFrame(MIXED).cast({"b": pl.Categorical}),
    "polars enum": lambda: pl.DataFrame(MIXED).cast({"b": pl.Enum(list("hgfedcbaz"))}),
    "lists": lambda: [list(row) for row in zip(*MIXED.values(), strict=True)],
    "objects": lambda: np.array(list(MIXED.values()), object).T,
}


@pytest.mark.parametrize("form", NUMBERS)
def test_numbers_in_any_form(form):
    table, expected = NUMBERS[form](X), fitted(X)
    model = reference.regressor().fit(table, Y)
    assert_allclose(model.predict(table), expected, atol=1e-12)
    assert_array_equal(model.encode(table), X)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint8, np.uint64])
def test_whole_numbers_of_any_width(dtype):
    assert_array_equal(fitted((WHOLE + 30).astype(dtype)), fitted(WHOLE))


def test_a_file_on_disk(tmp_path):
    np.save(tmp_path / "X.npy", X)
    assert_array_equal(fitted(np.load(tmp_path / "X.npy", mmap_mode="r")), fitted(X))


@pytest.mark.parametrize("form", CATEGORIES)
def test_categories_in_any_form(form):
    table, expected = CATEGORIES[form](), fitted(CODED, categorical_features=[1])
    model = reference.regressor().fit(table, Y)
    assert_array_equal(model.predict(table), expected)
    for row in 0, WORDS.index(None):
        assert_array_equal(model.predict(table[row : row + 1]), expected[row : row + 1])


def test_tables_backed_by_arrow():
    expected = fitted(CODED, categorical_features=[1])
    assert_array_equal(fitted(pa.table(MIXED)), expected)
    assert_array_equal(
        fitted(pd.DataFrame(MIXED).convert_dtypes(dtype_backend="pyarrow")), expected
    )


def test_a_model_of_one_library_reads_the_tables_of_the_other():
    model = reference.regressor().fit(CATEGORIES["pandas category"](), Y)
    assert model.feature_names_in_.tolist() == NAMES
    expected = fitted(CODED, categorical_features=[1])
    assert_array_equal(model.predict(CATEGORIES["polars text"]()), expected)


@pytest.mark.parametrize("listed", ["b", ["b"], 1, np.array([1]), [False, True, False]], ids=str)
def test_ways_to_list_a_categorical_column(listed):
    found = fitted(pd.DataFrame(CODED, columns=NAMES), categorical_features=listed)
    assert_array_equal(found, fitted(CATEGORIES["pandas text"]()))
    assert abs(found - fitted(CODED)).max() > 0.01


@pytest.mark.parametrize("listed", [["d"], [3], [-1], [True], [0.5]], ids=str)
def test_a_listed_column_that_is_not_there(listed):
    with pytest.raises(ValueError, match="categorical_features names the column"):
        fitted(pd.DataFrame(CODED, columns=NAMES), categorical_features=listed)


@pytest.mark.parametrize("form", ["pandas text", "polars text"])
@pytest.mark.parametrize(
    ("columns", "message"),
    [(["a", "c", "b"], "is 'c', but was 'b'"), (["a", "b"], "missing:\n- c")],
)
def test_other_columns_than_those_fitted(form, columns, message):
    table = CATEGORIES[form]()
    with pytest.raises(ValueError, match=message):
        reference.regressor().fit(table, Y).predict(table[columns])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame(MIXED)[:0], "at least one row"),
        (pd.DataFrame(index=range(500)), "one column"),
        (WORDS, "2D array"),
        (X + 1j, "Complex"),
        (pd.DataFrame(X + 1j, columns=NAMES), "'a'.*real numbers"),
    ],
    ids=["no rows", "no columns", "one dimension", "complex", "complex column"],
)
def test_what_is_no_table(table, message):
    with pytest.raises(ValueError, match=message):
        reference.regressor().fit(table, Y)


def test_a_sparse_matrix_cannot_have_categories():
    with pytest.raises(TypeError, match="dense X"):
        fitted(sparse.csr_array(CODED), categorical_features=[1])
