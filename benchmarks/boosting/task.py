"""Rows to fit and rows to test on, and the one measure of every library's model."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance

_LEAST_CHANCE = 1e-15


class Task(NamedTuple):
    """Labels are numbered from 0. Counts with an exposure are fitted as rates, weighted by it.

    Under Poisson loss that equals an offset of log(exposure), which scikit-learn does not take.
    """

    loss: str  # "squared_error", "log_loss", "poisson" or "pseudo_huber"
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    exposure: np.ndarray | None = None
    exposure_test: np.ndarray | None = None

    def fit(self, estimator):
        if self.exposure is None:
            return estimator.fit(self.X, self.y)
        return estimator.fit(self.X, self.y / self.exposure, sample_weight=self.exposure)

    def predict(self, model, X):
        return model.predict_proba(X) if self.loss == "log_loss" else model.predict(X)

    def test_loss(self, model):
        y, predicted = self.y_test, np.asarray(self.predict(model, self.X_test), np.float64)
        if self.loss == "log_loss":
            return float(-np.log(predicted[np.arange(len(y)), y].clip(_LEAST_CHANCE)).mean())
        if self.loss == "poisson":
            exposure = 1 if self.exposure_test is None else self.exposure_test
            return float(mean_poisson_deviance(y, predicted * exposure))
        squares = (predicted - y) ** 2
        return float(np.mean(np.sqrt(1 + squares) - 1 if self.loss == "pseudo_huber" else squares))

    def with_categories(self, most_levels):
        """Text as pandas categories, or as their numbers where there are too many levels."""
        if not isinstance(self.X, pd.DataFrame):
            return self
        text = self.X.select_dtypes(exclude="number")
        levels = {name: pd.Index(sorted(text[name].dropna().unique())) for name in text}

        def encoded(column, known):
            codes = known.get_indexer(column)  # -1 if missing, or new in the test rows
            if len(known) > most_levels:
                return np.where(codes < 0, np.nan, codes)
            return pd.Categorical.from_codes(codes, np.arange(len(known)))

        X, X_test = (
            table.assign(**{name: encoded(table[name], known) for name, known in levels.items()})
            for table in (self.X, self.X_test)
        )
        return self._replace(X=X, X_test=X_test)
