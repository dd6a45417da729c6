"""The rules of a race: every entrant must bring one score, such as the loss, down to one target.

An entrant is a function without arguments that returns its score, or a `Stepped` one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks import timing

GAP = 1e-8  # the target, as a share of the way back from the least loss to the first
LONGEST = 10_000  # steps, after which a `Stepped` entrant has missed


class Stepped(NamedTuple):
    """An entrant that cannot be told the target. It gets the fewest steps that reach it."""

    with_steps: Callable  # steps -> entrant
    at_least: Any = 1  # one number, or one for each lane
    at_most: int = LONGEST


class Pace(NamedTuple):
    seconds: float  # of warm calls, for each entrant
    all_peers: bool = True  # or only the first and the last, which saves compiling the rest


def target_between(first, least):
    return least + GAP * (first - least)


def jitted(solve, *operands):
    return partial(jax.jit(solve), *operands)


def stepped(solve, *operands, at_least=1):
    """`solve(steps, *operands)` under jit. The steps are an operand, so it compiles once."""
    compiled = jax.jit(solve)
    return Stepped(lambda steps: partial(compiled, jnp.asarray(steps), *operands), at_least)


def uncompiled(solve, *operands, at_least=1):
    """`solve(steps, *operands)` as it is, with the steps as Python numbers."""
    return Stepped(lambda steps: partial(solve, steps.tolist(), *operands), at_least)


def exactly(steps):
    return {"tol": 0, "maxiter": steps}


def ours(solve, *operands, at_least=1, batched=False, options=exactly):
    """jaxgd's entrants. `solve(*operands, **options)` returns the score."""

    def to_target(steps, *operands):
        return solve(*operands, **options(steps))

    over_lanes = jax.vmap if batched else lambda f: f
    entrants = {
        "jaxgd": stepped(over_lanes(to_target), *operands, at_least=at_least),
        "jaxgd defaults": jitted(over_lanes(solve), *operands),
    }
    if not batched:
        entrants["jaxgd direct"] = uncompiled(to_target, *operands)
    return entrants


def batchings(solvers):
    """Each solver under `vmap` and `lax.map`. On a GPU, the second would take minutes."""

    def mapped(solve):
        return lambda *lanes: lax.map(lambda lane: solve(*lane), lanes)

    ways = {"vmap": jax.vmap} | ({"map": mapped} if jax.default_backend() == "cpu" else {})
    return {f"{name}, {way}": ways[way](solve) for name, solve in solvers.items() for way in ways}


def fewest_steps(arrives, at_least, at_most=LONGEST):
    """Lengthen the stride until `arrives(steps)`, then bisect. Lanes are searched together."""
    high, stride = at_least, 1
    low = high - 1
    while (late := ~(arrived := arrives(high)) & (high < at_most)).any():
        low, high = np.where(late, high, low), np.minimum(high + late * stride, at_most)
        stride *= 2
    low = np.where(arrived, low, high - 1)
    while (high - low > 1).any():
        middle = (low + high + 1) // 2
        arrived = arrives(middle)
        low, high = np.where(arrived, low, middle), np.where(arrived, middle, high)
    return high


def first_call(run):
    return run, *timing.once(run)


def settle(entrant, reached):
    """The steps that a `Stepped` entrant needs, and its `first_call` as if it had known them."""
    at_least = np.array(entrant.at_least, int)
    run, cold, score = first_call(entrant.with_steps(at_least))
    if reached(score).all():
        return at_least, (run, cold, score)
    compiling = max(cold - timing.once(run)[0], 0)
    steps = fewest_steps(lambda n: reached(entrant.with_steps(n)()), at_least, entrant.at_most)
    run, running, score = first_call(entrant.with_steps(steps))
    return steps, (run, compiling + running, score)


def race(entrants, target, pace):
    """Time the first and the warm call of each entrant. One that misses gets no warm time."""

    def reached(score):
        return np.asarray(score) <= np.asarray(target + 1e-14 * abs(target))

    peers = [name for name in entrants if not name.startswith("jaxgd")]
    left_out = [] if pace.all_peers else peers[1:-1]
    first, arrived, steps = {}, {}, {}
    for name, entrant in entrants.items():
        if name in left_out:
            continue
        if name == "jaxgd direct":  # the same solve, so the search need not be made again
            entrant = entrant._replace(at_least=steps["jaxgd"])
        if isinstance(entrant, Stepped):
            steps[name], (run, first[name], score) = settle(entrant, reached)
        else:
            run, first[name], score = first_call(entrant)
        # In a batch, a peer may lose one lane in a hundred.
        if reached(score).mean() >= (0.99 if name in peers else 1):
            arrived[name] = run
    return {"first": first, "warm": dict.fromkeys(first) | timing.warm(arrived, pace.seconds)}
