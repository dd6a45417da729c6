"""The stochastic loop: a step for each batch, and the bookkeeping after each epoch.

A step is `step(x, optimizer, batch) -> (x, optimizer, loss, gradient, evaluations)`, on lists of
arrays. No step is checked, since that would cost as much as a small step itself. The loop looks
at the loss after each leg and at x after each epoch, and remembers a good point to fall back on.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent import history
from jaxgd.descent.method import Point
from jaxgd.descent.stochastic import tally
from jaxgd.descent.stochastic.passes import Batches, Job
from jaxgd.descent.stochastic.tally import Tally
from jaxgd.descent.vectors import flatten, scalar, select


class Plan(NamedTuple):
    """What one call asks for."""

    epochs: Any
    burn_in: Any  # the epochs before averaging begins; None for no averaging
    seed: Any  # (2,) uint32


class Average(NamedTuple):
    x: list[Array]
    steps: Array
    burn_in: Array


class Walk(NamedTuple):
    x: list[Array]
    optimizer: list[Array]
    average: Average | None
    epoch: Array  # this and the counts run on through resumed calls
    nit: Array
    nfev: Array
    tally: Tally  # of this epoch; with a history, its extras are the gradient


class State(NamedTuple):
    walk: Walk
    x0: list[Array]
    previous: tuple[Array, list[Array]]  # the last epoch's mean loss, and the x that it ended at
    best: tuple[Array, list[Array]]  # the lowest such loss, and the x that its epoch began at
    failed: Array  # a loss or x is not finite
    seed: Array
    done: Array  # epochs, in this call
    epochs: Array
    history: history.Recording | None


def start(x0: list[Array], optimizer: list[Array], plan: Plan, history_rows: int) -> State:
    dtype, zero = x0[0].dtype, scalar(0, np.int32)
    average = None if plan.burn_in is None else Average(x0, zero, plan.burn_in)
    losses = tally.empty(dtype, [leaf.shape for leaf in x0 if history_rows])
    return State(
        walk=Walk(x0, optimizer, average, zero, zero, zero, losses),
        x0=x0,
        previous=(scalar(np.inf, dtype), x0),
        best=(scalar(np.inf, dtype), x0),
        failed=~all_finite(x0),
        seed=plan.seed,
        done=zero,
        epochs=plan.epochs,
        history=history.init(flatten(x0), history_rows) if history_rows else None,
    )


def resume(kept: State, fresh: State) -> State:
    """The run that `kept` holds, with the plan and the empty history of `fresh`."""
    walk, average = kept.walk, fresh.walk.average
    if average and walk.average:
        average = walk.average._replace(burn_in=average.burn_in)
    losses = walk.tally._replace(extras=fresh.walk.tally.extras)
    walk = walk._replace(average=average, tally=losses)
    return fresh._replace(
        walk=walk, x0=kept.x0, previous=kept.previous, best=kept.best, failed=kept.failed
    )


def keep(state: State) -> State:
    """What a later call needs."""
    walk = state.walk._replace(tally=state.walk.tally._replace(extras=[]))
    return state._replace(walk=walk, history=None)


def take(step: Any, walk: Walk, batches: Batches) -> Walk:
    def body(shared: Any, carry: Any, batch: list[Array]) -> tuple[Any, Array]:
        (step, mean), (x, optimizer, nfev, drift, sums) = shared, carry
        x, optimizer, fun, jac, evaluations = step(x, optimizer, batch)
        drift = drift and jax.tree.map(lambda d, x, m: d + (x - m), drift, x, mean)
        sums = sums and jax.tree.map(jnp.add, sums, jac)
        return (x, optimizer, nfev + evaluations, drift, sums), fun

    average = walk.average
    mean = average.x if average else []
    zeros = jax.tree.map(jnp.zeros_like, (mean, walk.tally.extras))
    carry, losses = batches.scan(body, (step, mean), (walk.x, walk.optimizer, walk.nfev, *zeros))
    x, optimizer, nfev, drift, sums = carry
    if average:
        begun = walk.epoch >= average.burn_in
        count = select(begun, average.steps + len(losses), 0)
        mean = jax.tree.map(lambda m, d: m + d / count.astype(d.dtype), mean, drift)
        average = Average(select(begun, mean, x), count, average.burn_in)
    losses_so_far = tally.add(walk.tally, losses, batches.size, sums)
    return Walk(x, optimizer, average, walk.epoch, walk.nit + len(losses), nfev, losses_so_far)


def close(state: State) -> State:
    walk, (_, began_at) = state.walk, state.previous
    fun = walk.tally.mean
    sound = all_finite([fun, *walk.x, *answer(walk)])
    recording = state.history
    if recording:
        point = Point(flatten(walk.x), fun, flatten(walk.tally.extras), [])
        before = point._replace(x=flatten(began_at))
        yes = scalar(True, bool)
        recording = history.record(recording, before, point, state.done, yes, yes)
    # The x at which an epoch ends is untried, but the steps from its beginning went well.
    best = select(jnp.isfinite(fun) & (fun < state.best[0]), (fun, began_at), state.best)
    losses = select(sound, tally.cleared(walk.tally)._replace(peak=walk.tally.peak), walk.tally)
    return state._replace(
        walk=walk._replace(epoch=walk.epoch + 1, tally=losses),
        previous=(fun, walk.x),
        best=best,
        failed=~sound,
        done=state.done + 1,
        history=recording,
    )


def is_running(state: State) -> Array:
    return ~state.failed & (state.done < state.epochs)


def answer(walk: Walk) -> list[Array]:
    return walk.average.x if walk.average else walk.x


def latest_loss(state: State) -> Array:
    """The mean loss of the epoch under way, or else of the last."""
    return select(state.walk.tally.batches > 0, state.walk.tally.mean, state.previous[0])


def all_finite(arrays: list[Array]) -> Array:
    return jnp.stack([jnp.isfinite(array).all() for array in arrays]).all()


TRAINING = Job(take, lambda walk: jnp.isfinite(walk.tally.mean), close, is_running)
