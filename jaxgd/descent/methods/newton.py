"""Newton's method in a trust region, on products of the Hessian with vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxgd.descent import conjugate
from jaxgd.descent.method import Point, Trial, first_step
from jaxgd.descent.methods.trust_region import Plan, State, TrustRegion
from jaxgd.descent.vectors import largest, length, noise, scalar, select, sums
from jaxgd.runtime import survey
from jaxgd.runtime.staging import Staged, stage, trace


class Model(NamedTuple):
    scale: Array  # of each parameter: the trust region is a ball in these units
    first_jac: Array  # the gradient's largest entry at the start
    saddle: Array  # the loss where a way down was last found


@dataclass
class Newton(TrustRegion):
    hessian: Callable[[Array, Array], Array]  # (x, vector) -> their product

    def init_model(self, x0: Array) -> Model:
        return Model(jnp.ones_like(x0), scalar(0, x0.dtype), scalar(np.inf, x0.dtype))

    def rescale(self, state: State, sizes: Array, wanted: Array) -> State:
        scale = select(wanted, sizes * (1 / largest(sizes)[0]), state.model.scale)
        return state._replace(model=state.model._replace(scale=scale))

    def learn(self, model: Model, trial: Trial, moved: Array) -> tuple[Model, Array]:
        first_jac = select(trial.is_start, trial.sizes.jac, model.first_jac)
        return model._replace(first_jac=first_jac), first_step(length(trial.point.x))

    def plan(self, model: Model, point: Point, radius: Array, wanted: Array) -> tuple[Model, Plan]:
        # Solving ever more exactly as the gradient falls keeps the convergence superlinear.
        tolerance = jnp.clip(lax.sqrt(largest(abs(point.jac))[0] / model.first_jac), self.eps, 0.01)
        return model, self._solve(model, point, -point.jac, tolerance, radius, wanted)[0]

    def escape(self, state: State, point: Point, wanted: Array) -> tuple[State, Array]:
        """A random right-hand side has a part along any negative curvature, and CG finds that."""
        model, radius = state.model, first_step(length(point.x))
        wanted &= point.fun < model.saddle - 16 * self.eps * abs(point.fun)
        plan, found = self._solve(model, point, None, self.eps**0.5, radius, wanted)
        onward = State(model._replace(saddle=point.fun), plan, radius, 0, state.first_fun)
        return select(found, onward, state), found

    def _solve(
        self, model: Model, point: Point, b: Any, tolerance: Any, radius: Array, wanted: Array
    ) -> tuple[Plan, Array]:
        x = point.x
        # What depends on x alone is computed here, once for all the products.
        hessian = jax.linearize(lambda vector: self.hessian(x, vector), jnp.zeros_like(x))[1]
        scale = select(self.constraints.blocks(x, -point.gradient), 0, model.scale)

        def matrix(vector: Array) -> Array:
            return select(scale > 0, scale * hessian(scale * vector), 0)

        if b is None:  # so faint that only negative curvature can carry it to the radius
            b = self.eps * radius * matrix(noise(x))
        else:
            b = scale * b
        scaled, _, curves_down = conjugate.solve(matrix, b, tolerance, radius, wanted)
        step = scale * scaled
        taken = self.constraints.clip(x + step) - x if self.constraints.bounds else step
        (gain,) = sums(select(taken == 0, 0, -taken * (point.jac + hessian(taken) / 2)))
        return Plan(step, length(scaled), gain), curves_down


def stage_hessian(loss: ClosedJaxpr, leaves: list[Any]) -> Staged:
    """Stage (the leaves of x, those of a vector) -> the leaves of the Hessian's product with it.

    It is traced from the loss as it was written, since staging keeps only first derivatives.
    """
    gradient = jax.grad(lambda x: jaxpr_as_fun(loss)(*x)[0])

    def product(x: list[Array], vector: list[Array]) -> list[Array]:
        if survey.is_reverse_only(loss):
            return jax.vjp(gradient, x)[1](vector)[0]
        return jax.jvp(gradient, (x,), (vector,))[1]

    return stage(trace(product, leaves, leaves)[0])
