"""A classifier's labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from jaxgd import LinearClassifier
from tests.linear import reference

pytestmark = reference.must_converge

X, Y = reference.classification()
WORDS = ["ναι", "نعم"]


def named(names, y=Y):
    return [names[label] for label in y]


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ([False, True], np.array),
        ([-1, 1], list),
        ([3.0, 7.0], np.array),
        ([2**60, 2**60 + 1], np.array),
        (["", "nan"], list),
        (["是", "🙂"], np.array),
        (WORDS, lambda cells: np.array(cells, object)),
        (WORDS, pd.Series),
        (WORDS, lambda cells: pd.Series(pd.Categorical(cells, [WORDS[1], "unused", WORDS[0]]))),
        ([4, 9], lambda cells: pd.Series(cells, dtype="Int64")),
        ([False, True], lambda cells: pd.Series(cells, dtype="boolean")),
        (WORDS, pl.Series),
        (WORDS, lambda cells: pl.Series(cells, dtype=pl.Categorical)),
    ],
)
def test_labels_come_back_as_they_were_given(names, kind):
    plain, labels = LinearClassifier().fit(X, Y), kind(named(names))
    model = LinearClassifier().fit(X, labels)
    assert model.classes_.tolist() == names
    assert model.predict(X).tolist() == named(names, plain.predict(X))
    assert_allclose(model.predict_proba(X), plain.predict_proba(X))
    assert model.score(X, labels) == np.mean(plain.predict(X) == Y)


def test_probabilities_follow_the_sorted_classes():
    X, y = reference.classification(3)
    plain, model = (LinearClassifier().fit(X, labels) for labels in (y, named("cab", y)))
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert_allclose(model.predict_proba(X), plain.predict_proba(X)[:, [1, 2, 0]], atol=1e-8)


def test_a_class_of_one_row_among_many_is_found():
    X, y = reference.classification(rows=5000)
    y[1] = 2
    assert LinearClassifier(alpha=0.1).fit(X, y).classes_.tolist() == [0, 1, 2]


def test_far_rows_have_finite_log_probabilities():
    model = LinearClassifier().fit(X, Y)
    logs = model.predict_log_proba(1e8 * X)
    assert_allclose(logs[:, 1] - logs[:, 0], model.decision_function(1e8 * X))


@pytest.mark.parametrize(
    "labels",
    [
        [*named(WORDS)[1:], None],
        [*named(WORDS)[1:], np.nan],
        np.append(Y[1:], np.nan),
        pd.Series([*named(WORDS)[1:], None], dtype="string"),
        pd.Series([*Y[1:], None], dtype="Int64"),
        pl.Series([*named(WORDS)[1:], None]),
    ],
    ids=["None", "NaN among text", "NaN", "pandas text", "pandas integers", "polars"],
)
def test_an_empty_label_is_located(labels):
    with pytest.raises(ValueError, match="empty cell in row 499"):
        LinearClassifier().fit(X, labels)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["spam"] * 500, r"one class.*spam"),
        (X[:, 0], "continuous"),
        (np.array(named([1, "a"]), object), "mixes"),
        (np.eye(2)[Y], "1d array"),
    ],
    ids=["one class", "a quantity", "mixed", "one-hot"],
)
def test_what_are_not_classes(labels, cause):
    model = LinearClassifier().fit(X, named(WORDS))
    before = model.predict(X)
    with pytest.raises(ValueError, match=cause):
        model.fit(X, labels)
    assert model.predict(X).tolist() == before.tolist()


@pytest.mark.parametrize("kind", [lambda y: y.astype(object), lambda y: pd.cut(pd.Series(y), 2)])
def test_labels_held_as_objects_are_scored(kind):
    X, y = reference.classification()
    expected = LinearClassifier().fit(X, y).score(X, y)
    assert LinearClassifier().fit(X, kind(y)).score(X, kind(y)) == expected
