"""Data and keys as users hold them, and calls that make no sense."""

import jax
import numpy as np
import optax
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse


def on_disk(array, folder):
    np.save(folder / "rows.npy", array)
    return np.load(folder / "rows.npy", mmap_mode="r")


FORMS = {
    "lists": lambda X, y, _: (X.tolist(), y.tolist()),
    "a list of arrays": lambda X, y, _: [X, y],
    "pandas": lambda X, y, _: (pd.DataFrame(X), pd.Series(y, index=np.arange(50)[::-1])),
    "polars": lambda X, y, _: (pl.DataFrame(X), pl.Series(y)),
    "strided": lambda X, y, _: (np.asfortranarray(X), np.repeat(y, 2)[::2]),
    "read-only memmap": lambda X, y, folder: (on_disk(X, folder), y),
    "integers": lambda X, y, _: (X.astype(int), y),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_data(problem, form, tmp_path):
    result = problem.fit([0, 0, 0], FORMS[form](*problem.data, tmp_path))
    assert_allclose(result.x, problem.fit().x, rtol=1e-6)


def test_a_dict_keeps_its_order(problem):
    data = {"rows": problem.X, "labels": problem.y}
    result = problem.fit(data=data, loss=lambda w, batch: problem.loss(w, batch.values()))
    assert_array_equal(result.x, problem.fit().x)


def test_forms_of_key(problem):
    expected = problem.fit(key=7).x
    for key in [np.int64(7), jax.random.key(7), jax.random.PRNGKey(7), np.uint32([0, 7])]:
        assert_array_equal(problem.fit(key=key).x, expected)
    for key in [8, None, jax.random.key(8, impl="rbg")]:
        assert (problem.fit(key=key).x != expected).any()


X, Y = np.ones((4, 3)), np.ones(4)
REFUSED = [
    ({"data": (X, Y[:3])}, r"data\[0\] has 4, data\[1\] has 3"),
    ({"data": (X[:0], Y[:0])}, "no rows"),
    ({"data": []}, "no rows"),
    ({"data": (X, Y, 0.5)}, r"data\[2\] must be an array"),
    ({"data": "rows.csv"}, "must be an array"),
    ({"data": {"y": np.array(["a"])}}, r"data\['y'\] is not an array of numbers"),
    ({"data": (sparse.csr_array(X), Y)}, "sparse"),
    ({"batch_size": None}, "needs a batch_size"),
    ({"batch_size": 0}, "batch_size must be a whole number"),
    ({"batch_size": 2.5}, "batch_size must be a whole number"),
    ({"epochs": -1}, "epochs must be a whole number"),
    ({"epochs": np.nan}, "epochs must be a whole number"),
    ({"epochs": 10**9}, "exceed"),
    ({"optimizer": optax.adam}, "must be an optax transformation"),
    ({"key": 0.5}, "key must be"),
    ({"key": np.zeros((2, 2), np.uint32)}, "one key"),
    ({"average": 3}, "True or False"),
    ({"burn_in": 1}, "needs average=True"),
    ({"x0": [0, 0, np.nan]}, "not finite"),
    ({"loss": 1}, "must be a function"),
    ({"loss": lambda w, batch: batch[0] @ w}, "must be a scalar"),
    ({"loss": lambda w, batch: (w.sum(), batch[1]), "has_aux": True}, "Return means"),
]


@pytest.mark.parametrize(("options", "reason"), REFUSED)
def test_refusals(problem, options, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        problem.fit(**options)
