"""A whole fit in the layouts meant for a GPU equals one in those meant for a CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd.boosting.steps import Aim, Terms
from jaxgd.boosting.trees import binning, sampling
from tests.boosting import reference

X, Y = reference.regression()
X = reference.with_holes(np.column_stack([X[:, 0], np.floor(2 * X[:, 1]) + 4, X[:, 2]]))


def predictions():
    small = reference.regressor(categorical_features=[1], max_features=0.6, random_state=0).fit(
        X, Y, reference.uneven_weights()
    )
    rows, y = reference.regression(300_000)
    sampled = [reference.fit(rows, y, max_depth=depth).curve for depth in (1, 3)]
    stumps = reference.regressor(max_depth=1, n_estimators=70, categorical_features=[1]).fit(
        X, np.column_stack([Y, -(Y**2)])
    )
    many = np.tile(X, (30, 1))
    return np.column_stack([small.predict(many), stumps.predict(many)]), sampled


def test_the_layouts_of_a_gpu_on_any_device(as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(binning, "_GPU_BLOCK", 2**12)
    with as_on_a_gpu():
        found = predictions()
    expected = predictions()
    assert_allclose(found[0], expected[0], atol=1e-8)
    assert_allclose(found[1], expected[1], rtol=0.01)


def test_both_layouts_draw_the_same_sample(as_on_a_gpu):
    random = np.random.default_rng(0)
    table = random.integers(256, size=(3, 2**13), dtype=np.uint8)
    slopes = random.integers(-9, 9, 2**13).astype(np.float32)  # whose sums are exact

    def draw():
        def terms(rows):
            return Terms(*[rows(jnp.asarray(slopes))] * 2, *[rows(jnp.zeros(2**13))] * 2)

        return sampling.draw(jnp.asarray(table), Aim(terms, *[None] * 4, np.uint32(7), False), 256)

    with as_on_a_gpu():
        found = draw()
    np.testing.assert_equal(*jax.device_get((found, draw())))
    assert len(np.unique(found.rows // 256)) > 16


@pytest.mark.gpu
def test_a_gpu_agrees_with_a_cpu_and_with_itself():
    if jax.default_backend() != "gpu":
        pytest.skip("no GPU")
    found, again = predictions(), predictions()
    with jax.default_device(jax.devices("cpu")[0]):
        expected = predictions()
    np.testing.assert_equal(found, again)
    assert_allclose(found[0], expected[0], atol=1e-8)
    assert_allclose(found[1], expected[1], rtol=0.01)
