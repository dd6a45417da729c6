"""What must hold of a compiled program. `test_checks.py` shows each failing on a bad one."""

from tests.h100 import budgets
from tests.h100.reader import Cond, Loop


def waits(program, step, most):
    """Each trip of the loop `step` waits for the host at `most` so often; if 0, trips share one."""
    assert step.waits_per_trip <= most, f"A step waits too often: {step}\n{program.main}"
    if most:
        return
    assert step.trips >= budgets.STEPS_PER_CHECK, f"Too few steps share a check: {step}"
    for loop in program.main.find(Loop):
        if any(part is step for part in loop.body.parts):
            assert not loop.body.waits, f"A group of steps waits more than once:\n{loop.body}"


def branches(step):
    """A `cond` must skip a long pass, or a QR factorisation, which makes one for each column."""

    def pays(cond):
        targets = (part.operation.target for block in cond.blocks for part in block.walk())
        return cond.largest > budgets.WORTH_A_BRANCH or "cusolver_geqrf_ffi" in targets

    idle = [cond.operation.source for cond in step.body.find(Cond) if not pays(cond)]
    assert not idle, f"A cond saves less than it costs: {idle}"


def kernels(block, most):
    assert 0 < block.kernels <= most, f"Over the budget of {most:g} kernels: {block}"


def no_growth(small, large):
    kernels(large, budgets.GROWTH * small.kernels)


def no_waits(block):
    assert not block.waits, f"It waits for the host: {block}"


def precision(program):
    assert not program.tf32_products, f"Products in TF32: {program.tf32_products}"


def atomics(program):
    """Compare-and-swap crawls under contention, and a sum of floats depends on its order."""
    assert not program.compare_and_swaps, f"Compare-and-swap: {program.compare_and_swaps}"
    assert not program.float_atomics, f"Float atomics: {program.float_atomics}"


def memory(program, most=1):
    share = program.temporary_bytes / program.input_bytes
    assert share < most, f"Temporaries take {share:.2f} times the memory of the data"
