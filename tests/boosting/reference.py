"""Tables, and boosting in plain NumPy that tries every split.

Each new loss, depth or number of columns costs a compilation, so most tests share those here.
"""

import dataclasses
import itertools

import jax
import numpy as np
from scipy.special import expit, softmax

from jaxgd import BoostingClassifier, BoostingRegressor, boosting

SETTINGS = {
    "n_estimators": 30,
    "learning_rate": 0.1,
    "max_depth": 3,
    "max_features": 1.0,
    "subsample": 1.0,
    "l2_regularization": 1.0,
    "min_samples_leaf": 5,
}


def regressor(loss="squared_error", **settings):
    return BoostingRegressor(loss, **SETTINGS | {"random_state": 0} | settings)


def classifier(loss="log_loss", **settings):
    return BoostingClassifier(loss, **SETTINGS | {"random_state": 0} | settings)


def fit(*data, **settings):
    return boosting.fit(*data, **SETTINGS | settings)


def signal(X):
    return 2 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 0] * (X[:, 2] > 0)


def regression(rows=500, seed=0, noise=0.3):
    """A column has about 60 values, so bins lose nothing."""
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (rows, 3))
    X = np.round(X * 15) / 15
    return X, signal(X) + noise * random.normal(size=rows)


def classification(rows=500, classes=2, seed=0):
    X, y = regression(rows, seed, noise=2.5)
    return X, np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)


def uneven_weights(rows=500):
    return np.random.default_rng(1).uniform(0.2, 3, rows)


def with_holes(X, share=0.15):
    return np.where(np.random.default_rng(2).random(X.shape) < share, np.nan, X)


def member(model, round):
    """A model of this round alone."""
    members = jax.tree.map(lambda part: part[round : round + 1], model.members)
    return dataclasses.replace(model, members=members, rounds=1, constant=0 * model.constant)


def smallest_leaf(model, X):
    each = (boosting.scores(member(model, round), X) for round in range(model.rounds))
    return min(np.unique(values, return_counts=True)[1].min() for values in each)


def squared(scores, y):
    return scores - y, np.ones_like(scores)


def logistic(scores, y):
    return expit(scores) - y, expit(scores) * expit(-scores)


def poisson(scores, y):
    return np.exp(scores) - y, np.exp(scores)


def multinomial(scores, y):
    chances = softmax(scores, axis=1)
    return chances - np.eye(scores.shape[1])[y], chances * (1 - chances)


def sides(column, is_categorical=False):
    """(splits, rows): who goes left, in every split of a column."""
    values, is_missing = np.unique(column[~np.isnan(column)]), np.isnan(column)
    if is_categorical:
        subsets = itertools.product([False, True], repeat=len(values))
        lefts = np.array([np.isin(column, values[list(subset)]) for subset in subsets])
    else:
        lefts = column <= values[:, None]
    return np.concatenate([lefts, lefts | is_missing])


def best_split(X, slopes, curvatures, l2, least, categorical=()):
    """Who goes left, or None if no split gains anything."""
    lefts = np.concatenate([sides(c, place in categorical) for place, c in enumerate(X.T)])
    lefts = lefts[(lefts.sum(axis=1) >= least) & ((~lefts).sum(axis=1) >= least)]
    merits = sum((side @ slopes) ** 2 / (side @ curvatures + l2) for side in (lefts, ~lefts))
    if merits.max(initial=0) <= slopes.sum() ** 2 / (curvatures.sum() + l2):
        return None
    return lefts[merits.argmax()]


def leaves(X, rows, depth, slopes, curvatures, *rules):
    """The rows of each leaf."""
    left = best_split(X[rows], slopes[rows], curvatures[rows], *rules) if depth else None
    if left is None:
        return [rows]
    below = (leaves(X, rows[side], depth - 1, slopes, curvatures, *rules) for side in (left, ~left))
    return list(itertools.chain(*below))


def boost(derivatives, X, y, start, weights=None, step="newton", categorical=(), **settings):
    """The scores of the training rows. `start` holds their first ones."""
    settings = SETTINGS | settings
    weights = np.ones(len(y)) if weights is None else weights
    rows, scores = np.flatnonzero(weights), np.array(start, float)
    weights = weights / weights[rows].mean()
    by_output = scores.reshape(len(y), -1).T

    def weighted():
        return [d.reshape(len(y), -1).T * weights for d in derivatives(scores, y)]

    penalties = settings["l2_regularization"] * weighted()[1].sum(axis=1) / len(rows)
    for _ in range(settings["n_estimators"]):
        for output, slopes, curvatures, l2 in zip(by_output, *weighted(), penalties, strict=True):
            metric = (curvatures, l2)
            if step == "gradient":
                metric = (weights, settings["l2_regularization"])
            rules = *metric, settings["min_samples_leaf"], categorical
            for leaf in leaves(X, rows, settings["max_depth"], slopes, *rules):
                newton = -slopes[leaf].sum() / (curvatures[leaf].sum() + l2)
                output[leaf] += settings["learning_rate"] * newton
    return scores


def least_squares(X, y, weights=None, **settings):
    start = np.full(len(y), np.average(y, weights=weights))
    return boost(squared, X, y, start, weights, **settings)
