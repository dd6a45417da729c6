"""L-BFGS under jit: the time to the same loss."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxgd
from benchmarks import problems, race
from benchmarks.gpu import data, records
from benchmarks.gpu.jobs import linear
from benchmarks.gpu.peers import lbfgs

GAP = 1e-7  # the target for Rosenbrock's function, as a share of its first value
STEPS = 2000  # after which an entrant has missed


class Case(NamedTuple):
    """With many solves, `x0` and `goal` have a leading axis."""

    loss: Callable
    goal: Any  # the loss to reach
    x0: jax.Array
    data: tuple
    judge: Callable  # of the last point

    def ours(self, **compiling):
        def solve(steps, x0, data):
            return jaxgd.minimize(self.loss, x0, data, **race.exactly(steps)).x

        run = jax.jit(jax.vmap(solve) if self.x0.ndim > 1 else solve, **compiling)
        at_least = np.ones(self.x0.shape[:-1])
        return race.Stepped(
            lambda steps: partial(run, jnp.asarray(steps), self.x0, self.data), at_least, STEPS
        )

    def entrants(self, name_in_pytorch=None, dense=False):
        problem = self.goal, self.x0, self.data, STEPS
        batched = self.x0.ndim > 1
        entrants = {"jaxgd": self.ours} | lbfgs.with_optax(self.loss, *problem, batched=batched)
        entrants |= lbfgs.with_optimistix(self.loss, *problem, batched=batched, dense=dense)
        return entrants | ({} if batched else lbfgs.with_pytorch(name_in_pytorch, *problem))


def rosenbrock(problem):
    loss, x0, _ = problem.on_device()
    value = jax.jit(jnp.vectorize(loss, signature="(n)->()"))
    first = np.asarray(value(x0))
    return Case(loss, (GAP * first).tolist(), x0, (), lambda x: np.asarray(value(x)) / first)


def small_case():
    return rosenbrock(problems.standard("rosenbrock", 50))


def small(quick):
    return _single(small_case(), dense=not quick)


def large(quick):
    """From the standard start. If copies start apart, a few stray, and luck decides the steps."""
    return _single(rosenbrock(problems.standard("rosenbrock", 1000 if quick else 500_000, 0)))


def _single(case, dense=False):
    work = f"L-BFGS, Rosenbrock, {case.x0.size:,} parameters"
    return records.contest(work, case.entrants("rosenbrock", dense), case.judge, GAP)


def many(quick):
    case = rosenbrock(problems.many_starts(100 if quick else 10_000))
    work = f"L-BFGS, {len(case.x0):,} solves of 10 parameters by vmap"
    return records.contest(work, case.entrants(dense=not quick), case.judge, GAP)


def rows(quick):
    table = data.linear(data.FEW if quick else data.FEWER, "log_loss")
    x0 = jnp.asarray(table.start)
    case = Case(table.mean_loss, linear.goal(table), x0, table.on_device, table.excess)
    work = f"L-BFGS, logistic loss, {table.size}"
    return records.contest(work, case.entrants(table.loss), case.judge, linear.GAP)
