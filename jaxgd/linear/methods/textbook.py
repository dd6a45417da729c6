"""Stochastic descent at the user's own rate, or by their optax optimizer."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.tree_util import Partial

from jaxgd.descent.method import Method, Move, Point, Trial
from jaxgd.descent.vectors import scalar, select
from jaxgd.linear.data.table import Rows
from jaxgd.linear.methods import epochs, lasso
from jaxgd.linear.model import Model
from jaxgd.linear.objective import Objective
from jaxgd.runtime.staging import Function, trace


class Rule(NamedTuple):
    """A step from x and its gradient, without the L1 term. Both are (columns + 1, *score)."""

    init: Function  # x -> state
    step: Function  # (x, gradient, thresholds, state) -> x, state


def stage(rate: Any, optimizer: Any, has_l1: bool, shape: tuple[int, ...], dtype: Any) -> Rule:
    def by_rate(x: Array, gradient: Array, thresholds: Array, count: Array) -> tuple[Array, Array]:
        size = jnp.asarray(rate(count) if callable(rate) else rate, dtype)
        moved = x - size * gradient
        return lasso.shrink(moved, size * thresholds) if has_l1 else moved, optax.safe_increment(
            count
        )

    def by_optimizer(x: Array, gradient: Array, thresholds: Array, state: Any) -> tuple[Array, Any]:
        # An optimizer has no one rate for a proximal step, so it gets the L1 term's slope.
        gradient += thresholds * jnp.sign(x) if has_l1 else 0
        change, new = optimizer.update(as_model(gradient), state, as_model(x))
        change = jnp.concatenate([change.coef.T, change.intercept[None]])
        return x + change.astype(dtype), optax.tree.cast_like(new, state)

    def as_model(x: Array) -> Model:
        return Model(x[:-1].T, x[-1])

    def init(x: Array) -> Any:
        state = np.int32(0) if optimizer is None else optimizer.init(as_model(x))
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)

    x = jax.ShapeDtypeStruct(shape, dtype)
    step = by_rate if optimizer is None else by_optimizer
    return Rule(Function.of(init, x), Function.of(step, x, x, x, trace(init, x)[1]))


class Terms(NamedTuple):
    """What a step needs of the objective, each shaped like x."""

    free: Array  # zero for an intercept that is not fitted
    ridge: Array
    thresholds: Array

    @staticmethod
    def of(objective: Objective) -> "Terms":
        free = objective.pinned(jnp.ones(objective.shape, objective.l2.dtype))
        terms = free, objective.for_each_score(objective.ridge), objective.thresholds
        return Terms(*(term.reshape(objective.shape) for term in terms))


@dataclass
class Steps(Method):
    """The rule on the full gradient."""

    objective: Objective
    rule: Rule
    searches, is_slow = False, True

    def init(self, x0: Array) -> tuple[Array, Any]:
        return x0, self.rule.init(x0.reshape(self.objective.shape))

    def propose(self, state: tuple[Array, Any], x: Array) -> Array:
        return state[0]

    def update(self, state: Any, point: Point, trial: Trial) -> tuple[Any, Move]:
        inputs = trial.point.x, trial.point.gradient, self.objective.thresholds
        x, memory = self.rule.step(*(a.reshape(self.objective.shape) for a in inputs), state[1])
        move = Move(trial.is_proposal & trial.finite, trial.is_proposal & ~trial.finite)
        return select(move.accepted | trial.is_start, (x.ravel(), memory), state), move


@dataclass
class Epochs:
    """The rule on batch after batch."""

    objective: Objective
    rule: Rule
    epoch: epochs.Epoch
    is_safeguarded = False

    def init(self, x0: Array) -> tuple[Array, Any]:
        return scalar(0, np.int32), self.rule.init(x0.reshape(self.objective.shape))

    def move(self, state: tuple[Array, Any], point: Point, _: Any) -> tuple[Any, Array]:
        (number, memory), objective = state, self.objective
        step = Partial(_step, objective.loss, self.rule, Terms.of(objective))
        epoch = self.epoch._replace(number=number)
        x, memory = epoch.run(step, point.x.reshape(objective.shape), memory)
        return (number + 1, memory), x.ravel()


def _step(loss: Any, rule: Rule, terms: Terms, x: Array, memory: Any, rows: Rows, _: Array) -> Any:
    gradient = epochs.gradient(loss, x, rows) * terms.free + terms.ridge * x
    return rule.step(x, gradient, terms.thresholds, memory)


class _Ahead(NamedTuple):
    mover: tuple[Array, Any]
    proposal: Array


@dataclass
class Untested(Method):
    """So many epochs, with no test of optimality."""

    mover: Epochs
    maxiter: Array
    searches = False

    def init(self, x0: Array) -> _Ahead:
        return _Ahead(self.mover.init(x0), x0)

    def propose(self, state: _Ahead, x: Array) -> Array:
        return state.proposal

    def update(self, state: _Ahead, point: Point, trial: Trial) -> tuple[_Ahead, Move]:
        goes_on = trial.finite & (state.mover[0] < self.maxiter)
        inputs = state.mover, trial.point, None
        state = _Ahead(*lax.cond(goes_on, self.mover.move, lambda s, p, _: (s, p.x), *inputs))
        return state, Move(trial.is_proposal & trial.finite, trial.is_proposal & ~trial.finite)
