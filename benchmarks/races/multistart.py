"""Time until the best of many starts reaches the same loss.

Solvers end in different minima from one start, so the starts cannot each have a target. All
starts of a solver get the same number of steps: the fewest with which one of them arrives.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np

import jaxgd
from benchmarks import peers, race
from benchmarks.problems import Problem


def styblinski_tang(starts):
    """32 minima in five dimensions. The least is where every coordinate is -2.9035."""
    start = np.random.default_rng(0).uniform(-5, 5, (starts, 5))
    return Problem(lambda x: jnp.sum(x**4 - 16 * x**2 + 5 * x) / 2, start), np.full(5, -2.9)


def wave(starts):
    """The amplitude, frequency and phase of a noisy wave: a minimum for each slipped cycle."""

    def loss(p, t, y):
        return jnp.mean((p[0] * jnp.sin(p[1] * t + p[2]) - y) ** 2)

    random = np.random.default_rng(0)
    t = np.linspace(-5, 5, 200)
    y = 2 * np.sin(3 * t + 1) + random.normal(0, 0.3, t.size)
    start = random.uniform([0.5, 0.5, -3], [3, 8, 3], (starts, 3))
    return Problem(loss, start, (t, y)), np.array([2.0, 3, 1])


PROBLEMS = {  # each with a point in the basin of its least minimum
    "Styblinski-Tang, 256 starts": lambda: styblinski_tang(256),
    "wave, 64 starts": lambda: wave(64),
}


def run(problem_and_hint, pace):
    problem, near_best = problem_and_hint
    loss, starts, data = problem.on_device()
    function = peers.gradient_for_scipy(loss, data)
    first = min(function(start)[0] for start in problem.start)
    target = float(race.target_between(first, peers.scipy_solve(function, -np.inf, near_best).fun))

    def with_jaxgd(starts, data, **options):
        return jaxgd.multistart(loss, starts, data, **options)[0].fun

    def with_peer(name, steps, starts, data):
        ends = batches(steps, data)[name](starts)
        return ends.fun[jnp.nanargmin(ends.fun)]

    def batches(steps, data):
        solvers = peers.jax_peers(near_best.size).items()
        return race.batchings(
            {name: partial(peer, loss, target, data=data, steps=steps) for name, peer in solvers}
        )

    runs = race.ours(with_jaxgd, starts, data)
    for name in batches(0, data):
        runs[name] = race.stepped(partial(with_peer, name), starts, data)
    return {"size": near_best.size} | race.race(runs, target, pace)
