"""Newton's method in a trust region, on products of the Hessian with vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr

from jaxgd.descent import conjugate
from jaxgd.descent.method import Move, Point, Trial, first_step
from jaxgd.descent.methods.trust_region import Plan, State, TrustRegion
from jaxgd.descent.vectors import largest, length, noise, scalar, select, sums
from jaxgd.runtime import survey
from jaxgd.runtime.staging import Staged, stage, trace_around

_STEPS_PER_SCALING = 4


class Model(NamedTuple):
    scale: Array  # of each parameter: the trust region is a ball in these units
    steps: Array
    peak: Array  # the gradient's largest entry so far
    saddle: Array  # the loss where a way down was last found
    escaping: Array  # from there


@dataclass
class Newton(TrustRegion):
    hessian: Callable[[Array, Array], Array]  # (x, vector) -> their product
    leap = 8

    def init_model(self, x0: Array) -> Model:
        zero = scalar(0, x0.dtype)
        return Model(
            jnp.ones_like(x0), scalar(0, np.int32), zero, zero + np.inf, scalar(False, bool)
        )

    def update(self, state: State, point: Point, trial: Trial) -> tuple[State, Move]:
        state, move = super().update(state, point, trial)
        return state, move._replace(insists=state.model.escaping)

    def learn(self, model: Model, trial: Trial, moved: Array) -> tuple[Model, Array]:
        x = trial.point.x
        steps = model.steps + moved.astype(np.int32)
        is_due = moved & (steps % _STEPS_PER_SCALING == 0)
        rounds = select(trial.is_start, conjugate.ROUNDS, is_due.astype(np.int32))
        scale = conjugate.equilibrate(self._hessian_at(x), model.scale, rounds)
        peak = select(moved, jnp.maximum(trial.sizes.jac, model.peak), model.peak)
        model = Model(scale, steps, peak, model.saddle, model.escaping & (trial.is_start | ~moved))
        return model, _first_radius(x, scale)

    def plan(self, model: Model, point: Point, radius: Array, wanted: Array) -> tuple[Model, Plan]:
        return model, self._solve(model, point, radius, wanted)[0]

    def object_to(self, state: State, point: Point, wanted: Array) -> tuple[State, Array]:
        wanted &= point.fun < state.model.saddle - 16 * self.eps * abs(point.fun)
        model = state.model._replace(saddle=point.fun, escaping=scalar(True, bool))
        radius = _first_radius(point.x, model.scale)
        found = self._solve(model, point, radius, wanted)[1]
        return state._replace(model=select(found, model, state.model)), found

    def _hessian_at(self, x: Array) -> conjugate.Matrix:
        """What depends on x alone is computed here, once for all the products."""
        return jax.linearize(lambda vector: self.hessian(x, vector), jnp.zeros_like(x))[1]

    def _solve(self, model: Model, point: Point, radius: Array, wanted: Any) -> tuple[Plan, Array]:
        x, hessian = point.x, self._hessian_at(point.x)
        held = self.constraints.blocks(x, -point.gradient)
        scale = select(held & ~(model.escaping & (point.gradient == 0)), 0, model.scale)

        def matrix(vector: Array) -> Array:
            return select(scale > 0, scale * hessian(scale * vector), 0)

        # Solving ever more exactly as the gradient falls keeps the convergence superlinear.
        tolerance = jnp.clip(lax.sqrt(largest(abs(point.jac))[0] / model.peak), self.eps, 0.1)
        # Where it has vanished, noise stands in. That has a part along any negative curvature,
        # and is so faint that nothing else can carry it to the radius.
        faint = self.eps * radius * select(scale > 0, noise(x), 0)
        b, tolerance = select(
            model.escaping, (faint, self.eps**0.5), (-scale * point.jac, tolerance)
        )
        scaled, gain, curves_down = conjugate.solve(matrix, b, tolerance, radius, wanted)
        step = scale * scaled
        if self.constraints.bounds:
            taken, back = (self.constraints.clip(x + way) - x for way in (step, -step))
            turns = model.escaping & (length(back) > length(taken))  # both ways lead down
            step, taken = select(turns, (-step, back), (step, taken))
            (gain,) = sums(select(taken == 0, 0, -taken * (point.jac + hessian(taken) / 2)))
        return Plan(step, length(scaled), gain), curves_down


def _first_radius(x: Array, scale: Array) -> Array:
    return first_step(length(x)) / largest(scale)[0]


def stage_hessian(loss: ClosedJaxpr) -> Staged:
    """Stage (the leaves of x, those of a vector) -> the leaves of the Hessian's product with it.

    It is traced from the loss as it was written, since staging keeps only first derivatives.
    """

    def product(written: Any, x: list[Array], vector: list[Array]) -> list[Array]:
        gradient = jax.grad(lambda x: written(*x)[0])
        if survey.is_reverse_only(loss):
            return jax.vjp(gradient, x)[1](vector)[0]
        return jax.jvp(gradient, (x,), (vector,))[1]

    return stage(trace_around(product, loss, 2))
