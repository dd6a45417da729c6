"""The problems that are timed: a JAX loss and, for most, a NumPy one with its gradient."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from scipy.special import expit, log_softmax
from sklearn.datasets import load_digits

from benchmarks import mgh


class Problem(NamedTuple):
    loss: Callable  # (x, *data) -> scalar
    start: np.ndarray
    data: tuple[Any, ...] = ()
    by_hand: Callable | None = None  # (x, *data) -> (loss, gradient), in NumPy
    reference_steps: int | None = None  # with many minima: aim for SciPy's loss after so many

    def on_device(self):
        return self.loss, jnp.asarray(self.start), jax.device_put(self.data)


class MissingDataError(Exception):
    pass


def data_folder(wanted):
    if "JAXGD_DATA" not in os.environ:
        raise MissingDataError(f"set JAXGD_DATA to a folder with {wanted}")
    return Path(os.environ["JAXGD_DATA"])


def standard(name, copies=1, spread=0.1):
    """A problem of Moré, Garbow and Hillstrom; copies start apart, or they would move as one."""
    start = np.tile(mgh.PROBLEMS[name].start, copies)
    if copies > 1:
        start += spread * np.random.default_rng(0).normal(size=start.size)
    return Problem(mgh.PROBLEMS[name].loss, start)


def chained_rosenbrock(size):
    def loss(x):
        return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def by_hand(x):
        valley, offset = x[1:] - x[:-1] ** 2, 1 - x[:-1]
        gradient = np.append(-400 * x[:-1] * valley - 2 * offset, 0)
        gradient[1:] += 200 * valley
        return 100 * valley @ valley + offset @ offset, gradient

    return Problem(loss, np.tile([-1.2, 1.0], size // 2), by_hand=by_hand)


def denoising(size):
    """Smoothed total variation of a noisy signal."""

    def loss(x, signal):
        return jnp.sum(jnp.sqrt(0.01 + jnp.diff(x) ** 2)) + jnp.sum((x - signal) ** 2) / 2

    def by_hand(x, signal):
        jumps, error = np.diff(x), x - signal
        lengths = np.sqrt(0.01 + jumps**2)
        return lengths.sum() + error @ error / 2, error - np.diff(np.pad(jumps / lengths, 1))

    return Problem(loss, np.zeros(size), (np.random.default_rng(0).normal(size=size),), by_hand)


def logistic_loss(w, features, labels):
    scores = features @ w
    return jnp.mean(jnp.logaddexp(0, scores) - labels * scores) + 0.5e-4 * w @ w


def logistic(file, target, standardise=True):
    def by_hand(w, features, labels):
        scores = features @ w
        loss = np.mean(np.logaddexp(0, scores) - labels * scores) + 0.5e-4 * w @ w
        return loss, (expit(scores) - labels) @ features / len(labels) + 1e-4 * w

    table = pd.read_csv(data_folder(f"tabular/{file}") / "tabular" / file)
    labels = pd.factorize(table.pop(target), sort=True)[0].astype(float)
    if standardise:
        numbers = table.select_dtypes("number")
        table[numbers.columns] = (numbers - numbers.mean()) / numbers.std()
    features = np.column_stack([pd.get_dummies(table).to_numpy(float), np.ones(len(table))])
    data = np.ascontiguousarray(features), labels
    return Problem(logistic_loss, np.zeros(features.shape[1]), data, by_hand)


def network():
    """One hidden layer of 16 tanh units on scikit-learn's digits."""

    def layers(w):
        return w[:1024].reshape(64, 16), w[1024:1040], w[1040:1200].reshape(16, 10), w[1200:]

    def loss(w, images, labels):
        first, first_bias, second, second_bias = layers(w)
        scores = jnp.tanh(images @ first + first_bias) @ second + second_bias
        return 5e-4 * w @ w - jnp.sum(labels * jax.nn.log_softmax(scores)) / len(labels)

    def by_hand(w, images, labels):
        first, first_bias, second, second_bias = layers(w)
        hidden = np.tanh(images @ first + first_bias)
        logs = log_softmax(hidden @ second + second_bias, axis=1)
        outer = (np.exp(logs) - labels) / len(labels)
        inner = outer @ second.T * (1 - hidden**2)
        parts = images.T @ inner, inner.sum(0), hidden.T @ outer, outer.sum(0)
        gradient = np.concatenate([part.ravel() for part in parts]) + 1e-3 * w
        return 5e-4 * w @ w - np.sum(labels * logs) / len(labels), gradient

    images, digits = load_digits(return_X_y=True)
    start = 0.1 * np.random.default_rng(0).normal(size=1210)
    return Problem(loss, start, (images / 16, np.eye(10)[digits]), by_hand, reference_steps=200)


def many_starts(lanes):
    starts = np.random.default_rng(0).uniform(-2, 2, (lanes, 10))
    return Problem(mgh.PROBLEMS["rosenbrock"].loss, starts)


def many_fits(lanes):
    random = np.random.default_rng(0)
    features = random.normal(size=(lanes, 100, 5))
    scores = np.einsum("lrc,lc->lr", features, random.normal(size=(lanes, 5)))
    labels = (random.random(scores.shape) < expit(scores)).astype(float)
    return Problem(logistic_loss, np.zeros((lanes, 5)), (features, labels))


SINGLE = {
    "Rosenbrock": lambda: standard("rosenbrock"),
    "Wood": lambda: standard("wood"),
    "Broyden tridiagonal": lambda: standard("broyden_tridiagonal"),
    "chained Rosenbrock": lambda: chained_rosenbrock(100),
    "extended Powell": lambda: standard("powell_singular", 250),
    "denoising, small": lambda: denoising(10**4),
    "extended Rosenbrock": lambda: standard("rosenbrock", 50_000),
    "denoising, large": lambda: denoising(10**6),
    "logistic, spambase": lambda: logistic("spambase.csv.gz", "spam"),
    "logistic, raw spambase": lambda: logistic("spambase.csv.gz", "spam", standardise=False),
    "logistic, adult": lambda: logistic("adult.csv.gz", "income"),
    "neural network": network,
}
MANY = {
    "100 Rosenbrock starts": lambda: many_starts(100),
    "2000 Rosenbrock starts": lambda: many_starts(2000),
    "2000 logistic fits": lambda: many_fits(2000),
}
FIRST = {
    name: SINGLE[name]
    for name in ("Rosenbrock", "chained Rosenbrock", "logistic, spambase", "neural network")
}
REPEATED = {  # each makes a function that gives fresh options
    "L-BFGS": lambda: dict,
    "gd, a new rate": lambda: lambda: {"method": "gd", "learning_rate": np.random.uniform(1, 2)},
    "a fresh optax.adam": lambda: lambda: {"method": optax.adam(np.random.uniform(0.1, 0.2))},
}
PLAIN = {"100,000 steps": lambda: 10**5, "1,000,000 steps": lambda: 10**6}
MEMORY = {"denoising, large": SINGLE["denoising, large"]}
