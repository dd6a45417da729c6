"""What makes a model of raw scores a regressor."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from jaxgd.estimators import tables
from jaxgd.estimators.base import Estimator, described
from jaxgd.losses import catalog, links

_LARGEST = 1e100


class Regressor(MultiOutputMixin, RegressorMixin, Estimator):
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """On the target's scale."""
        scores = self._scores(X, offset)
        return links.invert(self.link_, scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R²."""
        return r2_score(y, self.predict(X, offset), sample_weight=sample_weight)

    def _targets(self, y: Any, finds_classes: bool, name: str) -> np.ndarray:
        loss = catalog.as_loss(self.loss)
        if loss == catalog.hinge:
            other = type(self).__name__.replace("Regressor", "Classifier")
            raise ValueError(f"hinge is a loss for classification. Use {other}.")
        self.link_ = loss.link
        y = tables.numbers(y, name)
        size = float(max(y.max(initial=0), -y.min(initial=0)))
        if size > _LARGEST or 0 < size < 1 / _LARGEST:  # its square would be out of range
            raise ValueError(f"The size of {name} is {size:.0e}. Rescale it to within 1e±100.")
        return y

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = described(self.loss).link == "log"
        return tags
