"""What makes a model of raw scores a classifier."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from jaxgd.estimators import tables, weights
from jaxgd.estimators.base import Estimator, described
from jaxgd.losses import catalog, labels, links
from jaxgd.runtime import processes
from jaxgd.runtime.gathering import pick

MOST_CLASSES = 10_000


class Classifier(ClassifierMixin, Estimator):
    if TYPE_CHECKING:
        class_weight: Any

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """The raw scores: (rows,) for the second of two classes, and otherwise (rows, classes)."""
        return self._scores(X, offset)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        choices = chosen(self._scores(X, offset))
        return self.classes_[choices]

    def _gives_probabilities(self) -> bool:
        loss = described(self.loss)
        # What the user's own loss gives is known only once the classes are.
        if getattr(self, "link_", loss.link if loss.is_built_in else "logit") != "logit":
            raise AttributeError("This loss gives no probabilities. Use loss='log_loss'.")
        return True

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        return links.log_probabilities(self._scores(X, offset))

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """(rows, classes). It exists only for a loss whose scores are log-odds."""
        return np.exp(self.predict_log_proba(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
        choices, (found, numbers) = chosen(self._scores(X, offset)), tables.labels(y)
        known = {label: number for number, label in enumerate(self.classes_.tolist())}
        if known.keys().isdisjoint(found.tolist()):
            raise ValueError(f"y holds none of the classes, which are {list(known)}.")
        truth = np.array([known.get(label, -1) for label in found.tolist()])[np.asarray(numbers)]
        return accuracy_score(truth, choices, sample_weight=sample_weight)

    def _targets(self, y: Any, finds_classes: bool, name: str) -> np.ndarray:
        classes, numbers = tables.labels(y, None if finds_classes else self.classes_, name)
        if finds_classes and processes.count() > 1:
            everywhere = np.unique(np.hstack(processes.gathered(classes)))
            classes, numbers = tables.labels(y, everywhere, name)
        self.classes_ = several(classes)
        self.link_ = labels.read(catalog.as_loss(self.loss), len(classes)).loss.link
        return numbers

    def _weights(self, y: np.ndarray, given: Any, is_whole: bool) -> Any:
        """`is_whole` says that these are all the rows to be fitted."""
        if given is not None and processes.anywhere(given.min() < 0):
            return given  # to be refused as it is
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            if is_whole:
                self._balance = weights.balanced(y, given, len(self.classes_))
            elif not hasattr(self, "_balance"):
                raise ValueError("partial_fit cannot see what is 'balanced'. Give a dict instead.")
            given = pick(self._balance, y) * (1 if given is None else given)
        elif self.class_weight is not None:
            factors = weights.of_classes(self.class_weight, self.classes_)
            given = pick(factors, y) * (1 if given is None else given)
        if is_whole and given is not None:
            self._require_two_classes(y, given > 0)
        return given

    def _require_two_classes(self, y: Any, counts: Any) -> None:
        xp = y.__array_namespace__()
        ends = xp.where(counts, y, MOST_CLASSES).min(), xp.where(counts, y, -1).max()
        lows, highs = zip(*processes.gathered(tuple(map(int, ends))), strict=True)
        if min(lows) == max(highs):
            label = self.classes_.tolist()[min(lows)]
            raise ValueError(f"Only one class has any weight: {label!r}. A classifier needs two.")


def chosen(scores: np.ndarray) -> np.ndarray:
    """The number of each row's class."""
    return (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)


def several(classes: np.ndarray) -> np.ndarray:
    if len(classes) < 2:
        raise ValueError(f"y holds only one class, {classes.tolist()}. A classifier needs two.")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y holds {len(classes):,} classes, but the limit is {MOST_CLASSES:,}.")
    return classes
