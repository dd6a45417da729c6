"""Boosted stumps as one would write them in NumPy, with histograms by `bincount`."""

import numpy as np

from benchmarks.boosting.entrants import L2

BINS = 256
_EDGE_ROWS = 100_000


def binned(X):
    """(columns, rows), in the integers that `bincount` reads without a copy."""
    edges = np.quantile(X[:_EDGE_ROWS], np.arange(1, BINS) / BINS, axis=0).astype(X.dtype)
    return np.array([np.searchsorted(*pair) for pair in zip(edges.T, X.T, strict=True)])


def boost(codes, y, by_hand, plan):
    """The rows' scores after Newton's steps."""

    def below_and_above(values):
        sums = np.cumsum([np.bincount(column, values, BINS) for column in codes], axis=1)
        return np.array([sums, sums[:, -1:] - sums])

    scores = np.full(len(y), by_hand.constant(y), np.float64)
    for _ in range(plan.rounds):
        slopes, curvatures = map(below_and_above, by_hand.derivatives(scores, y))
        steps = -slopes / (curvatures + L2)
        column, last = divmod((slopes * steps).sum(axis=0).argmin(), BINS)
        scores += np.where(codes[column] <= last, *plan.rate * steps[:, column, last])
    return scores
