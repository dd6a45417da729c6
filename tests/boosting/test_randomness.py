"""Samples of rows and of columns, and the seed that fixes them."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxgd import boosting
from tests.boosting import reference

X, Y = reference.regression()
NEW, NEW_Y = reference.regression(seed=1)
each_sample = pytest.mark.parametrize("share", ["subsample", "max_features"])


@each_sample
def test_the_same_seed_gives_the_same_model(share):
    first, again, other = (
        reference.regressor(**{share: 0.5}, n_estimators=100, random_state=seed).fit(X, Y)
        for seed in (7, 7, 8)
    )
    jax.tree.map(assert_array_equal, first.model_, again.model_)
    assert abs(first.predict(X) - other.predict(X)).max() > 0.01
    whole = reference.regressor(n_estimators=100).fit(X, Y)
    assert first.score(NEW, NEW_Y) > whole.score(NEW, NEW_Y) - 0.01


def test_without_samples_the_seed_does_not_matter():
    one, other = (reference.regressor(random_state=seed).fit(X, Y) for seed in (1, None))
    assert_array_equal(one.predict(NEW), other.predict(NEW))


@pytest.mark.usefixtures("float64")
def test_keys_of_jax_are_seeds():
    first, again, other = (
        reference.fit(X, Y, subsample=0.5, key=jax.random.key(seed)).curve for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert first[-1] != other[-1]


@pytest.mark.parametrize("share", [0.2, 0.7])
def test_each_round_draws_its_share_of_the_rows_anew(share):
    """With no split and tiny steps, a round's step is the mean target of the rows that it drew."""
    chosen = {"n_estimators": 600, "learning_rate": 1e-9, "l2_regularization": 0}
    model = reference.regressor(subsample=share, min_samples_leaf=500, **chosen).fit(X, Y).model_
    means = 1e9 * np.array(
        [boosting.scores(reference.member(model, i), X[:1])[0] for i in range(600)]
    )
    expected = Y.std() * np.sqrt((1 - share) / (500 * share))
    assert means.std() == pytest.approx(expected, rel=0.1)
    assert abs(means.mean()) < 0.15 * expected
    assert abs(np.corrcoef(means[1:], means[:-1])[0, 1]) < 0.15


@pytest.mark.parametrize("share", [1e-6, 1 / 3, 2 / 3])
def test_a_split_sees_the_best_column_in_its_share_of_the_rounds(share):
    chosen = {"n_estimators": 600, "learning_rate": 1e-6, "max_depth": 1}
    model = reference.regressor(max_features=share, **chosen).fit(X, X[:, 0]).model_
    used = np.array([boosting.importances(reference.member(model, i)) for i in range(600)])
    assert_allclose(used.sum(axis=1), 1)
    assert used[:, 0].mean() == pytest.approx(max(share, 1 / 3), abs=0.12)
