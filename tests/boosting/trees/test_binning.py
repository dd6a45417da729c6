"""Bins keep the order of values, and lose nothing of a column with few."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxgd.boosting.trees import binning

pytestmark = pytest.mark.usefixtures("float64")


def found(column, most=255, weights=None):
    weights = np.ones(len(column)) if weights is None else weights
    return binning.find(column[:, None], weights, most, {})


def binned(column, *settings):
    return found(column, *settings)(column[:, None]).bins[0].astype(int)


def mixed(rows=3000):
    random = np.random.default_rng(0)
    columns = random.normal(size=rows), random.poisson(2, rows), random.standard_cauchy(rows)
    X = np.column_stack(columns)
    X = np.where(random.random(X.shape) < 0.1, np.nan, X)
    X[:2, 0] = np.inf, -np.inf
    return X


@pytest.mark.parametrize(
    "values",
    [
        np.array([4.0]),
        np.arange(31.0),
        np.arange(32.0),
        np.arange(255.0),
        1 + np.arange(40) * 2.0**-52,
        (1 + np.arange(40) * 2.0**-23).astype(np.float32),
        np.array([-np.inf, -1.7e308, -1e-300, 0, 1e-300, 1.7e308, np.inf]),
    ],
    ids=["one", "31", "32", "255", "neighbours", "float32 neighbours", "extremes"],
)
def test_each_of_few_values_has_its_own_bin(values):
    counts = np.random.default_rng(0).choice([1, 2, 200], len(values))
    bins = binned(np.repeat(values, counts))
    assert_array_equal(np.unique(bins, return_counts=True)[1], counts)
    assert bins.min() > 0
    assert np.all(np.diff(bins) >= 0)


@pytest.mark.parametrize("most", [2, 16, 100, 255])
def test_bins_hold_about_as_many_rows(most):
    counts = np.bincount(binned(np.random.default_rng(0).lognormal(0, 3, 10_000), most))[1:]
    assert len(counts) == most
    assert np.ptp(counts) <= 1


def test_a_common_value_does_not_use_up_the_bins():
    column = np.append(np.zeros(9000), np.random.default_rng(0).normal(size=1000))
    assert len(np.unique(binned(column))) > 230


@pytest.mark.parametrize("kind", ["sorted", "periodic"])
def test_the_sample_of_a_long_column_misses_no_part_of_it(kind):
    rows = np.arange(2.0**19)
    counts = np.unique(binned(rows if kind == "sorted" else rows % 64), return_counts=True)[1]
    assert len(counts) == (255 if kind == "sorted" else 64)
    assert counts.max() < 1.1 * counts.min()


def test_edges_lie_halfway_between_the_rows_with_weight():
    bins = found(np.array([0, 1, 10, 11, np.nan]), 255, np.array([1, 0, 1, 0, 1]))
    cells = np.array([[np.nan], [-99], [1], [4.99], [5.01], [11], [99]])
    assert bins(cells).bins[0].tolist() == [0, 1, 1, 1, 2, 2, 2]


def test_an_empty_column_is_all_missing():
    assert binned(np.full(5, np.nan)).tolist() == [0] * 5


def test_a_bin_counts_the_edges_reached_in_numpy_and_in_jax():
    X = mixed()
    bins = binning.find(X, np.ones(len(X)), 255, {})
    reached = (X.T[:, :, None] >= bins.edges[:, None]).sum(axis=2)
    assert_array_equal(bins(X).bins, reached)
    assert_array_equal(jax.jit(lambda bins, X: bins(X).bins)(bins, X), reached)


def test_jax_finds_the_edges_that_numpy_does():
    X, weights = mixed(), 1.0 * (np.arange(3000) % 3 > 0)
    traced = jax.jit(lambda X, weights: binning.find(X, weights, 255, {}).edges)
    assert_array_equal(traced(jnp.asarray(X), weights), binning.find(X, weights, 255, {}).edges)


@pytest.mark.parametrize("count", [3, 70_000])
def test_levels_of_all_columns_differ_and_unknown_codes_are_missing(count):
    codes = np.array([np.nan, -1, count, 1e30, np.inf, 0, 1, count - 1])
    X = np.column_stack([codes, codes, codes])
    levels = binning.find(X, np.ones(8), 255, {0: count, 2: count})(X).levels
    assert_array_equal(levels[:, :5], levels[:, [0] * 5])
    assert len(np.unique(levels[:, 4:])) == 8
