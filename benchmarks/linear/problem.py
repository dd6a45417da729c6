"""A table with its optimum and its textbook rates, found in float64 and without jaxgd."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.linear.data import DataError, blocks

GAP = 1e-3  # a run has arrived once its loss is within this share of the least
_NEWTON_STEPS = 100


class Loss(NamedTuple):
    value: Callable  # of scores and targets
    mean: Callable  # of scores. The slope is this less the target
    curvature: Callable  # of means
    most_curvature: float


LOSSES = {
    "squared_error": Loss(lambda s, y: (s - y) ** 2 / 2, lambda s: s, np.ones_like, 1.0),
    "log_loss": Loss(
        lambda s, y: np.logaddexp(0, (1 - 2 * y) * s),
        lambda s: 0.5 + 0.5 * np.tanh(0.5 * s),  # the logistic function, without overflow
        lambda p: p * (1 - p),
        0.25,
    ),
}


class Problem(NamedTuple):
    """A model is a pair `(coef, intercept)`."""

    X: np.ndarray
    y: np.ndarray
    loss: str
    least: float
    at_zero: float  # the loss where descent starts
    curvature: float  # the most that the mean loss can have
    row_curvature: float  # the most that one row's loss can have
    noise: float  # the mean square of one row's gradient, at the optimum

    def astype(self, dtype):
        """Widening changes no value, so the optimum stands."""
        X, y = (array.astype(dtype, casting="safe", copy=False) for array in (self.X, self.y))
        return self._replace(X=X, y=y)

    def excess(self, model):
        """The model's loss above the least, as a share of the least."""
        return mean_loss(self.X, self.y, self.loss, model) / self.least - 1

    def rate(self, batch_size=None):
        """A constant rate: 1 / curvature, or less where a batch's noise would bar the target."""
        if batch_size is None:
            return 1 / self.curvature
        size = min(batch_size, len(self.X))
        stable = 1 / (self.curvature + self.row_curvature / size)
        # A constant rate levels off rate * noise / (4 * size) above the least: half of the gap.
        return min(stable, 2 * size * GAP * self.least / self.noise) if self.noise else stable


def solved(X, y, loss):
    at_zero = mean_loss(X, y, loss, (np.zeros(X.shape[1]), 0))
    (coef, intercept), least = optimum(X, y, loss)
    if not least > 1e-12 * at_zero:
        raise DataError(
            f"A linear model fits these {len(X):,} rows perfectly, so there is no optimal loss to "
            f"come within {GAP:.1%} of. Use more rows, or fewer features."
        )
    gram, longest, noise = 0, 0, 0
    for block in blocks(X):
        rows = _with_ones(X[block], 0)
        lengths = np.einsum("ij,ij->i", rows, rows)
        slopes = LOSSES[loss].mean(rows @ np.append(coef, intercept)) - y[block]
        gram += rows.T @ rows
        longest, noise = max(longest, lengths.max()), noise + slopes**2 @ lengths
    most = LOSSES[loss].most_curvature
    figures = most * np.linalg.eigvalsh(gram)[-1] / len(X), most * longest, noise / len(X)
    return Problem(X, y, loss, least, at_zero, *map(float, figures))


def mean_loss(X, y, loss, model):
    coef, intercept = (np.asarray(part, np.float64) for part in model)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = (LOSSES[loss].value(X[b] @ coef + intercept, y[b]).sum() for b in blocks(X))
        return float(sum(sums) / len(X))


def optimum(X, y, loss):
    """The best model and its loss, by Newton's method on centred columns."""
    centre = X.mean(axis=0, dtype=np.float64)

    def model(x):
        return x[:-1], x[-1] - centre @ x[:-1]

    x = np.zeros(X.shape[1] + 1)
    value = first = mean_loss(X, y, loss, model(x))
    for _ in range(_NEWTON_STEPS):
        step, gain = _newton_step(X, y, LOSSES[loss], centre, x)
        while gain > 1e-10 * value and not (new := mean_loss(X, y, loss, model(x - step))) < value:
            step, gain = step / 2, gain / 2
        if gain <= 1e-10 * value or value <= 1e-14 * first:
            return model(x), value
        x, value = x - step, new
    raise DataError(f"Newton's method did not find the optimum in {_NEWTON_STEPS} steps.")


def _newton_step(X, y, loss, centre, x):
    """The step, and the fall in loss that it promises."""
    gradient, hessian = 0, 0
    for block in blocks(X):
        rows = _with_ones(X[block], centre)
        means = loss.mean(rows @ x)
        gradient += (means - y[block]) @ rows
        rows *= np.sqrt(loss.curvature(means))[:, None]
        hessian += rows.T @ rows
    # Scaled, so that lstsq drops constant and duplicate columns but not merely small ones.
    scale = np.sqrt(np.diag(hessian))
    scale[scale == 0] = 1
    step = np.linalg.lstsq(hessian / scale / scale[:, None], gradient / scale)[0] / scale
    return step, gradient @ step / (2 * len(X))


def _with_ones(X, centre):
    rows = np.ones((len(X), X.shape[1] + 1))
    np.subtract(X, centre, out=rows[:, :-1])
    return rows
