"""Text, times and huge integers: a tree can tell apart whatever differs in a column."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.boosting import reference

STEPS = np.arange(60)
Y = 10.0 * (STEPS >= 30)
TIMES = pd.Series(pd.date_range("2024-03-30 12:00", periods=60, freq="h", tz="UTC", unit="us"))
each_library = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


def exact(**settings):
    whole_step = {"n_estimators": 1, "learning_rate": 1, "l2_regularization": 0}
    return reference.regressor(**whole_step | {"min_samples_leaf": 1} | settings)


def table(cells, library=pd):
    return library.DataFrame({"x": cells})


def assert_learnt(X, y=Y, **settings):
    model = exact(**settings).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-9)
    return model


@each_library
@pytest.mark.parametrize(
    "words",
    [
        ["東京", "大阪", "القاهرة", "Москва", "🙂", "ελλάς"],
        ["a", "A", "á", "aa", "a a", "a\n"],
        ["None", "null", "NA", "nan", "inf", "-"],
        ["007", "07", "7", "70", "010", "10"],
        ["1.2.3", "1.2.4", "1.10.0", "2.0.0", "2.0.1", "10.0.0"],
        ["1", "2", "3", "4", "5", "6+"],
    ],
    ids=["scripts", "near misses", "words for nothing", "codes", "versions", "counts"],
)
def test_each_word_is_a_level(library, words):
    y = np.array([3.0, 0, 5, 1, 4, 2])[STEPS % 6]
    assert_learnt(table(words * 10, library), y)


def test_empty_cells_and_unknown_words_are_one_missing_level():
    cells = ["a", "b", None, "", "  ", np.nan, pd.NA, pd.NaT] * 5
    model = assert_learnt(table(pd.Series(cells, dtype=object)), np.array([1.0, 3, *[9] * 6] * 5))
    assert_allclose(model.predict(table(["new", "A"])), 9)
    assert_allclose(model.predict(table([np.nan])), 9)


@each_library
def test_a_column_that_is_all_empty_is_ignored(library):
    X = library.DataFrame({"x": STEPS, "empty": [None] * 60})
    assert assert_learnt(X).feature_importances_.tolist() == [1, 0]


@pytest.mark.parametrize("form", [pd.array, pl.Series, list], ids=["pandas", "polars", "objects"])
def test_booleans_with_empty_cells(form):
    cells = form([True, False, None] * 20)
    assert_learnt(table(cells, pl if form is pl.Series else pd), 1.0 * (STEPS % 3))


def test_thousands_of_levels():
    random = np.random.default_rng(0)
    effects, codes = random.normal(size=4000), random.integers(4000, size=60_000)
    words = np.array([f"shop {code}" for code in range(4000)])
    y = effects[codes] + 0.5 * random.normal(size=60_000)
    model = reference.regressor(learning_rate=0.3).fit(table(words[codes]), y)
    means = np.bincount(codes, y) / np.bincount(codes)
    assert np.var(model.predict(table(words)) - effects) < 1.2 * np.var(means - effects)


def test_names_that_never_recur_are_not_learnt_by_heart():
    y = np.random.default_rng(0).normal(size=1000)
    X = table([f"customer {row}" for row in range(1000)])
    assert_allclose(reference.regressor().fit(X, y).predict(X), y.mean())


def test_listed_categories_are_not_rounded():
    cells = 2**62 + STEPS % 6
    assert_learnt(table(cells), 1.0 * (cells % 2), categorical_features="x")


def test_categories_may_turn_from_integers_to_floats_but_not_to_text():
    model = assert_learnt(table(STEPS % 6), 1.0 * (STEPS % 2), categorical_features="x")
    assert_allclose(model.predict(table([3.0, 4.0])), [1, 0], atol=1e-9)
    with pytest.raises(ValueError, match="'x' of X holds text, but its categories were numbers"):
        model.predict(table(["3", "4"]))


@each_library
@pytest.mark.parametrize("pattern", ["{}.5", " {}.25 ", "{}e-3", "+{}.0"])
def test_numbers_left_as_text_keep_their_order(library, pattern):
    model = assert_learnt(table([pattern.format(step) for step in STEPS], library))
    unseen = table([pattern.format(999), pattern.format(0)], library)
    assert_allclose(model.predict(unseen), [10, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*(f"{step}.5" for step in range(59)), "?"], r"but also the text '\?'"),
        ([f"{step},5" for step in STEPS], "but also the text '0,5'"),
        ([f"1,{step:03}.50" for step in STEPS], "but also the text '1,000.50'"),
        ([str(step) for step in STEPS], "whole numbers as text"),
    ],
    ids=["a stray word", "decimal commas", "thousands", "whole"],
)
def test_text_that_may_be_numbers_or_categories_is_asked_about(cells, message):
    with pytest.raises(ValueError, match=f"'x' of X holds .*{message}.*categorical_features"):
        exact().fit(table(cells), Y)
    assert_learnt(table(cells), categorical_features="x")


def test_a_word_where_numbers_were_fitted():
    with pytest.raises(ValueError, match="'x' of X holds 'many' in row 1"):
        assert_learnt(table(STEPS)).predict(table(["3", "many"]))


@pytest.mark.parametrize(
    "X",
    [
        *(table(TIMES.dt.as_unit(unit)) for unit in ("s", "ns")),
        table(np.datetime64("2024-01-01") + STEPS.astype("m8[ns]")),
        table(TIMES - TIMES[40]),
        table(TIMES.dt.tz_convert("Europe/Berlin")),
        table([datetime.date(1500, 1, 1) + datetime.timedelta(int(step)) for step in STEPS]),
        table([datetime.time(9, step) for step in STEPS]),
        table([datetime.time(9, step) for step in STEPS], pl),
        table(np.datetime64("1969-12-01") + STEPS.astype("m8[D]"), pl),
        table(STEPS.astype("m8[ms]"), pl),
        (np.datetime64("2020-01") + STEPS.astype("m8[M]"))[:, None],
        [[moment.to_pydatetime()] for moment in TIMES],
    ],
    ids=[
        *("seconds", "nanoseconds", "a nanosecond apart", "durations", "a change of clocks"),
        *("dates", "times of day", "polars times of day", "polars dates", "polars durations"),
        *("months", "lists"),
    ],
)
def test_times_split_exactly(X):
    assert_learnt(X)


@pytest.mark.parametrize(
    "X",
    [
        *(table(TIMES.dt.as_unit(unit)) for unit in ("s", "ms", "ns")),
        table(TIMES.dt.tz_convert("Asia/Kathmandu")),
        table(TIMES.dt.tz_convert("America/Lima").astype(object)),
        table(pl.Series(TIMES.tolist()).dt.convert_time_zone("Asia/Tokyo"), pl),
        table(pl.Series(TIMES.tolist()).dt.cast_time_unit("ms"), pl),
    ],
    ids=["s", "ms", "ns", "zone", "objects in a zone", "polars zone", "polars ms"],
)
def test_the_same_moments_in_another_unit_or_zone(X):
    assert_allclose(assert_learnt(table(TIMES)).predict(X), Y, atol=1e-9)


def test_times_beyond_the_range_of_the_fitted_unit():
    model = assert_learnt(table(TIMES.dt.tz_localize(None).dt.as_unit("ns")))
    far = np.array(["1000-01-01", "9000-01-01"], "M8[s]")
    assert_allclose(model.predict(table(far)), [0, 10], atol=1e-9)


def test_a_missing_time_has_its_own_way():
    is_missing = STEPS % 7 == 0
    model = assert_learnt(table(TIMES.mask(is_missing)), np.where(is_missing, 4, Y))
    assert_allclose(model.predict(table([None])), 4)


def test_times_and_numbers_cannot_stand_for_each_other():
    with pytest.raises(ValueError, match=r"'x' of X held datetime64.*now holds int64"):
        assert_learnt(table(TIMES)).predict(table(STEPS))
    with pytest.raises(ValueError, match="'x' of X must hold real numbers"):
        assert_learnt(table(STEPS)).predict(table(TIMES))


@pytest.mark.parametrize(
    "form", [table, lambda cells: table(cells, pl), np.vstack], ids=["pandas", "polars", "NumPy"]
)
@pytest.mark.parametrize(
    ("first", "dtype"),
    [
        (2**53 - 20, np.int64),
        (2**63 - 60, np.int64),
        (-(2**63), np.int64),
        (2**63 - 30, np.uint64),
        (2**64 - 60, np.uint64),
    ],
)
def test_integers_that_float64_would_merge(form, first, dtype):
    assert_learnt(form(np.array([first + step for step in range(60)], dtype)))


@pytest.mark.parametrize(
    "form",
    [
        lambda cells: table(pd.array(cells, "Int64")),
        lambda cells: table(cells, pl),
        lambda cells: table(pd.Series(cells, dtype=object)),
        lambda cells: [[cell] for cell in cells],
    ],
    ids=["pandas", "polars", "objects", "lists"],
)
def test_huge_integers_beside_empty_cells(form):
    cells = [None if step % 7 == 0 else 2**62 + step for step in range(60)]
    assert_learnt(form(cells), np.where(STEPS % 7 == 0, 4, Y))


def test_huge_integers_beside_a_column_of_floats():
    assert_learnt(pd.DataFrame({"x": 2**62 + STEPS, "other": np.full(60, 0.5)}))


def test_huge_integers_may_come_back_in_another_type():
    model = assert_learnt(table(2**62 + STEPS))
    assert_allclose(model.predict(table((2**62 + STEPS).astype(np.uint64))), Y, atol=1e-9)
    for cells in np.array([-5, 7], np.int8), np.array([1e3, 1e18]):
        assert_allclose(model.predict(table(cells)), 0, atol=1e-9)
    assert_allclose(model.predict(table(np.array([2**64 - 1], np.uint64))), 10)


def test_many_distinct_times_are_binned_as_their_numbers_are():
    random = np.random.default_rng(0)
    seconds = np.unique(random.integers(10**9, size=2000))
    y = np.sin(seconds / 1e8)
    model = reference.regressor()
    found, expected = (
        model.fit(table(x), y).predict(table(x)) for x in (seconds.astype("M8[s]"), seconds)
    )
    assert_array_equal(found, expected)


def test_more_distinct_times_than_are_remembered_keep_their_order():
    times = np.datetime64("2024-01-01", "ns") + np.arange(60_000).astype("m8[ns]")
    model = reference.regressor().fit(table(times), np.arange(60_000.0))
    assert np.all(np.diff(model.encode(table(times))[:, 0]) >= 0)
    assert len(np.unique(model.encode(table(times)))) > 1000
    assert model.score(table(times), np.arange(60_000)) > 0.99
