"""The speed of a copy, and of the batch gradient. Other jobs count their own kernels' bytes."""

from functools import partial

import jax
import jax.numpy as jnp

from benchmarks import race, timing
from benchmarks.gpu import records
from benchmarks.gpu.jobs import descent

LEAST_SHARE = 0.8
STEPS = 20, 120


def copy(quick):
    x = jnp.zeros(2**22 if quick else 2**30, jnp.float32)
    entrant = partial(race.jitted, lambda x: x + 1, x)  # XLA may skip a plain copy
    counted = {"bytes": 2 * x.nbytes, "counted": "one read and one write"}
    yield records.measure(f"copy of {x.nbytes / 2**20:,.0f} MiB", "JAX", entrant, **counted)


def gradient(quick):
    """The difference between a long fit and a short one, which leaves out all but the steps."""
    table = descent.logistic_table(quick)
    runs = {steps: partial(descent.with_jaxgd, table, steps) for steps in STEPS}
    fewer, more = (int(jax.block_until_ready(run()).nit) for run in runs.values())
    short, long = timing.warm(runs, 0).values()
    yield {
        "work": f"batch gradient, logistic, {table.size}",
        "entrant": "jaxgd",
        "warm": (long - short) / (more - fewer),
        "bytes": table.on_host[0].nbytes,
        "counted": "one read of X; two reads would be twice the share",
        "least_share": LEAST_SHARE,
    }
