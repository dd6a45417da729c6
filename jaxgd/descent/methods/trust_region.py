"""Minimise a quadratic model of the loss within a radius, which follows how well it predicts."""

import abc
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxgd.descent.constraints import Constraints
from jaxgd.descent.method import Method, Move, Point, Trial, rounding
from jaxgd.descent.vectors import once, scalar, select, sums

_MOST_TRIALS = 40


class Plan(NamedTuple):
    step: Array
    length: Array  # in the model's own measure, as the radius is
    gain: Array  # by which the model expects the loss to fall


class State(NamedTuple):
    model: Any
    plan: Plan
    radius: Array
    trials: Array
    first_fun: Array


@dataclass
class TrustRegion(Method):
    constraints: Constraints
    eps: float
    leap = 2  # by which the radius grows after a step that went just as predicted

    @abc.abstractmethod
    def init_model(self, x0: Array) -> Any: ...

    @abc.abstractmethod
    def learn(self, model: Any, trial: Trial, moved: Array) -> tuple[Any, Array]:
        """Take in the trial if the run `moved` there, and give the radius for a start from it."""

    @abc.abstractmethod
    def plan(self, model: Any, point: Point, radius: Array, wanted: Array) -> tuple[Any, Plan]:
        """The next step from `point`. Unless it is `wanted`, any answer will do."""

    def init(self, x0: Array) -> State:
        zero = scalar(0, x0.dtype)
        return State(self.init_model(x0), Plan(jnp.zeros_like(x0), zero, zero), zero, zero, zero)

    def propose(self, state: State, x: Array) -> Array:
        return x + state.plan.step

    def update(self, state: State, point: Point, trial: Trial) -> tuple[State, Move]:
        new, sizes, plan = trial.point, trial.sizes, state.plan
        # Where rounding hides the gain in the loss, the slopes at the two ends still show it.
        gain, noise = point.fun - new.fun, rounding(point, state.first_fun, sizes, self.eps)
        slopes, room = sums(
            select(new.x == point.x, 0, (point.gradient + new.gradient) * (point.x - new.x)),
            jnp.maximum(abs(new.x - point.x) - 2 * self.eps * abs(point.x), 0),
        )
        gain = select(abs(gain) <= noise, slopes / 2, gain)
        ratio = select(trial.finite & (plan.gain > 0), gain / plan.gain, -1)
        accepted = once(trial.is_proposal & trial.finite & (gain > 1e-4 * abs(plan.gain)))
        rejected = trial.is_proposal & ~accepted
        failed = rejected & (~(room > 0) | (state.trials >= _MOST_TRIALS))

        model, first_radius = self.learn(state.model, trial, accepted | trial.is_start)
        grown = plan.length * select(abs(ratio - 1) < 0.01, scalar(self.leap, gain.dtype), 2)
        radius = select(ratio > 0.75, jnp.maximum(state.radius, grown), state.radius)
        shrunk = plan.length * select(state.trials < 4, scalar(0.4, gain.dtype), 0.1)
        radius = select(accepted & (ratio > 0.25), radius, shrunk)
        radius, first_fun = select(
            trial.is_start, (first_radius, new.fun), (radius, state.first_fun)
        )
        wanted = trial.is_start | trial.is_proposal
        model, plan = self.plan(model, select(rejected, point, new), radius, wanted)
        trials = select(rejected & ~failed, state.trials + 1, 0)
        updated = State(model, plan, radius, trials, first_fun)
        return select(wanted, updated, state), Move(accepted, failed)
