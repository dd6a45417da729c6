"""The weighted mean loss and its penalty, as a function of x in a frame."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxgd.descent.method import Point
from jaxgd.descent.vectors import product
from jaxgd.linear import origin
from jaxgd.linear.data.features import DenseBlock, Frame, along_rows
from jaxgd.linear.data.table import Rows, Table
from jaxgd.losses.derivatives import RowLoss


class Figures(NamedTuple):
    """Means over the rows, which a point carries as its `aux`."""

    added: Array  # to the loss, by smoothing its kinks
    squared_slope: Array
    lever: Array  # |slope × score|: times eps, how far the scores' rounding moves the loss


class Objective(NamedTuple):
    """x is flat here, and stands for an array of `shape`, with the intercept last."""

    table: Table
    loss: RowLoss
    frame: Frame | None
    has_intercept: Array  # 1 or 0
    l2: Array  # the penalty's weights, in the user's units
    l1: Array | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.columns + 1, *self.loss.shape

    @property
    def gains(self) -> Array:
        """(columns + 1,): from x to what the penalty reads, which leaves the intercept out."""
        gain = (
            jnp.ones(self.table.columns, self.l2.dtype) if self.frame is None else self.frame.gain
        )
        return jnp.pad(gain, (0, 1))

    @property
    def ridge(self) -> Array:
        """(columns + 1,): the curvature of the L2 term."""
        return (self.l2**0.5 * self.gains) ** 2

    @property
    def thresholds(self) -> Array:
        """The weight of each entry of x in the L1 term."""
        return self.for_each_score((0 if self.l1 is None else self.l1) * self.gains)

    def for_each_score(self, values: Array) -> Array:
        return lax.broadcast_in_dim(values, self.shape, (0,)).ravel()

    def evaluate(
        self,
        x: Array,
        width: Any = None,
        stride: Any = None,
        *,
        judged: bool = False,
        with_care: bool = False,
    ) -> Point:
        """Without the L1 term. `width` is that of the smoothing.

        The figures that only Newton's test reads are zero unless the point is to be `judged`.
        """

        def sums(rows: Rows) -> tuple[Array, Array]:
            scores = rows.scores(x.reshape(self.shape))
            # Kept apart, or XLA would work out the loss again for each sum.
            values, slopes, added = lax.optimization_barrier(
                self.loss.slopes(scores, rows.targets, width)
            )
            each = [values, added, slopes**2, abs(slopes * scores)]
            each = each if judged else each[: 1 if width is None else 2]
            each = [figure.sum(axis=1) if figure.ndim > 1 else figure for figure in each]
            figures = jnp.stack([rows.weigh(figure).sum() for figure in each])
            return figures, rows.pull_back(rows.weigh(slopes), with_care)

        means, gradient = self.table.mean(sums, self.frame, stride)
        fun, *figures = jnp.pad(means, (0, 1 + len(Figures._fields) - len(means)))
        pull = self.for_each_score(self.ridge) * x
        return Point(x, fun + jnp.sum(pull * x) / 2, self.pinned(gradient) + pull, figures)

    def measure(self, x: Array) -> Point:
        """`evaluate`, for the value alone."""
        penalty = jnp.sum(self.for_each_score(self.ridge) * x * x) / 2
        return _value_alone(x, self.mean_loss(x, self.table) + penalty)

    def at_zero(self, x: Array) -> Point:
        """`measure`, for an x of zeros."""
        return _value_alone(x, origin.mean_loss(self.table, self.loss, 0 * x[-1]))

    def pinned(self, gradient: Array) -> Array:
        """`gradient`, flat, and zero for an intercept that is not fitted."""
        free = jnp.pad(
            jnp.ones(self.table.columns, gradient.dtype), (0, 1), constant_values=self.has_intercept
        )
        return (gradient * along_rows(free, gradient)).ravel()

    def mean_loss(self, x: Array, table: Table) -> Array:
        def sums(rows: Rows) -> Array:
            scores = rows.scores(x.reshape(self.shape))
            # A NaN among the features must show, even where a loss or a weight would hide it.
            return rows.weigh(self.loss.slopes(scores, rows.targets)[0]).sum() + (0 * scores).sum()

        return table.mean(sums, self.frame)

    def expanded(self, rows: Rows, basis: Array | None) -> Array:
        """The rows with the intercept's column, in the coordinates of `basis`."""
        assert isinstance(rows.block, DenseBlock)
        if basis is not None and basis.ndim == 2:
            return product(rows.block.rows, basis[:-1]) + self.has_intercept * basis[-1]
        full = jnp.pad(rows.block.rows, ((0, 0), (0, 1)), constant_values=self.has_intercept)
        return full if basis is None else full * basis

    def gram(self, rows: Rows, basis: Array | None, weights: Array) -> Array:
        seen = self.expanded(rows, basis)
        return DenseBlock(seen * weights[:, None]).transposed(seen)

    def hessian(self, x: Array, basis: Array, width: Any, stride: Any) -> Array:
        """The second derivatives with respect to u, where a change of x is `basis @ u`.

        Each row is taken into the basis first. Done to the sum, that would square its condition.
        """
        size, scores = self.shape[0], self.loss.shape

        def sums(rows: Rows) -> Array:
            bends = self._curvatures(rows, x, width)
            if not scores:
                return self.gram(rows, basis, bends)
            seen = self.expanded(rows, basis)

            def of_score(bends: Array) -> Array:
                spread = (seen[:, :, None] * bends[:, None]).reshape(len(seen), -1)
                return DenseBlock(seen).transposed(spread)

            return lax.map(of_score, bends.swapaxes(0, 1)).swapaxes(0, 1).reshape(x.size, x.size)

        square = jnp.diag(basis) if basis.ndim == 1 else basis
        ridge = product(square.T * self.ridge, square).reshape(size, size)
        ridge = jnp.kron(ridge, jnp.eye(scores[0], dtype=x.dtype)) if scores else ridge
        return self.table.mean(sums, self.frame, stride, is_heavy=True) + ridge

    def hessian_diagonal(self, x: Array, basis: Array, width: Any, stride: Any) -> Array:
        def sums(rows: Rows) -> Array:
            bends = self._curvatures(rows, x, width)
            bends = abs(jax.vmap(jnp.diag)(bends)) if self.loss.shape else bends
            return jnp.concatenate([rows.block.total(jnp.square, bends), bends.sum(axis=0)[None]])

        means = self.table.mean(sums, self.frame, stride).ravel()
        return (means + self.for_each_score(self.ridge)) * self.for_each_score(basis**2)

    def _curvatures(self, rows: Rows, x: Array, width: Any) -> Array:
        scores = rows.scores(x.reshape(self.shape))
        return rows.weigh(self.loss.curvatures(scores, rows.targets, width))


def _value_alone(x: Array, fun: Array) -> Point:
    return Point(x, fun, 0 * x, [0 * fun] * len(Figures._fields))


class Parabola(NamedTuple):
    """A quadratic objective, exactly, without its rows."""

    centre: Point
    hessian: Array

    def evaluate(self, x: Array) -> Point:
        move = x - self.centre.x
        change = product(self.hessian, move)
        fun = self.centre.fun + jnp.sum(move * (self.centre.jac + change / 2))
        return Point(x, jnp.maximum(fun, 0), self.centre.jac + change, self.centre.aux)
