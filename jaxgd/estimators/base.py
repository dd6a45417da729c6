"""What all the estimators share: reading the rows, and fitting without harm to an earlier fit."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from jaxgd.estimators import tables, weights
from jaxgd.losses import catalog
from jaxgd.rows import Data, arrays
from jaxgd.runtime import devices, processes
from jaxgd.runtime.intake import is_sparse


class Estimator(BaseEstimator):
    """A kind of model gives `_features` and `_scores`; a regressor or classifier, the rest."""

    if TYPE_CHECKING:
        loss: Any
        devices: Any
        validation_fraction: float
        classes_: Any
        link_: str

    @contextlib.contextmanager
    def _draft(self) -> Iterator[Self]:
        """A copy to work on, which becomes this estimator only if all goes well."""
        draft = copy.copy(self)
        with devices.using(self.devices):
            if processes.count() > 1:
                processes.require_equal(processes.plain(self.get_params(deep=False)))
            yield draft
        self.__dict__ = draft.__dict__

    def _rows(
        self, data: Data, given: Data, is_warm: bool, holds_out: Callable[[Data], Any], random: Any
    ) -> tuple[Data, Data | None]:
        """The rows to fit, and those to validate on: the `given` ones, or some held out."""
        classes = getattr(self, "classes_", None) if is_warm else None
        data = self._read(data, reset=not is_warm, finds_classes=True)
        if classes is not None and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"A warm start needs the earlier classes, {classes}, but y holds {self.classes_}."
            )
        if any(part is not None for part in given):
            if given.X is None or given.y is None:
                raise ValueError("Rows to validate on need both X_val and y_val.")
            return data, self._read(given, reset=False, finds_classes=False, suffix="_val")
        if not holds_out(data):
            return data, None
        groups = np.asarray(data.y) if is_classifier(self) else np.zeros(len(data.y), int)
        fitted, held = weights.hold_out(
            data.sample_weight, groups, self.validation_fraction, random
        )
        return data._replace(sample_weight=fitted), data._replace(sample_weight=held)

    def _read(self, data: Data, reset: bool, finds_classes: bool, suffix: str = "") -> Data:
        if data.y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        X = self._features(data.X, reset, "X" + suffix)
        y = self._targets(data.y, finds_classes, "y" + suffix)
        rest = (tables.numbers(getattr(data, name), name + suffix) for name in Data._fields[2:])
        rest = (a if a is None or a.ndim else np.full(X.shape[0], a) for a in rest)
        data = arrays(Data(X, y, *rest))
        return data._replace(sample_weight=self._weights(data.y, data.sample_weight, finds_classes))

    def _features(self, X: Any, reset: bool, name: str) -> Any:
        raise NotImplementedError

    def _scores(self, X: Any, offset: Any) -> np.ndarray:
        raise NotImplementedError

    def _targets(self, y: Any, finds_classes: bool, name: str) -> np.ndarray:
        raise NotImplementedError

    def _weights(self, y: np.ndarray, given: Any, is_whole: bool) -> Any:
        return given

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def precision(data: Data) -> Any:
    """float32 for dense float32 features, unless it would round off what the data holds."""
    return np.float32 if all(processes.gathered(_suits_float32(data))) else np.float64


def _suits_float32(data: Data) -> bool:
    if is_sparse(data.X) or data.X.dtype.kind != "f" or data.X.dtype.itemsize > 4:
        return False
    X, y = (np.asarray(array[:: max(len(data.y) // 256, 1)], np.float64) for array in data[:2])
    with np.errstate(all="ignore"):
        spread = X.std(axis=0)
        is_enough = not np.any((abs(X).max(axis=0) > 1e4 * spread) & (spread > 0))
        if data.y.dtype.kind == "f":
            size = abs(y).max(axis=0)
            is_enough &= bool(np.all((size < 1e3 * y.std(axis=0)) & (size < 1e9) & (size > 1e-9)))
    return is_enough


def described(loss: Any) -> catalog.Loss:
    """For questions that must not fail before `fit` has had its say about a wrong `loss`."""
    try:
        return catalog.as_loss(loss)
    except ValueError:
        return catalog.squared_error
