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
from jaxgd.descent.vectors import product, scalar, select
from jaxgd.linear.data.features import DenseBlock
from jaxgd.linear.data.table import Rows
from jaxgd.linear.methods import damped, lasso
from jaxgd.linear.methods.epochs import Epoch
from jaxgd.linear.methods.newton import Curvature
from jaxgd.linear.methods.textbook import Terms
from jaxgd.linear.objective import Objective
from jaxgd.linear.whitening import backward, forward
from jaxgd.losses.derivatives import RowLoss
from jaxgd.runtime import across

_SMALL_BATCH = 64


class Stepper(NamedTuple):
    """`x -= rate * root @ root.T @ gradient`, but never past the minimum for the batch itself."""

    loss: RowLoss
    terms: Terms
    root: Array | None  # of the inverse Hessian, as a basis for `forward`; None for the identity
    width: Any

    @property
    def is_diagonal(self) -> bool:
        return self.root is not None and self.root.ndim == 1

    def noise(self, is_moving: Array) -> Any:
        """About the size of batch whose step, at a rate of a half, gains what its noise loses."""
        if self.root is None or not self.is_diagonal:
            return 2 * is_moving.size
        # A parameter is noisy only as far as the rows, and not the penalty, give it curvature.
        return 1 + jnp.sum(is_moving.ravel() * (1 - self.root**2 * self.terms.ridge.ravel()))

    def step(self, x: Array, gradient: Array, rows: Rows, scores: Array, rate: Array) -> Array:
        gradient, root = gradient * self.terms.free, self.root
        if root is None:
            half = direction = gradient
        elif self.is_diagonal:  # only then can there be an L1 term
            root = root.reshape(x.shape)
            moved = lasso.shrink(
                x - rate * root**2 * gradient, rate * root**2 * self.terms.thresholds
            )
            direction = (x - moved) / rate
            half = select(root > 0, direction / root, 0)
        else:
            half = backward(root, gradient.ravel())
            direction = forward(root, half).reshape(x.shape)
        change = rows._replace(offsets=None).scores(direction)
        bends = rows.weigh(self.loss.curvatures(scores, rows.targets, self.width))
        pairs = change[:, :, None] * change[:, None] if self.loss.shape else change**2
        bend = across.total(jnp.sum(bends * pairs)) + jnp.sum(self.terms.ridge * direction**2)
        safe = jnp.fmin(rate, jnp.sum(half**2) / jnp.maximum(bend, 0))
        if self.is_diagonal:
            return select(safe < rate, x - safe * direction, moved)
        return x - safe * direction


class _Anchor(NamedTuple):
    x: Array | None  # None for zero
    gradient: Array  # of the whole objective there
    rate: Array
    batches: Array  # in the epoch


@dataclass
class Svrg:
    objective: Objective
    epoch: Epoch
    width: Any
    standardizes: bool
    is_safeguarded = True

    def init(self, x0: Array) -> Array:
        return scalar(0, np.int32)

    def move(self, number: Array, point: Point, curvature: Curvature) -> tuple[Array, Array]:
        objective, epoch = self.objective, self.epoch._replace(number=number)
        root, size = self._root(curvature), epoch.batch_size
        stepper = Stepper(objective.loss, Terms.of(objective), root, self.width)
        x, gradient = (part.reshape(objective.shape) for part in (point.x, point.gradient))
        batches = (objective.table.sample(epoch.stride, objective.table.size)[0] - 1) // size + 1
        is_moving = (x != 0) | (abs(gradient) > stepper.terms.thresholds)
        rate = curvature.pace * size / (size + stepper.noise(is_moving))
        anchor = _Anchor(x, gradient, rate, batches.astype(x.dtype))
        if root.ndim == 2 and x.ndim == 1 and size < min(_SMALL_BATCH, x.size):
            return number + 1, self._in_the_basis(epoch, stepper, anchor, root)
        moved, _ = epoch.run(Partial(_step, stepper, anchor), x, scalar(0, x.dtype))
        return number + 1, moved.ravel()

    def _in_the_basis(self, epoch: Epoch, stepper: Stepper, anchor: _Anchor, root: Array) -> Array:
        """The same steps, with the rows taken into the basis a leg at a time, which is far cheaper.

        The basis is first turned so that the L2 term is diagonal in it.
        """
        x: Any = anchor.x
        ridge, turn = jnp.linalg.eigh(product(root.T * self.objective.ridge, root))
        root = product(root, turn)

        def view(rows: Rows) -> Rows:
            block = DenseBlock(self.objective.expanded(rows, root))
            return rows._replace(block=block, offsets=rows.scores(x))

        each = jnp.ones_like(x), jnp.maximum(ridge, 0), 0 * x, backward(root, anchor.gradient)
        free, ridge, zeros, gradient = (jnp.pad(a, (0, 1)) for a in each)  # no intercept of its own
        stepper = stepper._replace(terms=Terms(free, ridge, zeros), root=None)
        step = Partial(_step, stepper, anchor._replace(x=None, gradient=gradient))
        return x + forward(root, epoch.run(step, zeros, scalar(0, x.dtype), view)[0][:-1])

    def _root(self, curvature: Curvature) -> Array:
        basis, hessian, _ = curvature
        diagonal = damped.diagonal(hessian)
        if not self.standardizes:  # one rate for all, which the steepest column sets
            sizes = jnp.sum(basis**2, axis=1) if basis.ndim == 2 else basis**2
            rates = self.objective.for_each_score(sizes) / diagonal
            return jnp.full_like(diagonal, jnp.sqrt(rates.min(where=rates > 0, initial=np.inf)))
        if basis.ndim == 1:
            return self.objective.for_each_score(basis) / jnp.sqrt(diagonal)
        return jax.vmap(forward, (None, 1), 1)(basis, inverse_root(hessian))


def inverse_root(matrix: Array) -> Array:
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    return solve_triangular(jnp.linalg.cholesky(matrix), identity, lower=True).T


def _step(stepper: Stepper, anchor: _Anchor, x: Array, count: Array, rows: Rows, _: Array) -> Any:
    def slopes(scores: Any) -> Array:
        return stepper.loss.slopes(scores, rows.targets, stepper.width)[1]

    scores = rows.scores(x)
    before, move = (rows.offsets, x) if anchor.x is None else (rows.scores(anchor.x), x - anchor.x)
    change = across.total(rows.pull_back(rows.weigh(slopes(scores) - slopes(before))))
    gradient = anchor.gradient + change + stepper.terms.ridge * move
    if stepper.is_diagonal:  # progress is slow in some directions, so the rate must stay high
        rate = anchor.rate * jnp.maximum(1 - count / anchor.batches, 1 / anchor.batches)
    else:  # this averages the noise out
        rate = anchor.rate / (1 + anchor.rate * count / 2)
    return stepper.step(x, gradient, rows, scores, rate), count + 1
