"""Each check passes a good program, and fails a bad one that is much like it."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from tests.h100 import checks, compiler
from tests.h100.compiler import array, build

VECTOR, MATRIX, PLACES = array(4096), array(4096, 64), array(4096, dtype="int32")


def fails(words):
    return pytest.raises(AssertionError, match=words)


def step(x):
    return jnp.sin(x) / x.sum()


def sometimes(x):
    return lax.cond(x[0] > 0, lambda x: jnp.cos(x) / x.max(), lambda x: x, x)


def times(count, body):
    return lambda x: lax.fori_loop(0, count, lambda _, x: body(x), x)


def until_small(body):
    return lambda x: lax.while_loop(lambda x: x[0] > 1e-3, body, x)


def check_waits(run, most):
    program = build(run, VECTOR)
    checks.waits(program, program.loop_over("step"), most)


def test_the_reader_finds_loops_and_counts_through_them():
    program = build(until_small(lambda x: sometimes(times(8, step)(x))), VECTOR)
    (outer,), inner = [p for p in program.main.parts if p.blocks], program.loop_over("step")
    assert (outer.trips, inner.trips) == (None, 8)
    assert inner in outer.body.parts
    assert (program.main.waits, inner.waits) == (2, 0)
    assert outer.kernels > inner.kernels == 8 * len(inner.body.parts)
    assert [line.split(":")[0] for line in program.main.outline()] == [
        "while",
        "    8 times",
        "    cond",
    ]
    with pytest.raises(LookupError, match="No loop calls absent"):
        program.loop_over("absent")


def test_eight_steps_to_a_check_pass():
    check_waits(until_small(times(8, step)), 0)


@pytest.mark.parametrize(
    ("run", "most", "words"),
    [
        (until_small(step), 0, "waits too often"),
        (until_small(times(7, step)), 0, "Too few steps"),
        (until_small(times(8, lambda x: sometimes(step(x)))), 0, "waits too often"),
        (until_small(lambda x: sometimes(times(8, step)(x))), 0, "more than once"),
        (until_small(lambda x: times(3, sometimes)(step(x))), 3, "waits too often"),
    ],
    ids=["each step", "seven steps", "cond in a step", "cond in a group", "costly step"],
)
def test_more_waits_fail(run, most, words):
    with fails(words):
        check_waits(run, most)


def test_a_branch_around_little_work_fails():
    run = until_small(lambda x: sometimes(step(x)))
    checks.branches(build(run, array(2 * 10**8)).loop_over("step"))
    body = (loop := build(run, VECTOR).loop_over("step")).body
    with fails("saves less"):
        checks.branches(loop)
    checks.no_waits(body.made_by("step"))
    with fails("waits for the host"):
        checks.no_waits(body.made_by("sometimes"))


def test_a_kernel_for_each_column_fails():
    def at_once(X):
        return jax.vmap(step)(X.T)

    def by_column(X):
        return lax.map(step, X.T)

    def narrow_and_wide(run):
        return [build(run, array(4096, columns)).main for columns in (8, 64)]

    good, bad = narrow_and_wide(at_once), narrow_and_wide(by_column)
    checks.no_growth(*good)
    checks.kernels(good[1], 10)
    with fails("Over the budget"):
        checks.no_growth(*bad)
    with fails("Over the budget"):
        checks.kernels(bad[1], 10)


@pytest.mark.parametrize("library", ["__triton", "__cublas"])
def test_a_product_at_the_default_precision_fails(library):
    def gram(precision):
        options = {"xla_gpu_enable_triton_gemm": library == "__triton"}
        program = build(lambda X: jnp.dot(X.T, X, precision=precision), MATRIX, **options)
        assert library in program.hlo
        return program

    checks.precision(gram("highest"))
    with fails("TF32"):
        checks.precision(gram(None))


def test_only_a_scatter_of_integers_passes():
    def histogram(dtype, way, width=1):
        def run(places, terms):
            return getattr(jnp.ones((256, width), dtype).at[places], way)(terms)

        return build(run, PLACES, array(4096, width, dtype=dtype))

    checks.atomics(histogram("int32", "add"))
    with fails("Compare-and-swap"):
        checks.atomics(histogram("float32", "multiply"))
    for width in (1, 2):  # a pair is added by a vector instruction
        with fails("Float atomics"):
            checks.atomics(histogram("float32", "add", width))


def test_a_copy_of_the_data_fails():
    def with_a_copy(X):
        return jnp.tanh(lax.optimization_barrier(2 * X)).sum(axis=1)

    checks.memory(build(lambda X: jnp.tanh(2 * X).sum(axis=1), array(10**7, 100)))
    with fails("Temporaries"):
        checks.memory(build(with_a_copy, array(10**7, 100)))


@pytest.mark.parametrize(
    "call",
    [lambda x: jax.debug.print("{}", x), lambda x: jax.pure_callback(abs, VECTOR, x)],
    ids=["print", "pure"],
)
def test_a_callback_fails(call):
    assert not compiler.callbacks(step, VECTOR)
    with fails("calls the host"):
        build(call, VECTOR)
