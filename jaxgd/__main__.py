"""A short tour: `python -m jaxgd`."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.datasets import load_breast_cancer, make_friedman1

import jaxgd

PENALTY = 1e-3
RATE, STEPS = 0.5, 5000
ROWS, FEATURES, PASSES = 20_000, 20, 3
RATES = {ROWS: 0.15, 1: 0.0002}  # by batch size; noisier steps must be shorter


def logistic_loss(w: Any, rows: Any, labels: Any, penalty: Any = PENALTY) -> jax.Array:
    scores = rows @ w
    return jnp.mean(jnp.logaddexp(0, scores) - labels * scores) + penalty / 2 * w @ w


def descend_in_numpy(w: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    for _ in range(STEPS):
        errors = 1 / (1 + np.exp(-(rows @ w))) - labels
        w = w - RATE * (errors @ rows / len(labels) + PENALTY * w)
    return w


def timed(run: Callable[[], Any]) -> tuple[Any, str]:
    """What `run` returns, and how long its first and its later calls take."""
    times = []
    for _ in range(4):
        began = time.perf_counter()
        output = jax.block_until_ready(run())
        times.append(1000 * (time.perf_counter() - began))
    return output, f"{times[0]:9.1f} ms{statistics.median(times[1:]):9.1f} ms"


def show_minimize() -> None:
    features, labels = load_breast_cancer(return_X_y=True)
    rows = np.column_stack([(features - features.mean(0)) / features.std(0), np.ones(len(labels))])
    train, test = (rows[::2], labels[::2]), (rows[1::2], labels[1::2])
    train = np.ascontiguousarray(train[0]), train[1].astype(float)
    start = np.zeros(rows.shape[1])
    print("Logistic regression on the Wisconsin breast cancer data, from scikit-learn:")
    print(f"{len(train[1])} rows to fit, {len(test[1])} to test, {start.size} weights, float64.\n")

    def fit(**options: Any) -> jax.Array:
        return jaxgd.minimize(logistic_loss, start, train, **options).x

    runs: dict[str, Callable[[], Any]] = {
        f"NumPy, {STEPS} steps of descent": lambda: descend_in_numpy(start, *train),
        "jaxgd, the same steps": lambda: fit(method="gd", learning_rate=RATE, tol=0, maxiter=STEPS),
        "jaxgd, defaults (L-BFGS)": fit,
    }
    print(f"{'':30}{'first call':>12}{'later':>12}{'loss':>14}{'test accuracy':>16}")
    for name, run in runs.items():
        w, times = timed(run)
        accuracy = np.mean((test[0] @ w > 0) == test[1])
        print(f"{name:30}{times}{logistic_loss(w, *train):14.9f}{accuracy:16.1%}")

    penalties = jnp.logspace(-4, 0, 100)
    sweep = jax.jit(jax.vmap(lambda p: jaxgd.minimize(logistic_loss, start, (*train, p))))
    results, times = timed(lambda: sweep(penalties))
    print(f"{'jaxgd, 100 penalties by vmap':30}{times}   {results.success.sum()} converged")

    print("\nA first call includes compilation. A run that fails says why; with a rate of 5000:")
    print(jaxgd.minimize(logistic_loss, start, train, method="gd", learning_rate=5000).message)


def regress_in_numpy(X: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
    w, random = np.zeros(FEATURES), np.random.default_rng(0)
    for _ in range(PASSES):
        order = random.permutation(ROWS) if size < ROWS else slice(None)
        batches = X[order].reshape(-1, size, FEATURES), y[order].reshape(-1, size)
        for rows, targets in zip(*batches, strict=True):
            w -= RATES[size] / size * (rows.dot(w) - targets).dot(rows)
    return w


def regress_in_jaxgd(X: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
    method: dict[str, Any] = (
        {"solver": "sgd", "batch_size": size} if size < ROWS else {"solver": "batch"}
    )
    model = jaxgd.LinearRegressor(
        **method,
        learning_rate=RATES[size],
        fit_intercept=False,
        max_iter=PASSES,
        tol=0,
        random_state=0,
    )
    return np.asarray(model.fit(X, y).coef_)


def show_batch_against_sgd() -> None:
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, FEATURES)) + 0.5 * random.normal(size=(ROWS, 1))
    y = X @ random.normal(size=FEATURES) + random.normal(size=ROWS)
    least = np.linalg.lstsq(X, y)[1][0]
    print(f"\nBatch against stochastic descent: {PASSES} passes of linear regression over")
    print(f"{ROWS:,} made-up rows of {FEATURES} correlated features, float64.\n")
    print(f"{'':30}{'first call':>12}{'later':>12}{'loss above the optimum':>30}")
    for size in RATES:
        method = "batch" if size == ROWS else "single rows"
        for name, regress in ("NumPy", regress_in_numpy), ("jaxgd", regress_in_jaxgd):
            w, times = timed(partial(regress, X, y, size))
            print(f"{f'{name}, {method}':30}{times}{np.sum((X @ w - y) ** 2) / least - 1:30.2%}")
    print("\nFor the whole benchmark, in a clone: python -m benchmarks.linear --help")


def show_boosting() -> None:
    X, y = make_friedman1(2 * ROWS, noise=1, random_state=0)
    spoilt = np.where(np.arange(ROWS) % 50, y[:ROWS], 1000)
    print(f"\nBoosting: 100 trees of depth 3 on {ROWS:,} rows of Friedman's first function,")
    print("with one target in 50 spoilt. The noise alone makes an error of 0.80.\n")
    print(f"{'':30}{'first call':>12}{'later':>12}{'mean test error':>30}")
    losses = {
        "squared error": "squared_error",
        "log1p(error²), as a lambda": lambda prediction, t: jnp.log1p((prediction - t) ** 2),
    }
    for name, loss in losses.items():
        model = jaxgd.BoostingRegressor(loss, n_estimators=100, learning_rate=0.2, max_depth=3)
        _, times = timed(partial(model.fit, X[:ROWS], spoilt))
        print(f"{name:30}{times}{np.mean(abs(model.predict(X[ROWS:]) - y[ROWS:])):30.2f}")


def main() -> None:
    device = jax.devices()[0]
    print(f"jaxgd on {device.device_kind} ({device.platform}), jax {jax.__version__}\n")
    show_minimize()
    show_batch_against_sgd()
    show_boosting()


if __name__ == "__main__":
    with jax.enable_x64(True):
        main()
