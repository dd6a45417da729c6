"""The package's programs keep to their budgets on an H100."""

import functools

import jax
import jax.numpy as jnp
import optax
import pytest

import jaxgd
from jaxgd.boosting.trees.binning import _GPU_BLOCK
from jaxgd.descent import assembly
from tests.h100 import budgets, checks, compiler
from tests.h100.compiler import array, build
from tests.h100.programs import CASES, LARGE, compiled, logistic

beside = pytest.mark.xdist_group  # one worker compiles a program, for all the tests of it


def each(names):
    return pytest.mark.parametrize("name", [pytest.param(n, marks=beside(n)) for n in names])


each_loop = each(name for name, case in CASES.items() if case.step)


def step(name):
    return compiled(name).loop_over(CASES[name].step)


@each_loop
def test_waits_for_the_host(name):
    checks.waits(compiled(name), step(name), budgets.STEPS[name].waits)


@each_loop
def test_a_step_branches_only_around_a_long_pass(name):
    checks.branches(step(name))


@each_loop
def test_kernels_in_a_step(name):
    checks.kernels(step(name).body, budgets.STEPS[name].kernels)


@each(name for name, case in CASES.items() if case.fit)
def test_prediction_is_short(name):
    whole = compiled(name).main
    binning = whole.made_by("_by_block")
    checks.kernels(binning, budgets.BINNING * -(-LARGE[0] * LARGE[1] // _GPU_BLOCK))
    checks.kernels(whole, binning.kernels + budgets.PREDICTION.kernels)
    assert whole.waits <= budgets.PREDICTION.waits, whole


@each(CASES)
def test_no_tf32(name):
    checks.precision(compiled(name))


@each(CASES)
def test_sums_are_native_and_repeat_exactly(name):
    checks.atomics(compiled(name))


@each(name for name, case in CASES.items() if case.shape == LARGE)
def test_temporaries_are_smaller_than_the_data(name):
    checks.memory(compiled(name), budgets.MEMORY.get(name, 1))


@pytest.mark.parametrize("name", ["lbfgs", "least-squares", "stochastic", "linear-batch", "stumps"])
def test_only_progress_calls_the_host(name):
    """`build` refuses a callback, so no other program here has one either."""
    run, inputs = CASES[name].run, CASES[name].inputs
    assert not compiler.callbacks(run, *inputs)
    assert compiler.callbacks(functools.partial(run, progress=True), *inputs)


@beside("newton")
def test_conjugate_gradients_share_their_checks():
    program = compiled("newton")
    checks.waits(program, program.loop_over("iterate"), 0)


@beside("lbfgs")
def test_lbfgs_has_half_the_kernels_of_optax():
    def run(X, y):
        optimizer, loss = optax.lbfgs(), functools.partial(logistic, X=X, y=y)

        def advance(carry, _):
            w, state = carry
            value, grad = optax.value_and_grad_from_state(loss)(w, state=state)
            change, state = optimizer.update(grad, state, w, value=value, grad=grad, value_fn=loss)
            return (w + change, state), None

        w = jnp.zeros(X.shape[1])
        return jax.lax.scan(advance, (w, optimizer.init(w)), length=100)[0][0]

    theirs = build(run, *CASES["lbfgs"].inputs).loop_over("advance")
    checks.kernels(step("lbfgs").body, budgets.SHARE_OF_OPTAX * theirs.body.kernels)


@beside("lbfgs")
def test_lbfgs_does_not_grow_with_its_history(monkeypatch):
    case, long = CASES["lbfgs"], step("lbfgs")
    assert "f32[64,64]" in long.operation.shape
    monkeypatch.setattr(assembly, "memory_for", lambda *_: 5)
    jaxgd.clear_cache()
    short = build(lambda *inputs: case.run(*inputs), *case.inputs).loop_over(case.step)
    jaxgd.clear_cache()
    assert "f32[5,64]" in short.operation.shape
    checks.no_growth(short.body, long.body)


@each(["trees", "trees-large", "trees-exact"])
def test_no_level_of_a_tree_waits(name):
    levels = step(name).body.made_by("grow")
    assert levels.kernels
    checks.no_waits(levels)


@pytest.mark.parametrize("columns", [10, 1000])
def test_a_level_has_one_budget_for_any_number_of_features(columns):
    case = CASES["trees-exact"]._replace(shape=(10**6, columns))
    levels = build(case.run, *case.inputs).loop_over(case.step).body.made_by("grow")
    checks.kernels(levels, 6 * budgets.LEVEL)


@pytest.mark.parametrize("way", ["argument", "scope"])
def test_a_loss_can_opt_in_to_tf32(way):
    def loss(w, X):
        precision = "tensorfloat32" if way == "argument" else None
        return jnp.tanh(jnp.matmul(X, w, precision=precision)).sum()

    def run(X):
        with jax.default_matmul_precision("tensorfloat32" if way == "scope" else None):
            return jaxgd.minimize(loss, jnp.ones((64, 8)), (X,), method="gd", learning_rate=0.1)

    assert build(run, array(4096, 64)).tf32_products
