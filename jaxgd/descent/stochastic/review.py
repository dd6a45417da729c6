"""After the last epoch: measure the answer on all rows, beside x0, and give the run its status.

If the answer is not finite or is worse than x0, a second pass tries the best point that the loop
remembered. If that is no good either, a third takes x0.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent.result import Status
from jaxgd.descent.stochastic import loop, tally
from jaxgd.descent.stochastic.passes import Batches, Job
from jaxgd.descent.stochastic.tally import Tally
from jaxgd.descent.stopping import first_that_holds
from jaxgd.descent.vectors import Shapes, scalar, select

ANSWER, BEST, START = range(3)  # what is being measured

_STANDARD_ERRORS = 2
_BLOW_UP = 1e3  # times the loss at x0


class Walk(NamedTuple):
    x0: list[Array]
    x: list[Array]
    at_x0: Tally
    at_x: Tally  # its extras are aux and then the gradient


class State(NamedTuple):
    walk: Walk
    candidate: Array
    best: list[Array]
    peak: Array  # the largest finite loss that training met
    sampled: Array  # the pass covers only a few of the rows
    nfev: Array
    status: Array
    success: Array
    done: Array


def start(run: loop.State, aux: Shapes) -> State:
    walk, dtype, no = run.walk, run.x0[0].dtype, scalar(False, bool)
    x = select(run.failed, run.best[1], loop.answer(walk))
    at_x = tally.empty(dtype, [*aux, *(leaf.shape for leaf in x)])
    status = first_that_holds(
        [
            (~loop.all_finite(run.x0) | (run.epochs < 0), Status.INVALID_INPUT),
            (~jnp.isfinite(walk.tally.mean), Status.LOSS_NOT_FINITE),
            (run.failed, Status.GRADIENT_NOT_FINITE),
        ],
        otherwise=scalar(Status.COMPLETED, np.int32),
    )
    candidate = select(run.failed, BEST, scalar(ANSWER, np.int32))
    measured = Walk(run.x0, x, tally.empty(dtype, []), at_x)
    return State(measured, candidate, run.best[1], walk.tally.peak, no, walk.nfev, status, no, no)


def take(evaluate: Any, walk: Walk, batches: Batches) -> Walk:
    """`evaluate(x, batch)` gives the loss, aux and the gradient."""

    def everything(shared: Any, sums: list[Array], batch: list[Array]) -> tuple[Any, Array]:
        evaluate, x = shared
        fun, aux, jac = evaluate(x, batch)
        return [s + new.astype(s.dtype) for s, new in zip(sums, [*aux, *jac], strict=True)], fun

    def loss_alone(shared: Any, _: None, batch: list[Array]) -> tuple[None, Array]:
        evaluate, x = shared
        return None, evaluate(x, batch)[0]

    # One scan for both points is five times slower on single rows.
    zeros = [jnp.zeros_like(extra) for extra in walk.at_x.extras]
    sums, at_x = batches.scan(everything, (evaluate, walk.x), zeros)
    _, at_x0 = batches.scan(loss_alone, (evaluate, walk.x0), None)
    return walk._replace(
        at_x0=tally.add(walk.at_x0, at_x0, batches.size, []),
        at_x=tally.add(walk.at_x, at_x, batches.size, sums),
    )


def close(state: State) -> State:
    walk, is_answer = state.walk, state.candidate == ANSWER
    first, fun, jac = walk.at_x0.mean, walk.at_x.mean, walk.at_x.extras[-len(walk.x) :]
    is_good = jnp.isfinite(fun) & (fun <= first + select(is_answer, _noise(state), 0))
    done = is_good | (state.candidate == START)
    status = first_that_holds(
        [
            (state.status == int(Status.INVALID_INPUT), Status.INVALID_INPUT),
            (~jnp.isfinite(first), Status.START_NOT_FINITE),
            (done & ~loop.all_finite(jac), Status.GRADIENT_NOT_FINITE),
            ((state.peak > _BLOW_UP * abs(first)) & ~(is_answer & is_good), Status.DIVERGED),
            (is_answer & ~jnp.isfinite(fun), Status.LOSS_NOT_FINITE),
            (is_answer & ~is_good, Status.DIVERGED),
        ],
        otherwise=state.status,
    )
    x = select(is_answer, state.best, walk.x0)
    retry = Walk(walk.x0, x, tally.cleared(walk.at_x0), tally.cleared(walk.at_x))
    return state._replace(
        walk=select(done, walk, retry),
        candidate=state.candidate + 1,
        nfev=state.nfev + walk.at_x.batches,
        status=status,
        success=status == int(Status.COMPLETED),
        done=done,
    )


def _noise(state: State) -> Array:
    """How far above x0's loss a sound run may end: noisy steps do, if x0 is nearly optimal."""
    at_x0 = state.walk.at_x0
    error = jnp.sqrt(at_x0.variance / at_x0.batches.astype(at_x0.mean.dtype))
    rounding = scalar(16 * jnp.finfo(error.dtype).eps, error.dtype)
    share = select(state.sampled, 1, rounding)
    return _STANDARD_ERRORS * select(jnp.isfinite(error), error, 0) + share * abs(at_x0.mean)


REVIEW = Job(take, lambda _: np.True_, close, lambda state: ~state.done)
