"""Stochastic descent without a given rate: variance-reduced (SVRG), and scaled by the curvature.

A batch's gradient is corrected by how far it differed from the full one where the epoch began.
So the noise dies out near the minimum, and the rate need not fall from epoch to epoch.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.tree_util import Partial

from jaxgd.descent.method import Point
from jaxgd.descent.vectors import scalar, select
from jaxgd.linear.data.table import Rows
from jaxgd.linear.methods import epochs, lasso
from jaxgd.linear.methods.newton import Curvature
from jaxgd.linear.methods.textbook import Terms
from jaxgd.linear.objective import Objective
from jaxgd.linear.whitening import backward, forward
from jaxgd.losses.derivatives import RowLoss


class Stepper(NamedTuple):
    """`x -= rate * root @ root.T @ gradient`, but never past the minimum for the batch itself."""

    loss: RowLoss
    terms: Terms
    root: Array  # of the inverse Hessian: a basis as in `Whitening`, for x or for each score
    width: Any

    def step(self, x: Array, gradient: Array, rows: Rows, scores: Array, rate: Array) -> Array:
        gradient, root = (gradient * self.terms.free).ravel(), self.root
        if root.ndim == 2:
            half = backward(root, gradient)
            direction, fall = forward(root, half).reshape(x.shape), jnp.sum(half**2)
        else:
            rates = rate * root**2
            moved = lasso.shrink(
                x.ravel() - rates * gradient, rates * self.terms.thresholds.ravel()
            )
            direction = (x - moved.reshape(x.shape)) / rate
            fall = jnp.sum(select(root > 0, direction.ravel() / root, 0) ** 2)
        change = rows._replace(offsets=None).scores(direction)
        bends = rows.weigh(self.loss.curvatures(scores, rows.targets, self.width))
        pairs = change[:, :, None] * change[:, None] if self.loss.shape else change**2
        bend = jnp.sum(bends * pairs) + jnp.sum(self.terms.ridge * direction**2)
        share = select(rate * bend > fall, fall / (rate * bend), 1)
        if root.ndim == 2:
            return x - share * rate * direction
        return select(share < 1, x - share * rate * direction, moved.reshape(x.shape))


def first_rate(parameters: int, batch_size: int) -> float:
    """Where a whitened step's noise is a fair share of its gain."""
    return 1 / (1 + 2 * parameters / batch_size)


@dataclass
class Svrg:
    objective: Objective
    batch_size: int
    seed: Array | None
    alone: bool
    width: Any
    stride: Any
    scaling: str  # "full", "diagonal" or "none"
    is_safeguarded = True

    def init(self, x0: Array) -> Array:
        return scalar(0, np.int32)

    def move(self, epoch: Array, point: Point, curvature: Curvature) -> tuple[Array, Array]:
        objective, dtype = self.objective, point.x.dtype
        stepper = Stepper(objective.loss, Terms.of(objective), self._root(curvature), self.width)
        x, full = (part.reshape(objective.shape) for part in (point.x, point.gradient))
        batches = ((objective.table.sample(self.stride)[0] - 1) // self.batch_size + 1).astype(
            dtype
        )
        rate = curvature.pace * first_rate(x.size, self.batch_size)
        step = Partial(_step, stepper, x, full, rate, batches)
        order = epochs.Order(self.seed, epoch, self.stride)
        x, _ = epochs.run(
            step,
            x,
            scalar(0, dtype),
            objective.table,
            objective.frame,
            self.batch_size,
            order,
            self.alone,
        )
        return epoch + 1, x.ravel()

    def _root(self, curvature: Curvature) -> Array:
        basis, hessian, _ = curvature
        if self.scaling == "full":
            identity = jnp.eye(len(hessian), dtype=hessian.dtype)
            inverse = solve_triangular(jnp.linalg.cholesky(hessian), identity, lower=True)
            return jax.vmap(forward, (None, 0), 1)(basis, inverse)
        diagonal = jnp.diag(hessian) if hessian.ndim == 2 else hessian
        if basis.ndim == 2:  # the columns are nearly uncorrelated
            sizes = jnp.sum(basis**2, axis=1) / diagonal.mean()
            root = self.objective.for_each_score(jnp.sqrt(sizes))
        else:
            root = self.objective.for_each_score(basis) / jnp.sqrt(diagonal)
        return (
            root
            if self.scaling == "diagonal"
            else 0 * root + root.min(where=root > 0, initial=np.inf)
        )


def _step(
    stepper: Stepper,
    anchor: Array,
    full: Array,
    rate: Array,
    batches: Array,
    x: Array,
    count: Array,
    rows: Rows,
    _: Array,
) -> tuple[Array, Array]:
    def slopes(scores: Array) -> Array:
        return stepper.loss.slopes(scores, rows.targets, stepper.width)[1]

    scores = rows.scores(x)
    change = rows.pull_back(rows.weigh(slopes(scores) - slopes(rows.scores(anchor))))
    gradient = full + change + stepper.terms.ridge * (x - anchor)
    # With the whole Hessian, a rate like 2 / count averages the noise out. With less, progress is
    # slow in some directions, and the rate must stay high for most of the epoch.
    rate *= (
        1 / (1 + rate * count / 2)
        if stepper.root.ndim == 2
        else jnp.maximum(1 - count / batches, 1 / batches)
    )
    return stepper.step(x, gradient, rows, scores, rate), count + 1
