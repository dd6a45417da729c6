"""Ways to run the descent loop, on a problem so small that launches and waits are all its cost."""

from functools import partial
from unittest import mock

from benchmarks import timing
from benchmarks.gpu import records
from benchmarks.gpu.jobs import minimize
from jaxgd.runtime import looping

WHOLE_LOOP = {
    "xla_gpu_enable_command_buffer": (
        "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,CONDITIONAL,WHILE"
    ),
    "xla_gpu_graph_min_graph_size": 1,
}


def steps_per_check(quick):
    return _compared("the loop as it is", [1] if quick else [1, 8, 32])


def graph_capture(quick):
    """Such a graph has crashed on its second call. The search for the steps makes many."""
    return _compared("the loop as one CUDA graph", [1] if quick else [1, 8], WHOLE_LOOP)


def _compared(title, counts, options=None):
    case = minimize.small_case()
    work = f"L-BFGS, Rosenbrock, {case.x0.size} parameters, {title}"
    entrant = partial(case.ours, compiler_options=options)
    for count in counts:
        timing.forget_compiled()  # the count is no part of any cache's key
        with mock.patch.object(looping, "_STEPS_PER_CHECK", count):
            yield records.measure(
                work, f"steps per check: {count}", entrant, case.judge, minimize.GAP
            )
