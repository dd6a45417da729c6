"""The loop: take the loss's gradient at the scores, fit a member to it, add that, and repeat."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting import origin, sweeping
from jaxgd.boosting.learners.protocol import Encoder, Fitted, Fitter
from jaxgd.boosting.objective import Objective, weigh
from jaxgd.boosting.origin import Origin
from jaxgd.boosting.steps import Aim, Terms
from jaxgd.boosting.sweeping import Rows
from jaxgd.descent.vectors import select
from jaxgd.runtime import across, hashing
from jaxgd.runtime.gathering import with_entry
from jaxgd.runtime.looping import repeat_in_groups

_WEIGHTLESS = 1e-6  # of the mean weight; such rows cannot make a leaf of their own
_NOTABLE = 1e-4  # a new low of the validation loss, as a share of its fall so far


class Schedule(NamedTuple):
    """Numbers that may change without a new compilation."""

    first: Any  # the rounds that an earlier model has had
    last: Any
    rate: Any
    first_rate: Any  # of the very first round
    row_share: Any  # or None for all
    patience: Any  # or 0 to go on, and keep the last round
    seed: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    objective: Objective
    encoder: Encoder
    features: Any
    learner: Fitter
    schedule: Schedule
    is_newton: bool = field(metadata={"static": True})
    is_logit: bool = field(metadata={"static": True})
    room: int = field(metadata={"static": True})  # for rounds, in one call of `advance`


class Start(NamedTuple):
    offsets: Array  # (rows, outputs)
    earlier: Array | None  # (rows, outputs): what an earlier model's members add
    constant: Array  # (outputs,)
    is_sought: Any  # whether to find a better constant
    stride: Array  # (outputs,): an earlier model's, or else 0


class Watch(NamedTuple):
    """How the fit is going. A round's number is that of the members before it."""

    round: Array
    best_round: Array  # on the validation rows if there are any, and otherwise the last
    notable_round: Array
    first_loss: Array
    best_loss: Array
    notable_loss: Array
    is_finite: Array
    is_running: Array


class State(NamedTuple):
    scores: Array  # (outputs, rows)
    weights: Array  # (2,): the sums of those for training and for validation
    origin: Origin
    memory: Any  # the learner's, for each output
    watch: Watch


class Log(NamedTuple):
    members: Any  # (room, outputs, ...)
    losses: Array  # (room, 2): before each round, on the training and the validation rows


Carried = tuple[State, Log]


def begin(problem: Problem, start: Start) -> State:
    found = origin.find(
        problem.objective, start.offsets.T, start.constant, start.is_sought, problem.is_logit
    )
    is_new = found.pace.is_curved | (start.stride == 0)
    pace = found.pace._replace(length=jnp.where(is_new, found.pace.length, start.stride))
    scores = start.offsets.T + found.constant[:, None]
    scores += 0 if start.earlier is None else start.earlier.T
    remember = jax.vmap(lambda _: problem.learner.start(problem.encoder, problem.features))
    first, unknown = jnp.int32(problem.schedule.first), jnp.full((), np.inf, scores.dtype)
    watch = Watch(first, first, first, unknown, unknown, unknown, jnp.bool(True), jnp.bool(True))
    weights = across.total(jnp.stack([weights.sum() for weights in _weights(problem.objective)]))
    return State(scores, weights, found._replace(pace=pace), remember(found.constant), watch)


def advance(problem: Problem, state: State, count: Any) -> tuple[State, Log]:
    """Up to `count` rounds. The last of all only measures the loss."""
    objective, since = problem.objective, state.watch.round
    # Traced once, for its shapes and for the loops.
    fit = jax.jit(lambda *inputs: _members(*inputs), static_argnums=2)

    def one_round(carried: Carried, is_hasty: bool = False) -> Carried:
        state, log = carried
        losses = _losses(objective, state.scores) / state.weights
        watch = _watch(problem, state.watch, losses)
        members, changes, pace, memory = fit(problem, state, is_hasty)
        scores = state.scores + jnp.where(watch.is_running, changes, 0)
        pace = pace._replace(
            length=jnp.where(watch.is_running, pace.length, state.origin.pace.length)
        )
        log = jax.tree.map(
            lambda all_rounds, new: with_entry(all_rounds, state.watch.round - since, new),
            log,
            Log(members, losses),
        )
        return State(scores, state.weights, state.origin._replace(pace=pace), memory, watch), log

    def is_due(carried: Carried) -> Array:
        return carried[0].watch.is_running & (carried[0].watch.round - since < count)

    def in_a_loop(body: Callable[[Carried], Carried]) -> Callable[[Carried], Carried]:
        return lambda carried: lax.while_loop(is_due, body, carried)

    shapes = fit.eval_shape(problem, state, False).member
    members = jax.tree.map(lambda a: jnp.zeros((problem.room, *a.shape), a.dtype), shapes)
    start = state, Log(members, jnp.full((problem.room, 2), np.nan, state.scores.dtype))
    if not problem.learner.is_cheap:
        return in_a_loop(one_round)(start)
    hurried = in_a_loop(lambda carried: _hurry(one_round, is_due, one_round(carried)))
    return lax.platform_dependent(start, cpu=in_a_loop(one_round), default=hurried)


def _hurry(
    one_round: Callable[..., Carried], is_due: Callable[..., Any], carried: Carried
) -> Carried:
    """Hasty rounds, for which a GPU need not wait for the host, until one is void."""

    def goes_on(carried: Carried) -> Array:
        return is_due(carried) & ~carried[0].origin.pace.took_care.any()

    def step(carried: Carried) -> Carried:
        after = one_round(carried, is_hasty=True)
        is_void = after[0].origin.pace.took_care | ~goes_on(carried)
        state, log = select(is_void.any(), carried, after)
        origin = state.origin._replace(pace=state.origin.pace._replace(took_care=is_void))
        return state._replace(origin=origin), log

    return repeat_in_groups(goes_on, step, carried)


def _members(problem: Problem, state: State, is_hasty: bool) -> Fitted:
    """One for each output, all fitted at the same scores."""
    objective, schedule, scores = problem.objective, problem.schedule, state.scores
    seed, has_one = hashing.branch(schedule.seed, state.watch.round), objective.outputs == 1
    weights = objective.weights
    if schedule.row_share is not None:
        weights *= hashing.uniform(across.apart(~seed), weights.shape) < schedule.row_share

    def derivatives(rows: Rows) -> tuple[Array, Array]:
        some = objective.of(rows)
        return some.slopes(rows(scores))[1], some.curvatures(rows(scores))

    def member(output: Array, here: Origin, memory: Any, stored: Any = None) -> Fitted:
        def terms(rows: Rows) -> Terms:
            found = (d[0] for d in derivatives(rows)) if has_one else map(rows, stored)
            (slopes, curvatures), counted = found, rows(weights)
            curvatures = jnp.where(here.pace.is_curved, curvatures * (1 / here.curvature), 1)
            slopes, curvatures = (
                weigh(counted, slopes * (1 / here.slope)),
                weigh(counted, curvatures),
            )
            metric = curvatures if problem.is_newton else counted
            return Terms(slopes, curvatures, metric, (counted > _WEIGHTLESS).astype(counted.dtype))

        def slopes_after(rows: Rows, change: Array) -> Array:
            slopes = objective.of(rows).slopes_after(rows(scores), output, change)
            return weigh(rows(weights), slopes * (1 / here.slope))

        rate = jnp.where(state.watch.round == 0, schedule.first_rate, schedule.rate)
        aim = Aim(
            terms,
            slopes_after,
            here.pace,
            problem.is_logit,
            rate,
            hashing.branch(seed, output),
            is_hasty,
        )
        return problem.learner.fit(problem.encoder, problem.features, aim, memory)

    each = np.arange(objective.outputs, dtype=np.int32), state.origin, state.memory
    if has_one:
        return jax.tree.map(lambda a: a[None], member(*jax.tree.map(lambda a: a[0], each)))
    # Outputs share most of the work of their derivatives, so these are stored.
    return lax.map(lambda inputs: member(*inputs), (*each, derivatives(sweeping.every)))


def _losses(objective: Objective, scores: Array) -> Array:
    """Summed over the training and the validation rows. NaN if a slope is not finite."""

    def sums(rows: Rows) -> Array:
        some = objective.of(rows)
        values, slopes = some.slopes(rows(scores))
        return jnp.stack([weigh(w, values + 0 * slopes.sum(axis=0)).sum() for w in _weights(some)])

    return sweeping.total(sums, scores.shape[1])


def _weights(objective: Objective) -> tuple[Array, Array]:
    held = objective.validation
    return objective.weights, objective.weights if held is None else held


def _watch(problem: Problem, watch: Watch, losses: Array) -> Watch:
    schedule, round, loss = problem.schedule, watch.round, losses[1]
    is_finite, is_first = jnp.isfinite(losses).all(), round == schedule.first
    first_loss = jnp.where(is_first, loss, watch.first_loss)
    is_best = (loss < watch.best_loss) | (schedule.patience == 0)
    is_notable = loss < watch.notable_loss - _NOTABLE * (first_loss - loss)
    notable_round = jnp.where(is_notable, round, watch.notable_round)
    is_patient = (round - notable_round < schedule.patience) | (schedule.patience == 0)
    return Watch(
        round + 1,
        jnp.where(is_best, round, watch.best_round),
        notable_round,
        first_loss,
        jnp.minimum(loss, watch.best_loss),
        jnp.where(is_notable, loss, watch.notable_loss),
        is_finite,
        is_finite & (round < schedule.last) & is_patient,
    )
