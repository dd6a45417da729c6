"""Boost on from another estimator, whose predictions become offsets."""

from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from jaxgd.estimators import tables
from jaxgd.rows import Data, shifted
from jaxgd.runtime import processes

_LEAST = 1e-12  # probability or mean, whose logarithm is taken


def fit(estimator: Any, given: Data, read: Data) -> Any:
    """On X as it was `given`, with the weights that were `read`, which leave held-out rows out."""
    if processes.count() > 1 and getattr(estimator, "devices", None) in (None, 1):
        raise ValueError(
            f"init={estimator!r} would see the rows of only one process. Use a jaxgd estimator "
            "with the same devices, or pass its predictions as offset."
        )
    if read.sample_weight is None:
        return estimator.fit(given.X, given.y)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(
            f"init={estimator!r} takes no sample_weight, which weights and held-out rows need. "
            "Pass its predictions as offset, or set early_stopping=False."
        )
    return estimator.fit(given.X, given.y, sample_weight=read.sample_weight)


def scores(estimator: Any, X: Any, link: str, offset: Any) -> np.ndarray:
    if hasattr(estimator, "predict_proba"):
        raw = np.log(np.maximum(estimator.predict_proba(X), _LEAST))
        raw = raw[:, 1] - raw[:, 0] if raw.shape[1] == 2 else raw
    elif hasattr(estimator, "decision_function"):
        raw = estimator.decision_function(X)
    else:
        raw = np.asarray(estimator.predict(X))
        rest = np.maximum(1 - raw, _LEAST) if link == "logit" else 1
        raw = raw if link == "identity" else np.log(np.maximum(raw, _LEAST) / rest)
    return shifted(tables.numbers(raw, "What init predicts"), offset)
