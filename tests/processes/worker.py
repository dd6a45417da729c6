"""One of two processes: `worker.py JOB ADDRESS NUMBER FOLDER`. Each has two devices."""

import os
import pickle
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxgd
import jaxgd.linear

SPLIT = 140  # the first process has fewer rows, and lacks a class and a category
TREES = {"n_estimators": 10, "max_depth": 3, "max_features": 0.5}
HEARTBEAT = 10  # seconds


def table():
    random, rows = np.random.default_rng(0), 501
    x = np.sort(random.normal(size=rows))
    kind = np.where(x > 0.5, "new", random.choice(["a", "b"], rows))
    day = np.datetime64("2020-01-01", "s") + random.integers(10**7, size=rows).astype("m8[s]")
    frame = pd.DataFrame({"x": 100 * x, "z": random.normal(size=rows), "kind": kind, "day": day})
    y = x + (kind == "a") + frame["z"].to_numpy() * 0.3 + 0.3 * random.normal(size=rows)
    labels = np.where((x > 0) & (y > 1), "high", np.where(y > -0.7, "middle", "low"))
    return frame, y, labels, np.exp(x)


def models(rows, devices):
    frame, y, labels, weights = (part[rows] for part in table())
    shared = {"devices": devices, "random_state": 0}
    return [
        jaxgd.LinearClassifier(alpha=0.01, class_weight="balanced", **shared).fit(
            frame[["x", "z"]], labels
        ),
        jaxgd.LinearRegressor(solver="sgd", batch_size=100, **shared).fit(
            frame[["x", "z"]], y, weights
        ),
        jaxgd.BoostingRegressor(**TREES, **shared).fit(frame, y, weights),
    ]


def fit(number):
    rows = slice(SPLIT, None) if number else slice(SPLIT)
    X, y = (part[rows] for part in table()[:2])
    X, errors = X[["x", "z"]], []
    for change in (
        lambda: jaxgd.LinearRegressor(devices="all").fit(X, y * (np.nan if number else 1)),
        lambda: jaxgd.LinearRegressor(devices="all", alpha=number).fit(X, y),
        lambda: jaxgd.BoostingRegressor(devices="all").fit(X.iloc[:, ::-1] if number else X, y),
        lambda: jaxgd.BoostingRegressor(devices=3).fit(X, y),
    ):
        try:
            change()
        except (ValueError, RuntimeError) as error:
            errors.append(str(error))
    unseeded = jaxgd.BoostingRegressor(**TREES, devices="all").fit(table()[0][rows], y)
    return errors, models(rows, "all"), unseeded


def die(number):
    """The second process ends without a word, in the midst of a fit that would take hours."""
    if number:
        jaxgd.runtime.progress.Bar.report = lambda *_: os._exit(9)
    X, y = table()[:2]
    endless = {"learning_rate": 1e-9, "max_iter": 10**9, "tol": 0, "progress": True}
    jaxgd.linear.fit(X[["z"]], y, devices="all", **endless)


if __name__ == "__main__":
    job, address, number, folder = sys.argv[1:]
    jax.distributed.initialize(
        address,
        2,
        int(number),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=HEARTBEAT if job == "die" else 100,
    )
    Path(folder, number).write_bytes(pickle.dumps({"fit": fit, "die": die}[job](int(number))))
