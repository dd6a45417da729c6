"""Levenberg-Marquardt under jit: the time to the same digits in every parameter."""

from functools import partial

import jax

from benchmarks import race
from benchmarks.gpu import records
from benchmarks.gpu.peers import lbfgs
from benchmarks.races import least_squares

ERROR = 1e-3  # relative; a loss in float32 tells little more
STEPS = 200


def decay(quick):
    rows = 2000 if quick else 10**6
    with jax.enable_x64(True):  # for the solution
        fit = least_squares.decays(rows)
    operands = jax.device_put(fit[1:])

    def ours(steps, *operands):
        return least_squares.with_jaxgd(fit.residuals, *operands, **race.exactly(steps))

    entrants = {"jaxgd": lambda: race.stepped(ours, *operands)._replace(at_most=STEPS)}
    for name, solve in least_squares.optimistix_peers(fit.residuals).items():
        entrants[name] = partial(lbfgs.in_full, partial(solve, allowed=ERROR), *operands)
    return records.contest(f"least_squares, a decay, {rows:,} rows", entrants, float, ERROR)
