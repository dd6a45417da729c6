"""The loop: take the loss's gradient at the scores, fit a member to it, add that, and repeat."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting import origin
from jaxgd.boosting.learners.protocol import Encoder, Fitted, Fitter
from jaxgd.boosting.objective import Objective, mean, weigh
from jaxgd.boosting.origin import Origin
from jaxgd.boosting.steps import Aim
from jaxgd.runtime import hashing
from jaxgd.runtime.gathering import entry, with_entry

_LONGEST_LOGIT = 8.0  # a pure leaf would go on for ever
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
    origin: Origin
    memory: Any  # the learner's, for each output
    watch: Watch


class Log(NamedTuple):
    members: Any  # (room, outputs, ...)
    losses: Array  # (room, 2): before each round, on the training and the validation rows


def begin(problem: Problem, start: Start) -> State:
    found = origin.find(
        problem.objective, start.offsets.T, start.constant, start.is_sought, problem.is_logit
    )
    scores = (
        start.offsets.T
        + found.constant[:, None]
        + (0 if start.earlier is None else start.earlier.T)
    )
    memory = jax.vmap(lambda _: problem.learner.start(problem.encoder, problem.features))(
        found.constant
    )
    first, unknown = jnp.int32(problem.schedule.first), jnp.full((), np.inf, scores.dtype)
    watch = Watch(first, first, first, unknown, unknown, unknown, jnp.bool(True), jnp.bool(True))
    return State(scores, found, memory, watch)


def advance(problem: Problem, state: State, count: Any) -> tuple[State, Log]:
    """Up to `count` rounds. The last of all only measures the loss."""
    objective, since = problem.objective, state.watch.round
    fit = jax.jit(_fit)  # traced once, for its shapes and for the loop

    def one_round(carried: tuple[State, Log]) -> tuple[State, Log]:
        state, log = carried
        values, slopes = objective.slopes(state.scores)
        values = lax.optimization_barrier(values + 0 * slopes.sum(axis=0))  # one test for both
        held = objective.validation
        losses = jnp.stack(
            [
                mean(w, values)
                for w in (objective.weights, objective.weights if held is None else held)
            ]
        )
        watch, place = _watch(problem, state.watch, losses), state.watch.round - since
        gradient = state.scores, slopes, objective.curvatures(state.scores)

        def one_output(output: Array, carried: tuple[State, Any]) -> tuple[State, Any]:
            state, members = carried
            fitted = fit(problem, state, gradient, output)
            pace, memory = _put((state.origin.pace, state.memory), output, fitted[2:])
            scores = with_entry(state.scores, output, entry(state.scores, output) + fitted.change)
            state = State(scores, state.origin._replace(pace=pace), memory, state.watch)
            return state, jax.tree.map(
                lambda a, b: a.at[place, output].set(b), members, fitted.member
            )

        outputs = watch.is_running * np.int32(objective.outputs)
        state, members = lax.fori_loop(np.int32(0), outputs, one_output, (state, log.members))
        return state._replace(watch=watch), Log(members, with_entry(log.losses, place, losses))

    def is_due(carried: tuple[State, Log]) -> Array:
        return carried[0].watch.is_running & (carried[0].watch.round - since < count)

    member = fit.eval_shape(problem, state, (state.scores,) * 3, jnp.int32(0)).member
    members = jax.tree.map(
        lambda a: jnp.zeros((problem.room, objective.outputs, *a.shape), a.dtype), member
    )
    losses = jnp.full((problem.room, 2), np.nan, state.scores.dtype)
    return lax.while_loop(is_due, one_round, (state, Log(members, losses)))


def _fit(problem: Problem, state: State, gradient: tuple[Array, ...], output: Array) -> Fitted:
    """A member for one output. All the outputs of a round start from the same scores."""
    objective, schedule, (scores, *derivatives) = problem.objective, problem.schedule, gradient
    here, memory, (slopes, curvatures) = jax.tree.map(
        lambda a: entry(a, output), (state.origin, state.memory, derivatives)
    )
    seed, weights = hashing.branch(schedule.seed, state.watch.round), objective.weights
    if schedule.row_share is not None:
        weights *= hashing.uniform(~seed, weights.shape) < schedule.row_share
    curvatures = weigh(weights, jnp.where(here.pace.is_curved, curvatures / here.curvature, 1))
    aim = Aim(
        slopes=weigh(weights, slopes / here.slope),
        curvatures=curvatures,
        metric=curvatures if problem.is_newton else weights,
        counts=(weights > 0).astype(weights.dtype),
        slopes_after=lambda change: weigh(
            weights, objective.slopes_after(scores, output, change) / here.slope
        ),
        pace=here.pace,
        longest=_LONGEST_LOGIT if problem.is_logit else np.inf,
        rate=jnp.where(state.watch.round == 0, schedule.first_rate, schedule.rate),
        seed=hashing.branch(seed, output),
    )
    return problem.learner.fit(problem.encoder, problem.features, aim, memory)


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


def _put(tree: Any, place: Array, new: Any) -> Any:
    return jax.tree.map(lambda all_outputs, one: with_entry(all_outputs, place, one), tree, new)
