"""Small problems, and their answers by NumPy and SciPy.

Each count of columns is compiled anew, so nearly all tests use these three.
"""

import numpy as np
import pytest
from scipy import optimize, sparse, special

SOLVERS = ["auto", "batch", "sgd"]
TRUTH = np.array([2, -1, 0.5])
GAP = {"auto": 1e-8, "batch": 1e-8, "sgd": 1e-4}  # allowed above a smooth minimum, as its share
ERROR = {"auto": 1e-7, "batch": 1e-5, "sgd": 5e-3}  # allowed in a coefficient of about 1

must_converge = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
each_solver = pytest.mark.parametrize("solver", SOLVERS)


def regression(rows=500, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    return X, X @ TRUTH + 0.1 * random.normal(size=rows)


def classification(classes=2, rows=500, seed=0):
    """Labels drawn from a softmax, so that the classes overlap."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    scores = X @ (0.8 * np.cos(np.outer([1, 2, 3], np.arange(classes))))
    return X, np.argmax(scores + random.gumbel(size=scores.shape), axis=1)


def counts(rows=500, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    return X, random.poisson(np.exp(0.3 * X @ TRUTH + 0.5)).astype(float)


def uneven_weights(rows=500):
    return np.random.default_rng(1).integers(0, 4, rows).astype(float)


def squared(score, y):
    return (score - y) ** 2 / 2


def huber(score, y, delta=1.0):
    return special.huber(delta, score - y)


def pinball(score, y, level):
    return np.maximum(level * (y - score), (level - 1) * (y - score))


def poisson(score, y):
    return special.kl_div(y, np.exp(score))


def gamma(score, y):
    return score - np.log(y) + y * np.exp(-score) - 1


def tweedie(score, y, power=1.5):
    a, b = 1 - power, 2 - power
    return y**b / (a * b) - y * np.exp(a * score) / a + np.exp(b * score) / b


def log_loss(score, y):
    if score.ndim == 1:
        return np.logaddexp(0, score) - y * score
    return special.logsumexp(score, axis=1) - score[np.arange(len(y)), y]


def hinge(score, y):
    return np.maximum(1 - (2 * y - 1) * score, 0)


def parameters(model):
    """(columns + 1, *score), with the intercept last."""
    return np.squeeze(np.vstack([np.atleast_2d(model.coef_).T, np.ravel(model.intercept_)]))


def scores(x, X):
    return X @ x[:-1] + x[-1]


def objective(x, loss, X, y, alpha=0.0, l1_ratio=0.0, weights=None):
    penalty = l1_ratio * abs(x[:-1]).sum() + (1 - l1_ratio) / 2 * (x[:-1] ** 2).sum()
    return np.average(loss(scores(x, X), y), weights=weights) + alpha * penalty


def ridge(X, y, alpha=0.0, weights=None):
    """The parameters with the least squared error and L2 penalty."""
    weights = np.ones(len(y)) if weights is None else weights
    centre, mean = (np.average(a, axis=0, weights=weights) for a in (X, y))
    roots, columns = np.sqrt(weights / weights.sum()), X.shape[1]
    rows = np.vstack([(X - centre) * roots[:, None], alpha**0.5 * np.eye(columns)])
    coef = np.linalg.lstsq(rows, np.append((y - mean) * roots, np.zeros(columns)))[0]
    return np.append(coef, mean - centre @ coef)


def smooth_optimum(loss, X, y, alpha=0.0, weights=None, shape=()):
    """By SciPy's BFGS on finite differences. `shape` is that of one row's score."""
    shape = X.shape[1] + 1, *shape
    return optimize.minimize(
        lambda x: objective(x.reshape(shape), loss, X, y, alpha, weights=weights),
        np.zeros(shape).ravel(),
        jac="3-point",
        options={"gtol": 1e-10},
    ).x.reshape(shape)


def least_pinball(X, y, level, l1=0.0):
    return _linear_program(X, y, np.full(len(y), level), np.full(len(y), 1 - level), l1)


def least_hinge(X, y, l1=0.0):
    return _linear_program(X, 2.0 * y - 1, 1.0 * y, 1.0 - y, l1)


def _linear_program(X, y, if_low, if_high, l1):
    """The least objective, where a score costs so much for each unit below or above its target."""
    A, slack = np.column_stack([X, np.ones(len(y))]), sparse.eye_array(len(y))
    penalty = np.append(np.full(X.shape[1], l1), 0)
    costs = np.concatenate([penalty, penalty, if_low / len(y), if_high / len(y)])
    rows = sparse.hstack([sparse.csr_array(A), sparse.csr_array(-A), slack, -slack])
    return optimize.linprog(costs, A_eq=rows, b_eq=y).fun


def kkt_violation(x, X, slopes, alpha, l1_ratio):
    """The largest entry of the shortest subgradient, given the loss's slope at each row."""
    coef, l1 = x[:-1], alpha * l1_ratio
    gradient = X.T @ slopes / len(slopes) + alpha * (1 - l1_ratio) * coef
    left = np.where(coef == 0, np.maximum(abs(gradient) - l1, 0), gradient + l1 * np.sign(coef))
    return max(abs(left).max(), abs(slopes.mean(axis=0)).max())
