"""The shuffle is a permutation, and is as good as a uniform one."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from jaxgd.descent.stochastic.shuffle import shuffled

SEED = np.array([0, 1], np.uint32)


@functools.partial(jax.jit, static_argnums=(0, 1))
def orders(rows, epochs, seed=SEED):
    places = jax.lax.iota(np.int32, rows)
    return jax.vmap(lambda e: shuffled(places, rows, seed, e))(jax.lax.iota(np.int32, epochs))


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 3000), st.integers(0, 2**32 - 1))
def test_every_row_comes_once(rows, seed):
    for order in np.asarray(orders(rows, 3, np.array([5, seed], np.uint32))):
        np.testing.assert_array_equal(np.sort(order), np.arange(rows))


def test_the_most_rows_do_not_overflow():
    rows = 2**31 - 1
    order = np.asarray(shuffled(rows - 1 - np.arange(10**5), rows, SEED, np.int32(0)))
    assert len(set(order)) == 10**5
    assert stats.kstest(order / rows, "uniform").pvalue > 1e-3


@pytest.mark.parametrize(("rows", "count"), [(2, 2), (3, 6), (5, 120)])
def test_all_orders_of_few_rows_are_equally_likely(rows, count):
    _, counts = np.unique(orders(rows, 12_000), axis=0, return_counts=True)
    assert len(counts) == count
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("rows", [1025, 100_003])
def test_neighbours_and_epochs_are_unrelated(rows):
    order = np.asarray(orders(rows, 2 * 10**6 // rows))
    gaps = [order[:, 1:] - order[:, :-1], order[:, 256:] - order[:, :-256]]
    for gap in gaps:
        assert stats.chisquare(np.bincount(gap.ravel() % rows)[1:]).pvalue > 1e-3
    correlations = np.corrcoef([np.arange(rows), *order[:10]]) - np.eye(11)
    assert abs(correlations).max() < 4.5 / rows**0.5
