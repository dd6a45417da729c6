"""Four devices give the model that one does, and never exchange rows."""

import contextlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.sparse
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose
from sklearn.base import clone

import jaxgd
from jaxgd.runtime import cache

Linear, Boosted = jaxgd.LinearRegressor, jaxgd.BoostingRegressor


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5)) * [1, 10, 0.1, 1, 1] + [0, 5, 0, 100, 0]
    y = X[:, 0] + np.sin(2 * X[:, 4]) + random.normal(size=rows)
    order = np.argsort(y)  # so that no device's rows are like another's
    return X[order], y[order]


X, Y = table(1003)
WEIGHTS = np.random.default_rng(1).uniform(size=len(Y)) * (np.arange(len(Y)) > 300)
CLASSES = np.digitize(Y + np.sin(1e3 * Y), [-1, 1])
WIDE = scipy.sparse.random_array((len(Y), 3000), density=0.003, format="csr", rng=0)
FRAME = pd.DataFrame(
    {"x": np.where(X[:, 1] > 15, np.nan, X[:, 0]), "kind": np.array(list("abc"))[CLASSES]}
)

CASES = {
    "least squares": (Linear(), X, np.column_stack([Y, -(Y**2)]), WEIGHTS),
    "lasso, kinked": (Linear("huber", alpha=0.05, l1_ratio=1), X, Y),
    "softmax": (jaxgd.LinearClassifier(solver="batch", class_weight="balanced"), X, CLASSES),
    "sparse": (Linear(alpha=0.01), WIDE, Y),
    "svrg": (Linear(solver="sgd", batch_size=7), X, Y, WEIGHTS),
    "adam": (Linear(solver="sgd", optimizer=optax.adam(1e-3), max_iter=3, tol=0), X, Y),
    "stopped early": (Linear("poisson", early_stopping=True), X, np.exp(Y / 4)),
    "trees": (Boosted(), FRAME, Y, WEIGHTS),
    "stumps, searched": (Boosted("huber", 30, max_depth=1), X, Y),
    "boosted classes": (jaxgd.BoostingClassifier(n_estimators=10, max_depth=3), X, CLASSES),
    "boosted lines": (Boosted(n_estimators=10, learner="linear"), X, Y),
}


def on_one_and_four(model, *data, **more):
    each = (clone(model).set_params(devices=count, random_state=0) for count in (None, "all"))
    return [model.fit(*data, **more) for model in each]


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("name", CASES)
def test_the_model_is_that_of_one_device(name):
    one, four = on_one_and_four(*CASES[name])
    assert_allclose(scores(four, CASES[name][1]), scores(one, CASES[name][1]), atol=1e-6)


@pytest.mark.parametrize("rows", [1, 3, 5])
@pytest.mark.parametrize("model", [Linear(alpha=0.1), Boosted(max_depth=1)])
def test_a_device_may_have_no_rows(model, rows):
    one, four = on_one_and_four(model, X[:rows], Y[:rows])
    assert_allclose(four.predict(X), one.predict(X), atol=1e-9)


def test_validation_rows_and_a_warm_start():
    held = dict(zip(("X_val", "y_val"), table(101, seed=2), strict=True))
    models = on_one_and_four(Boosted(n_estimators=5, max_depth=2, warm_start=True), X, Y, **held)
    one, four = (model.set_params(n_estimators=9).fit(X, Y, **held) for model in models)
    assert_allclose(four.validation_curve_, one.validation_curve_, rtol=1e-10)
    assert_allclose(four.predict(X), one.predict(X), atol=1e-10)


def test_partial_fit():
    one, four = (Linear(devices=count, random_state=0) for count in (1, 4))
    for first in range(3):
        for model in one, four:
            model.partial_fit(X[first::3], Y[first::3])
    assert_allclose(four.coef_, one.coef_, rtol=1e-9)


@pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto])
def test_arrays_that_are_sharded_already(kind):
    rows = NamedSharding(jax.make_mesh((4,), ("rows",), (kind,)), PartitionSpec("rows"))
    data = X[:1000].astype(np.float32), CLASSES[:1000] > 0, WEIGHTS[:1000].astype(np.float32) + 1
    placed = jax.device_put(data, rows)
    for model in jaxgd.LinearClassifier(), jaxgd.BoostingClassifier(n_estimators=3, max_depth=2):
        expected = scores(model.fit(*data), data[0])
        for context in contextlib.nullcontext, lambda: jax.set_mesh(rows.mesh):
            with context():
                for fitted in on_one_and_four(model, *placed):
                    assert_allclose(scores(fitted, placed[0]), expected, atol=2e-3)
                    assert fitted.score(*placed[:2]) > 0.5
    with jax.set_mesh(rows.mesh):
        assert_allclose(list(model.staged_decision_function(placed[0]))[-1], expected, atol=1e-5)


@pytest.fixture
def exchanges(monkeypatch):
    """The kind and the size of each exchange in the programs that a fit has run."""

    def spy(self, then, given, *rest):
        outputs = self.run(given)
        for lowered in self.run.lower(given), then.run.lower(given, *outputs, *rest):
            pattern = r"= (.*?) (all-\w+|all-to-all|reduce-scatter|collective-\w+)(?:-start)?\("
            for shapes, kind in re.findall(pattern, lowered.compile().as_text()):
                sizes = re.findall(r"\[([\d,]*)\]", shapes)
                found.extend((kind, np.prod(np.fromstring(s, int, sep=","))) for s in sizes)

    found = []
    monkeypatch.setattr(cache.Jitted, "compile_beside", spy)
    return found


HISTOGRAMS = 256 * 3 * 5  # bins, terms and columns, for each node


@pytest.mark.parametrize(
    ("model", "most", "tolerance"),
    [
        (Linear("huber"), 256, 1e-6),
        (Linear(solver="sgd"), 256, 1e-4),
        (Boosted(n_estimators=20, max_depth=3), 4 * HISTOGRAMS, 0.03),
        (Boosted(n_estimators=150, max_depth=1), HISTOGRAMS, 5e-3),
    ],
)
def test_a_large_table_is_sampled_and_only_sums_are_exchanged(model, most, tolerance, exchanges):
    one, four = on_one_and_four(model, *table(300_001))
    assert_allclose(four.loss_curve_[-1], one.loss_curve_[-1], rtol=tolerance)
    assert {kind for kind, _ in exchanges} == {"all-reduce"}
    assert max(size for _, size in exchanges) <= most


def test_a_fault_names_the_users_row():
    def loss(prediction, target):
        return (prediction - target) ** 2 + jnp.where(target == Y[777], np.nan, 0)

    with pytest.raises(ValueError, match="at row 777,"):
        Boosted(loss, 2, max_depth=1, devices=4).fit(X, Y)


def test_what_cannot_be_shared_is_refused():
    with pytest.raises(ValueError, match="JAX sees only 4"):
        Linear(devices=5).fit(X, Y)
    with pytest.raises(ValueError, match="not under jit"):
        jax.jit(lambda y: jaxgd.linear.fit(X, y, devices=2))(Y)
    with pytest.raises(ValueError, match="not under jit"):
        jax.jit(lambda y: jaxgd.boosting.fit(X, y, devices=2))(Y)
    with pytest.raises(ValueError, match="needs devices=1"):
        Boosted(learner=jaxgd.boosting.Learner(max, max), devices=2).fit(X, Y)
