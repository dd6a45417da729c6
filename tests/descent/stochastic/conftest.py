"""One small regression for most tests, so that they share compiled loops."""

import jax
import numpy as np
import optax
import pytest

from jaxgd import minimize_stochastic
from jaxgd.descent.stochastic.shuffle import shuffled


class Regression:
    def __init__(self):
        random = np.random.default_rng(0)
        self.X = random.integers(-2, 3, size=(50, 3)).astype(np.float32)
        self.y = np.float32(self.X @ [2, -1, 0.5] + 0.1 * random.normal(size=50))
        self.data, self.x0 = (self.X, self.y), np.zeros(3, np.float32)
        self.batches = [(self.X[i : i + 8], self.y[i : i + 8]) for i in range(0, 50, 8)]

    @staticmethod
    def loss(w, batch):
        X, y = batch
        return ((X @ w - y) ** 2).mean() / 2

    def gradient(self, w, rows=slice(None)):
        X, y = self.X[rows], self.y[rows]
        return X.T @ (X @ w - y) / len(y)

    def fit(self, x0=None, data=None, *, loss=None, rate=0.02, **options):
        defaults = {"epochs": 3, "optimizer": optax.sgd(rate, momentum=0.5), "key": 7}
        x0, data = self.x0 if x0 is None else x0, self.data if data is None else data
        options = defaults | {"batch_size": 8} | options
        return minimize_stochastic(loss or self.loss, x0, data, **options)

    def by_hand(self, shuffle=True):
        """What `fit` should do: the point after each step, and each epoch's mean loss."""
        w, velocity, points, losses = np.zeros(3), 0, [], np.zeros(3)
        for epoch in range(3):
            order = np.arange(50)
            if shuffle:
                order = np.asarray(shuffled(order, 50, jax.random.PRNGKey(7), np.int32(epoch)))
            for rows in np.split(order, range(8, 50, 8)):
                losses[epoch] += self.loss(w, (self.X[rows], self.y[rows])) * len(rows) / 50
                velocity = 0.5 * velocity + self.gradient(w, rows)
                w = w - 0.02 * velocity
                points.append(w)
        return np.array(points), losses


@pytest.fixture
def problem():
    return Regression()
