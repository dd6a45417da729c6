"""Levenberg-Marquardt, as a trust region that is scaled by the Jacobian's columns (Moré).

The step solves (JᵀJ + λ D²) s = -g, with λ such that ‖D s‖ is about the radius, or 0 if the
Gauss-Newton step is shorter. A parameter that would cross a bound is pinned to it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent import triangular
from jaxgd.descent.method import Point, Trial
from jaxgd.descent.methods.trust_region import Plan, State, TrustRegion
from jaxgd.descent.vectors import length, product, scalar, select, sums
from jaxgd.runtime.looping import when

_ROUNDS = 5  # of the search for λ, which starts from the last step's
_FADING = 0.9  # of D per step, lest the huge columns of a wild start hold the run back for good


class Model(NamedTuple):
    norms: Array  # D: the greatest recent length of each column of the Jacobian
    damping: Array  # λ
    doubted: Array  # the loss where it last objected


class Search(NamedTuple):
    damping: Array
    step: Array  # times D
    pinned: Array
    is_over: Array


@dataclass
class Marquardt(TrustRegion):
    def init_model(self, x0: Array) -> Model:
        return Model(jnp.zeros_like(x0), scalar(0, x0.dtype), scalar(np.inf, x0.dtype))

    def learn(self, model: Model, trial: Trial, moved: Array) -> tuple[Model, Array]:
        new, norms = trial.point, _column_norms(trial.point)
        reach = length(norms * new.x)
        radius = select(reach > 0, reach, lax.sqrt(2 * new.fun))
        norms = select(trial.is_start, norms, jnp.maximum(norms, _FADING * model.norms))
        return model._replace(norms=select(moved, norms, model.norms)), radius

    def object_to(self, state: State, point: Point, wanted: Array) -> tuple[State, Array]:
        """At a minimum the residuals are at right angles to each column, or are mere rounding."""
        norms, model = _column_norms(point), state.model
        slack = 0.01 * lax.sqrt(2 * point.fun) + 64 * self.eps * length(norms * point.x)
        has_gained = point.fun < 0.999 * model.doubted
        objects = wanted & has_gained & (abs(point.jac) > slack * norms).any()
        model = model._replace(doubted=select(objects, point.fun, model.doubted))
        return state._replace(model=model), objects

    def plan(self, model: Model, point: Point, radius: Array, wanted: Array) -> tuple[Model, Plan]:
        x, n, bounds = point.x, point.x.size, self.constraints.bounds
        norms = select(model.norms > 0, model.norms, 1)
        held = self.constraints.blocks(x, -point.gradient)
        factor: Any = point.factor
        columns = jnp.where(held[:, None], 0, factor.T / norms[:, None])
        gradient = point.jac / norms
        least = 0.0 if n <= triangular.MOST_BY_LOOP else self.eps**1.5

        def refine(search: Search) -> Search:
            damping, pinned = jnp.maximum(search.damping, least), search.pinned
            free, fixed, pull = columns, select(pinned, search.step, 0), gradient
            if bounds:
                free = jnp.where(pinned[:, None], 0, columns)
                pull = select(pinned, 0, gradient + product(columns, product(fixed, columns)))
            ridge = lax.sqrt(damping) * jnp.eye(n, dtype=x.dtype)
            inverse = triangular.inverse_factor(lax.concatenate([free, ridge], 1))
            step = -product(product(inverse, pull), inverse)

            # Newton's method on 1 / ‖step‖, which is nearly linear in λ.
            squared, slope = sums(step * step, product(inverse, step) ** 2)
            excess = lax.sqrt(squared) / radius - 1
            is_over = ~(excess > 0.1) & ~((excess < -0.25) & (search.damping > 0))
            better = jnp.maximum(damping + excess * squared / slope, 0)
            step = step * jnp.minimum(1.1 / (excess + 1), 1) + fixed
            damping = select(is_over, search.damping, better)
            if bounds:
                room = [(bound - x) * norms for bound in bounds]
                crosses = is_over & ~pinned & ((step < room[0]) | (step > room[1]))
                step, pinned = select(crosses, jnp.clip(step, *room), step), pinned | crosses
                is_over &= ~crosses.any()
            return Search(damping, step, pinned, is_over)

        search = Search(model.damping, jnp.zeros_like(x), held, ~wanted)
        if n <= triangular.MOST_BY_LOOP:
            search = lax.fori_loop(0, _ROUNDS, lambda _, s: when(~s.is_over, refine, s), search)
        else:  # a library's QR takes longer than a GPU's wait for the host
            search, _ = lax.while_loop(
                lambda c: ~c[0].is_over & (c[1] < _ROUNDS),
                lambda c: (refine(c[0]), c[1] + 1),
                (search, 0),
            )
        step = search.step / norms
        scaled = search.step
        if bounds:  # a little further, lest rounding leave it just short of the bound
            step = select(search.pinned, step * (1 + 16 * np.finfo(x.dtype).eps), step)
            scaled = (self.constraints.clip(x + step) - x) * norms
        slope, bend = sums(gradient * scaled, product(scaled, columns) ** 2)
        damping = select(jnp.isfinite(search.damping), search.damping, 0)
        return model._replace(damping=damping), Plan(step, length(search.step), -slope - bend / 2)


def _column_norms(point: Any) -> Array:
    norms = lax.sqrt(jnp.sum(point.factor**2, axis=0))
    return select(jnp.isfinite(norms), norms, 0)
