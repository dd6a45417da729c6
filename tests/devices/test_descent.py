"""Descent on sharded arrays gives one device's answer, and leaves the arrays where they are."""

import contextlib
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import jaxgd

ROWS, COLUMNS = 520, 6
random = np.random.default_rng(0)
X = random.normal(size=(ROWS, COLUMNS)).astype(np.float32)
Y = (X @ random.normal(size=COLUMNS) + random.normal(size=ROWS)).astype(np.float32)
START = np.zeros(COLUMNS, np.float32)
BEST = np.linalg.lstsq(X, Y)[0]

# For many parameters: each has its own centre and curvature.
CENTRE = random.normal(size=(8, 4400)).astype(np.float32)
CURVATURE = random.uniform(1, 5, CENTRE.shape).astype(np.float32)


def squares(w, X, y):
    return jnp.mean((X @ w - y) ** 2)


def bowl(p, centre, curvature):
    rest = (p["bias"] - 1) ** 2 + jnp.sum((p["odd"] + 1) ** 2)
    return jnp.sum(curvature * (p["matrix"] - centre) ** 2) + rest


class Setting:
    """A mesh, and a way to call on it."""

    def __init__(self, name):
        self.words = name.split()
        kind = AxisType.Auto if "auto" in self.words else AxisType.Explicit
        self.mesh = jax.make_mesh((4,), ("data",), (kind,))

    def put(self, array, *spec):
        return jax.device_put(array, NamedSharding(self.mesh, PartitionSpec(*spec)))

    def rows(self):
        return self.put(X, "data"), self.put(Y, "data")

    def bowl(self):
        spec = ["data"] if self.words == ["auto", "jit"] else [None, "data"]
        matrices = (self.put(array, *spec) for array in (0 * CENTRE, CENTRE, CURVATURE))
        odd = self.put(np.zeros(3, np.float32))
        return {"matrix": next(matrices), "bias": self.put(np.float32(0)), "odd": odd}, *matrices

    def call(self, fun, *inputs):
        with jax.set_mesh(self.mesh) if "set" in self.words else contextlib.nullcontext():
            if "jit" in self.words:
                fun = jax.jit(fun).lower(*inputs).compile()
                self.program = fun.as_text()
            return fun(*inputs)


@pytest.fixture
def setting(request):
    return Setting(getattr(request, "param", "explicit"))


def on(*names):
    return pytest.mark.parametrize("setting", names, indirect=True)


def exchanged(program, kinds="all-gather|all-reduce|all-to-all|collective-permute"):
    """The most numbers in one array that devices exchange."""
    outputs = " ".join(re.findall(rf"= (.*?) (?:{kinds})(?:-start)?\(", program))
    shapes = re.findall(r"\[([\d,]*)\]", outputs)
    return max((math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes), default=0)


def assert_sharded_alike(found, given):
    assert jax.tree.map(lambda leaf: leaf.sharding, found) == jax.tree.map(
        lambda leaf: leaf.sharding, given
    )


def test_a_gathering_is_noticed(setting):
    program = jax.jit(lambda y: y, out_shardings=setting.put(Y).sharding)
    assert exchanged(program.lower(setting.rows()[1]).compile().as_text()) == ROWS


@pytest.mark.parametrize(
    ("setting", "options"),
    [
        ("explicit jit", {"method": "newton"}),
        ("explicit set jit", {"bounds": (-9, 9), "history": True}),
        ("auto jit", {"method": "gd"}),
        ("explicit jit", {"method": optax.lbfgs(), "bounds": (-9, 9)}),
        ("explicit set jit", {"prox": jaxgd.prox.l1(1e-6)}),
        ("auto set jit", {"method": "pattern"}),
    ],
    indirect=["setting"],
)
def test_only_gradients_leave_sharded_rows(setting, options):
    def solve(*rows):
        return jaxgd.minimize(squares, START, rows, **options)

    result = setting.call(solve, *setting.rows())
    assert result.success
    assert_allclose(result.x, BEST, atol=2e-3)
    assert 0 < exchanged(setting.program) <= COLUMNS


@on("explicit", "auto set")
def test_closed_over_rows_give_the_steps_of_one_device(setting, compilations):
    def solve(X, y):
        def height(w):
            return -squares(w, X, y), X @ w

        options = {"method": optax.adam(0.1), "maxiter": 30, "has_aux": True, "history": True}
        return jaxgd.maximize(height, START, **options)

    rows = setting.rows()
    with compilations() as seen:
        result = setting.call(solve, *rows)
    assert seen.count("jit(_slice)") <= 1
    assert result.aux.sharding.is_equivalent_to(rows[1].sharding, 1)
    assert jax.typeof(result.x).sharding.mesh == setting.mesh.abstract_mesh
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-4), result, solve(X, Y))


@on("explicit set")
def test_a_loss_may_use_the_mesh(setting):
    @jax.custom_jvp
    def square(r):
        return r * r

    square.defjvps(lambda change, _, r: 2 * r * change)

    def loss(w, X, y):
        mean = jax.shard_map(lambda r: lax.pmean(r.mean(), "data"), out_specs=PartitionSpec())
        moments = jnp.einsum("ri,rj->ij", X, X, out_sharding=PartitionSpec())
        return mean(square(X @ w - y)) + jnp.sum(jnp.linalg.solve(moments, w - BEST) ** 2)

    result = setting.call(lambda *rows: jaxgd.minimize(loss, START, rows), *setting.rows())
    assert_allclose(result.x, BEST, atol=1e-4)


@on("explicit", "auto")
def test_parameters_and_their_memory_stay_sharded(setting):
    def solve(x0, *args):
        first = jaxgd.minimize(bowl, x0, args, maxiter=3, keep_state=True)
        return first, jaxgd.minimize(bowl, first, args)

    x0, *args = setting.bowl()
    first, result = setting.call(solve, x0, *args)
    assert_allclose(result.x["matrix"], CENTRE, atol=1e-3)
    assert_allclose(result.x["odd"], -1, atol=1e-3)
    assert_sharded_alike((result.x, result.jac), (x0, x0))
    large = [leaf for leaf in jax.tree.leaves(first.state) if leaf.size >= CENTRE.size]
    assert sum(leaf.ndim == 2 for leaf in large) == 2  # the steps, and the changes of gradient
    assert all(4 * leaf.addressable_data(0).size == leaf.size for leaf in large)


@pytest.mark.parametrize(
    ("setting", "options"),
    [
        ("explicit jit", {}),
        ("auto jit", {}),
        ("explicit set jit", {"method": "newton"}),
        ("explicit set jit", {"method": optax.sgd(0.05, momentum=0.5)}),
        ("explicit jit", {"prox": jaxgd.prox.l1(1e-6)}),
    ],
    indirect=["setting"],
)
def test_no_device_holds_all_the_parameters(setting, options):
    def solve(x0, centre, curvature):
        upper = {"matrix": centre + curvature - 2, "bias": 9, "odd": 9}
        return jaxgd.minimize(bowl, x0, (centre, curvature), bounds=(None, upper), **options).x

    x0, *args = setting.bowl()
    x = setting.call(solve, x0, *args)
    assert_allclose(x["matrix"], CENTRE + np.minimum(CURVATURE - 2, 0), atol=2e-3)
    assert x["matrix"].sharding.is_equivalent_to(x0["matrix"].sharding, 2)
    assert exchanged(setting.program) < 20
    assert max(map(int, re.findall(r"(\d+)\]", setting.program))) < CENTRE.size / 3


@on("explicit jit")
@pytest.mark.parametrize("columns", [COLUMNS, 26])
def test_least_squares_exchanges_only_triangles(setting, columns):
    table = np.random.default_rng(1).normal(size=(ROWS, columns)).astype(np.float32)

    def fit(X, y):
        return jaxgd.least_squares(lambda w: X @ w - y, np.zeros(columns, np.float32))

    result = setting.call(fit, setting.put(table, "data"), setting.put(Y, "data"))
    best, (error,), *_ = np.linalg.lstsq(table, Y)
    assert_allclose(result.x, best, atol=1e-4)
    variances = np.diag(np.linalg.inv(table.T @ table)) * error / (ROWS - columns)
    assert_allclose(result.stderr, variances**0.5, rtol=1e-3)
    assert result.residuals.sharding.spec == PartitionSpec("data")
    assert exchanged(setting.program) <= 4 * columns**2


@on("explicit jit", "explicit set")
def test_derivatives_by_sharded_data(setting):
    def total(y, X):
        return jaxgd.minimize(squares, START, (X, y)).x.sum()

    slopes = setting.call(jax.grad(total), *reversed(setting.rows()))
    assert_allclose(slopes, np.linalg.pinv(X).sum(axis=0), atol=1e-5)
    if "jit" in setting.words:
        assert exchanged(setting.program) <= COLUMNS**2


@pytest.mark.parametrize(
    ("setting", "shuffle"),
    [("explicit", True), ("explicit set jit", False), ("auto jit", True)],
    indirect=["setting"],
)
def test_stochastic_descent_exchanges_only_batches(setting, shuffle):
    def train(*rows):
        options = {"batch_size": 48, "epochs": 2, "optimizer": optax.adam(0.1), "shuffle": shuffle}
        return jaxgd.minimize_stochastic(lambda w, b: squares(w, *b), START, rows, **options).x

    assert_allclose(setting.call(train, *setting.rows()), train(X, Y), atol=1e-5)
    if "jit" in setting.words:
        assert exchanged(setting.program) <= 48 * COLUMNS
        assert not exchanged(setting.program, "all-gather")


@on("explicit set")
def test_a_stream_trains_sharded_parameters(setting):
    x0, centre, curvature = setting.bowl()

    def train(x0):
        batches = [setting.put(np.ones(4, np.float32), "data")] * 40
        return jaxgd.minimize_stochastic(
            lambda p, batch: batch.mean() * bowl(p, centre, curvature),
            x0,
            batches,
            epochs=1,
            optimizer=optax.sgd(0.1, momentum=0.2),
        )

    result = setting.call(train, x0)
    assert_allclose(result.x["matrix"], CENTRE, atol=1e-3)
    assert_sharded_alike(result.x, x0)


def test_the_cache_tells_meshes_apart(compilations):
    def solve(mesh, *spec):
        x0, centre = jax.device_put((0 * Y, Y), NamedSharding(mesh, PartitionSpec(*spec)))
        options = {"method": "gd", "learning_rate": 0.5, "maxiter": 1}
        x = jaxgd.minimize(lambda x: jnp.sum((x - centre) ** 2), x0, **options).x
        assert x.sharding == x0.sharding
        assert_allclose(x, Y)

    square = jax.make_mesh((2, 2), ("a", "b"))
    backward = jax.make_mesh((2, 2), ("a", "b"), devices=jax.devices()[::-1])
    mixed = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Explicit, AxisType.Auto))
    cases = [(square, "a"), (backward, "a"), (mixed, ("a", "b"))]
    for case in cases:
        solve(*case)
    with compilations() as seen:
        for case in cases:
            solve(*case)
    assert not seen


@on("explicit set jit")
def test_lanes_of_vmap_stay_on_their_devices(setting):
    scales = np.arange(1, 5, dtype=np.float32)[:, None]
    fit = jax.vmap(lambda y: jaxgd.minimize(squares, START, (X, y)).x)
    assert_allclose(setting.call(fit, setting.put(scales * Y, "data")), scales * BEST, atol=1e-3)
    assert not exchanged(setting.program, "all-gather")


def test_arrays_stay_on_their_devices(setting, monkeypatch):
    def refuse(array, *_, **__):
        assert array.size == 1, "copied to the host"
        return to_host(array)

    x0, centre = (setting.put(array, "data") for array in (0 * Y, Y))
    kind = type(x0)
    to_host = kind._value.fget
    monkeypatch.setattr(kind, "_value", property(refuse))
    with pytest.raises(AssertionError, match="copied to the host"):
        np.asarray(x0)
    options = {"method": "gd", "learning_rate": 0.5, "bounds": (centre - 1, centre + 1)}
    assert jaxgd.minimize(lambda x: jnp.sum((x - centre) ** 2), x0, **options).success
    with pytest.raises(ValueError, match="x0 is not finite"):
        jaxgd.minimize(jnp.sum, x0 / 0)


# Within the user's shard_map


def within(setting, fun, outputs, **options):
    return jax.shard_map(
        fun, mesh=setting.mesh, in_specs=PartitionSpec("data"), out_specs=outputs, **options
    )


@on("explicit set jit")
def test_devices_may_sum_one_loss(setting):
    def total(y, X):
        return jaxgd.minimize(lambda w: lax.pmean(squares(w, X, y), "data"), START).x.sum()

    both = jax.value_and_grad(within(setting, total, PartitionSpec()))
    value, slopes = setting.call(both, *reversed(setting.rows()))
    assert_allclose(value, BEST.sum(), atol=1e-3)
    assert_allclose(slopes, np.linalg.pinv(X).sum(axis=0), atol=1e-5)


@on("auto jit")
@pytest.mark.parametrize("checked", [True, False])
def test_each_device_may_have_its_own_problem(setting, checked):
    def total(scale, X, y):
        def fit(X, y):
            return jaxgd.minimize(squares, START, (X, scale * y)).x

        x = within(setting, fit, PartitionSpec("data"), check_vma=checked)(X, y)
        return x.sum(), x

    slope, x = setting.call(jax.grad(total, has_aux=True), np.float32(1), *setting.rows())
    each = [np.linalg.lstsq(*part)[0] for part in zip(np.split(X, 4), np.split(Y, 4), strict=True)]
    assert_allclose(x, np.ravel(each), atol=1e-3)
    assert_allclose(slope, np.sum(each), atol=1e-3)


@on("explicit jit")
def test_each_device_may_have_its_own_rate(setting):
    def step(rate):
        options = {"batch_size": 2, "epochs": 1, "optimizer": optax.sgd(rate[0])}
        trained = jaxgd.minimize_stochastic(lambda x, _: x**2, 1.0, np.ones(2), **options)
        solved = jaxgd.minimize(jnp.square, 1.0, method="gd", learning_rate=rate[0], maxiter=1)
        return jnp.stack([trained.x, solved.x])

    rates = np.float32([0.1, 0.2, 0.3, 0.4])
    x = setting.call(within(setting, step, PartitionSpec("data")), setting.put(rates, "data"))
    assert_allclose(x, np.repeat(1 - 2 * rates, 2), atol=1e-6)


@on("explicit jit")
@pytest.mark.parametrize(("checked", "advice"), [(False, "Leave check_vma on"), (True, "outside")])
def test_sums_that_would_hang_are_refused(setting, checked, advice):
    def fit(y):
        return jaxgd.minimize(lambda x: lax.psum(jnp.sum(x**2), "data"), y).x

    with pytest.raises(ValueError, match=advice):
        setting.call(
            within(setting, fit, PartitionSpec("data"), check_vma=checked), setting.put(Y, "data")
        )


# Many starts


def ripples(x):
    return jnp.sum(x**2 / 9 - jnp.cos(5 * x))


@on("auto", "explicit set jit")
def test_sharded_starts_are_spread(setting):
    starts = setting.put(X[:8], "data")
    runs = setting.call(lambda starts: jaxgd.multistart(ripples, starts).runs, starts)
    assert_allclose(runs.x, jaxgd.multistart(ripples, X[:8]).runs.x, atol=1e-4)
    assert runs.x.sharding.is_equivalent_to(starts.sharding, 2)
    if "jit" in setting.words:
        assert not exchanged(setting.program)  # so no device waits for another


@pytest.mark.parametrize(("devices", "count"), [("all", 7), (2, 1)])
def test_devices_share_any_number_of_starts(devices, count):
    starts = jax.device_put(X[:count], jax.devices()[1])
    found = jaxgd.multistart(ripples, starts, devices=devices)
    expected = jaxgd.multistart(ripples, X[:count])
    assert len(found.runs.x.devices()) == (4 if devices == "all" else devices)
    assert_allclose(found.runs.x, expected.runs.x, atol=1e-4)
    assert_allclose(found.best.x, expected.best.x, atol=1e-4)


@on("explicit jit")
def test_starts_and_rows_may_both_be_sharded(setting):
    def solve(starts, *rows):
        return jaxgd.multistart(squares, starts, rows).runs.x

    x = setting.call(solve, setting.put(X[:4], "data"), *setting.rows())
    assert_allclose(x, np.tile(BEST, (4, 1)), atol=1e-3)
    assert exchanged(setting.program) <= 4 * COLUMNS


def test_devices_must_suit_the_mesh(setting):
    with pytest.raises(ValueError, match="on a mesh of 4 already"):
        jaxgd.multistart(squares, X[:4], setting.rows(), devices=2)
