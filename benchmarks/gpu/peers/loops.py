"""Linear fits with gradients derived by hand, where `xp` is CuPy or NumPy.

Each returns the coefficients, followed by the intercept, on the host.
"""

import numpy as np

from benchmarks.gpu.arrays import to_host
from benchmarks.linear.problem import LOSSES

SAMPLE = 2**17  # rows, for a Hessian that gains more than a digit a step


def newton(xp, loss, sample, steps, X, y):
    """With the Hessian of the first `sample` rows. For squared error, one Gram matrix serves."""
    X, y, x = xp.asarray(X), xp.asarray(y), np.zeros(X.shape[1] + 1)
    scores, rows = xp.zeros_like(y), X[:sample]
    for step in range(steps):
        if step:
            scores = X @ xp.asarray(x[:-1].astype(np.float32)) + float(x[-1])
        means = LOSSES[loss].mean(scores)
        if step == 0 or loss != "squared_error":
            weights = LOSSES[loss].curvature(means[:sample])
            # At the start all rows weigh the same, which saves a copy of them.
            gram = rows.T @ (rows * weights[:, None]) if step else rows.T @ rows * weights[0]
            sums = _joined(weights @ rows, weights.sum())
            hessian = np.block([[to_host(gram), sums[:-1, None]], [sums]]) / len(rows)
        errors = means - y
        x -= np.linalg.solve(hessian, _joined(errors @ X, errors.sum()) / len(X))
    return x


def descend(xp, loss, rate, columns, batches):
    coef, intercept = xp.zeros(columns, np.float32), xp.zeros((), np.float32)
    for X, y in batches:  # `dot` has less overhead than `@`
        changes = (LOSSES[loss].mean(X.dot(coef) + intercept) - y) * (rate / len(X))
        coef -= changes.dot(X)
        intercept -= changes.sum()
    return _joined(coef, intercept)


def shuffled(X, y, order, together):
    """A batch for each row of `order`. Fetching several `together` saves a GPU launches."""
    for first in range(0, len(order), together):
        rows = order[first : first + together]
        yield from zip(X[rows], y[rows], strict=True)


def _joined(vector, last):
    return np.append(to_host(vector), to_host(last))
