"""Both layouts of the histograms, on whatever device is at hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxgd.boosting.trees import histograms

pytestmark = pytest.mark.usefixtures("float64")
each_layout = pytest.mark.parametrize("layout", [histograms.by_column, histograms.in_fixed_point])


def inputs(columns, rows, bins, width, dtype=np.float32):
    random = np.random.default_rng(0)
    table = random.integers(bins, size=(columns, rows), dtype=np.uint8)
    terms = np.ones((rows, 4), dtype)
    terms[:, 0], terms[:, 1] = random.standard_t(2, rows), random.random(rows)
    return table, random.integers(width + 1, size=rows, dtype=np.uint8), terms


def summed(layout, table, nodes, terms, bins, width):
    """(columns, bins, width, 3)"""
    sums = jax.jit(layout, static_argnums=(3, 4))(table, nodes, terms, bins, width)
    return np.asarray(sums).transpose(2, 0, 3, 1)


def by_numpy(table, nodes, terms, bins, width):
    sums = np.zeros((len(table), bins, width + 1, 4))
    for column, cells in zip(sums, table, strict=True):
        np.add.at(column, (cells, nodes), terms.astype(float))
    return sums[:, :, :width, :3]


@each_layout
@pytest.mark.parametrize(
    ("columns", "rows", "bins", "width", "dtype"),
    [
        (1, 2048, 32, 1, np.float64),
        (3, 2048, 256, 5, np.float64),
        (17, 2048, 256, 33, np.float32),
        (35, 2048, 32, 129, np.float32),
        (2, 327_680, 256, 3, np.float32),
    ],
)
def test_the_sums_equal_numpy(layout, columns, rows, bins, width, dtype):
    given = *inputs(columns, rows, bins, width, dtype), bins, width
    found, expected = summed(layout, *given), by_numpy(*given)
    assert found.dtype == dtype
    assert_array_equal(found[..., 2], expected[..., 2])
    assert_allclose(found, expected, rtol=0, atol=1e-3 if dtype == np.float32 else 1e-9)


def test_fixed_point_sums_do_not_depend_on_the_order_of_the_rows():
    table, nodes, terms = inputs(3, 2048, 256, 5)
    order = np.random.default_rng(1).permutation(2048)
    shuffled = summed(
        histograms.in_fixed_point, table[:, order], nodes[order], terms[order], 256, 5
    )
    assert_array_equal(shuffled, summed(histograms.in_fixed_point, table, nodes, terms, 256, 5))


@each_layout
@pytest.mark.parametrize("value", [1, -1, 1 - 2.0**-20, 1 + 2.0**-11 - 2.0**-22, 1e30, -1e-20, 0])
def test_a_million_like_terms_in_one_bin_do_not_overflow(layout, value):
    rows = 2**20 - 2**16 * (value != 1)
    zeros, terms = np.zeros(rows, np.uint8), np.full((rows, 4), value, np.float64)
    found = summed(layout, zeros[None], zeros, terms, 32, 1)
    assert_allclose(found[0, 0, 0], rows * value, rtol=1e-6)
    assert not found[0, 1:].any()


def with_a_fixed_scale(table, nodes, terms, bins, width):
    return (terms * 2**10).astype(np.int32).sum(dtype=np.int32) / 2**10


@pytest.mark.parametrize(
    ("layout", "is_sound"), [(histograms.in_fixed_point, True), (with_a_fixed_scale, False)]
)
def test_fixed_point_cannot_overflow_at_a_hundred_million_rows(layout, is_sound):
    @jax.jit
    def total(value):
        zeros = jnp.zeros(rows, np.uint8)
        return layout(zeros[None], zeros, jnp.full((rows, 1), value), 2, 1).max()

    rows, value = 10**8, 10.49 / 8  # near the most that both the coarse and the fine part can be
    assert np.isclose(total(np.float32(value)), rows * value, rtol=1e-3) == is_sound


@each_layout
def test_an_outlier_does_not_round_off_the_other_bins(layout):
    table, nodes, terms = inputs(3, 2048, 256, 5)
    terms[0, 0], nodes[0] = 1e9, 0
    given = table, nodes, terms, 256, 5
    assert_allclose(summed(layout, *given), by_numpy(*given), rtol=1e-6, atol=1e-4)


@each_layout
@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_a_term_that_is_not_finite_is_not_hidden(layout, fault):
    table, nodes, terms = inputs(3, 2048, 256, 5)
    terms[9, 0], nodes[9] = fault, 0
    assert not np.isfinite(summed(layout, table, nodes, terms, 256, 5)[0, table[0, 9], nodes[9], 0])
