"""Arrays that are on a device stay there, and give the model that NumPy's do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxgd
from jaxgd.runtime import cache

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 3)).astype(np.float32)
Y = (X[:, 0] - X[:, 1] ** 2 + RANDOM.normal(size=len(X))).astype(np.float32)
WEIGHTS = RANDOM.integers(3, size=len(X))
TREES = {"n_estimators": 5, "max_depth": 2}
MODELS = [
    (jaxgd.LinearRegressor(), Y),
    (jaxgd.LinearClassifier(class_weight={1: 2.0}), np.digitize(Y, [-2, 0])),
    (jaxgd.BoostingRegressor(**TREES), Y),
    (jaxgd.BoostingClassifier(**TREES), Y > 0),
]


@pytest.fixture
def fetched(monkeypatch):
    """The length of each array that NumPy, or anything else on the host, has asked for."""

    def watch(owner, name):
        def convert(array, *rest, **options):
            if isinstance(array, jax.Array):
                lengths.append(max(array.shape, default=0))
            return original(array, *rest, **options)

        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, convert)

    lengths = []
    watch(type(jnp.zeros(1)), "__array__")
    for name in "asarray", "array", "asanyarray":  # on a CPU these bypass `__array__`
        watch(np, name)
    return lengths


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_no_row_goes_to_the_host(model, y, fetched, as_on_a_gpu):
    def scores(X):
        return getattr(model, "decision_function", model.predict)(X)

    placed = jax.device_put((X, y, WEIGHTS))
    with as_on_a_gpu():
        model.fit(*placed)
        assert fetched
        assert len(X) > max(length for length in fetched if length != 2**14)  # a curve
        found = scores(placed[0])
    assert isinstance(found, np.ndarray)
    model.fit(X, y, WEIGHTS)
    assert_allclose(found, scores(X), atol=1e-3)


def test_a_bad_cell_on_a_device_is_named():
    model, spoilt = jaxgd.LinearRegressor(), jnp.asarray(X).at[7, 2].set(np.nan)
    with pytest.raises(ValueError, match="column 2, row 7"):
        model.fit(spoilt, Y)
    with pytest.raises(ValueError, match="y contains NaN or an empty cell in row 7"):
        model.fit(X, spoilt[:, 2])
    with pytest.raises(ValueError, match="continuous"):
        jaxgd.LinearClassifier().fit(X, jnp.asarray(Y))


@pytest.mark.parametrize("model", [jaxgd.LinearRegressor(), jaxgd.BoostingRegressor()])
def test_running_out_of_memory_says_what_to_change(model, monkeypatch):
    def take_a_petabyte(*_):
        jax.jit(lambda x: jnp.broadcast_to(x, (2**24, 2**24)))(1.0).block_until_ready()

    monkeypatch.setattr(cache.Jitted, "compile_beside", take_a_petabyte)
    with pytest.raises(MemoryError, match="devices='all'"):
        model.fit(X, Y)
