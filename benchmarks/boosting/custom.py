"""Losses of the user's own: one line for jaxgd, and derivatives by hand for the peers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import logit

from benchmarks import timing
from benchmarks.boosting import numpy_booster, race
from benchmarks.boosting.entrants import OURS, Entrant, with_jaxgd, with_lightgbm, with_xgboost
from benchmarks.boosting.fits import LOGISTIC, SMALL, SMALL_TREES
from benchmarks.boosting.race import STUMPS, TREES, Case
from benchmarks.boosting.synthetic import Synthetic, outliers

NUMPY_ROUNDS = 10


class ByHand(NamedTuple):
    constant: Callable  # targets -> the score to start from
    derivatives: Callable  # (scores, targets) -> slopes and curvatures


def _sigmoid(scores):
    return 1 / (1 + np.exp(-scores))  # faster than SciPy's expit


def _logistic(scores, y):
    chances = _sigmoid(scores)
    return chances - y.astype(scores.dtype, copy=False), chances * (1 - chances)


def _pseudo_huber(scores, y):
    errors = scores - y
    squares = 1 + errors * errors
    inverse = 1 / np.sqrt(squares)
    return errors * inverse, inverse / squares


LAMBDAS = {
    "log_loss": lambda score, label: jnp.logaddexp(0, score) - label * score,
    "pseudo_huber": lambda prediction, target: jnp.sqrt(1 + (prediction - target) ** 2) - 1,
}
BY_HAND = {
    "log_loss": ByHand(lambda y: logit(y.mean()), _logistic),
    "pseudo_huber": ByHand(np.median, _pseudo_huber),
}


class CustomPeer:
    """A peer's regressor under a custom objective, started from a good constant as jaxgd is."""

    def __init__(self, build, loss, plan, **options):
        self.by_hand = BY_HAND[loss]
        self.build = partial(build, "custom", plan, **options)

    def fit(self, X, y):
        self.constant = float(self.by_hand.constant(y))
        self.model = self.build(
            objective=lambda y, scores: self.by_hand.derivatives(scores + self.constant, y)
        ).fit(X, y)
        return self

    def predict(self, X):
        return self.model.predict(X) + self.constant

    def predict_proba(self, X):
        return _sigmoid(np.outer(self.predict(X), [-1, 1]))


LAMBDA = {"jaxgd": Entrant(lambda loss, plan: with_jaxgd(loss, plan, loss=LAMBDAS[loss]))}
WITH_BUILT_IN = LAMBDA | {"jaxgd, built-in": OURS["jaxgd"]}
PEERS = {
    "LightGBM, custom": Entrant(partial(CustomPeer, with_lightgbm)),
    "XGBoost, custom": Entrant(partial(CustomPeer, with_xgboost)).given(base_score=0),
}
PROBLEMS = {
    "trees, logistic": partial(Case, LOGISTIC, TREES, 3, WITH_BUILT_IN, PEERS),
    "stumps, logistic": partial(Case, LOGISTIC, STUMPS, 3, WITH_BUILT_IN, PEERS),
    "stumps, logistic, against NumPy": partial(Case, LOGISTIC, STUMPS, 20, LAMBDA, {}),
    "trees, pseudo-Huber": partial(Case, Synthetic(outliers), TREES, 3, LAMBDA, PEERS),
    "small trees": partial(Case, SMALL, SMALL_TREES, None, WITH_BUILT_IN, PEERS),
    "small stumps": partial(Case, SMALL, STUMPS, None, LAMBDA, {}),
}


def run(case, pace):
    """A case that names no peers is set against the NumPy booster."""
    result = race.run(case, pace)
    if not case.peers:
        name = f"NumPy, scaled from {NUMPY_ROUNDS} rounds"
        result["figures"][name] = {"seconds": _numpy_seconds(case), "loss": None}
    return result


def _numpy_seconds(case):
    task, few = case.source.load(), case.plan._replace(rounds=NUMPY_ROUNDS)
    binning, codes = timing.once(partial(numpy_booster.binned, task.X))
    rounds, _ = timing.once(partial(numpy_booster.boost, codes, task.y, BY_HAND[task.loss], few))
    return binning + rounds * case.plan.rounds / few.rounds
