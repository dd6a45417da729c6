"""What the linear regressor and classifier share: from `fit` to `jaxgd.linear`, and back."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import check_is_fitted, check_random_state

from jaxgd import linear
from jaxgd.estimators import faults, tables, weights
from jaxgd.linear import Data, Fit, Model
from jaxgd.linear.data.features import SMALL
from jaxgd.linear.intake import arrays
from jaxgd.linear.settings import Settings
from jaxgd.runtime.intake import is_sparse

_CHECKED_FIRST = 2**22  # numbers in X


@dataclass(eq=False, repr=False)
class LinearModel(BaseEstimator):
    """The parameters are described in `LinearRegressor`."""

    loss: Any = "squared_error"
    solver: str = "auto"
    _: KW_ONLY
    alpha: float = 0.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    standardize: bool | None = None
    learning_rate: Any = None
    optimizer: Any = None
    batch_size: int | None = None
    shuffle: bool = True
    max_iter: int | None = None
    tol: float | None = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    warm_start: bool = False
    progress: bool = False
    random_state: Any = None
    devices: Any = None

    if TYPE_CHECKING:
        coef_: Any
        intercept_: Any
        classes_: Any
        _fit: Fit  # for `partial_fit` to go on from

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Fit the model. If this raises, an earlier fit is left as it was.

        Args:
            X: An array, a list of rows, a pandas or polars table, or a SciPy sparse matrix.
            y: The targets.
            sample_weight: One for each row. Only their ratios matter.
            offset: Added to the raw scores, such as the logarithm of an exposure.
            X_val: With `y_val` and the rest, rows on which to stop early.
        """
        given = Data(X_val, y_val, sample_weight_val, offset_val)
        with self._draft() as draft:
            (fit,) = draft._solve(Data(X, y, sample_weight, offset), given, [self.alpha])
            draft._keep(fit)
        faults.warn(int(fit.status))
        return self

    def path(
        self, X: Any, y: Any, alphas: Any, sample_weight: Any = None, offset: Any = None
    ) -> list[Self]:
        """A fitted copy of this estimator for each of `alphas`, each started from the last."""
        draft, models = clone(self), []
        fits = draft._solve(Data(X, y, sample_weight, offset), Data(None, None), alphas)
        for alpha, fit in zip(alphas, fits, strict=True):
            models.append(copy.copy(draft).set_params(alpha=alpha))
            models[-1]._keep(fit)
            faults.warn(int(fit.status))
        return models

    def _partial_fit(self, data: Data, classes: Any = None) -> Self:
        with self._draft() as draft:
            if classes is not None:
                draft.classes_ = classes
            earlier = self._fit._replace(model=self._model()) if hasattr(self, "_fit") else None
            data = draft._read(data, reset=earlier is None, finds_classes=False)
            settings = draft._settings(check_random_state(self.random_state))
            # Always float64, so that no chunk's type can round off what the others taught.
            with jax.enable_x64(True):
                fit: Any = linear.update(earlier, *data, dtype=np.float64, **settings)
            draft._check(fit, data)
            curve = np.hstack([np.nan, getattr(self, "loss_curve_", []), fit.fun])
            draft._keep(fit._replace(curve=curve, nit=len(curve) - 1))
        return self

    @contextlib.contextmanager
    def _draft(self) -> Iterator[Self]:
        """A copy to work on, which becomes this estimator only if all goes well."""
        draft = copy.copy(self)
        yield draft
        self.__dict__ = draft.__dict__

    def _solve(self, data: Data, given: Data, alphas: Any) -> list[Fit]:
        is_warm = bool(self.warm_start) and hasattr(self, "coef_")
        start, classes = (
            (self._model(), getattr(self, "classes_", None)) if is_warm else (None, None)
        )
        data, random = (
            self._read(data, reset=not is_warm, finds_classes=True),
            check_random_state(self.random_state),
        )
        if classes is not None and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"A warm start needs the earlier classes, {classes}, but y holds {self.classes_}."
            )
        validation = None
        if any(part is not None for part in given):
            if given.X is None or given.y is None:
                raise ValueError("Rows to validate on need both X_val and y_val.")
            validation = self._read(given, reset=False, finds_classes=False, suffix="_val")
        elif self.early_stopping:
            groups = data.y if is_classifier(self) else np.zeros(len(data.y), int)
            shares = weights.hold_out(data.sample_weight, groups, self.validation_fraction, random)
            data, validation = (data._replace(sample_weight=share) for share in shares)

        dtype = _precision(data)
        with jax.enable_x64(dtype == np.float64):
            X, y, *rest = data
            fits = linear.path(
                X,
                y,
                alphas,
                *rest,
                start=start,
                validation=validation,
                dtype=dtype,
                **self._settings(random),
            )
        each = [
            jax.tree.map(lambda leaf, i=i: np.array(leaf[i]), fits) for i in range(len(fits.fun))
        ]
        for fit in each:
            self._check(fit, data)
        return each

    def _read(self, data: Data, reset: bool, finds_classes: bool, suffix: str = "") -> Data:
        if data.y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        X = tables.features(self, data.X, reset)
        # A NaN spoils any fit that reads it, so a large table is searched only after a failure.
        if X.shape[0] * X.shape[1] <= _CHECKED_FIRST or suffix:
            tables.require_finite(self, X, "X" + suffix)
        y = self._targets(data.y, finds_classes, "y" + suffix)
        rest = (tables.numbers(getattr(data, name), name + suffix) for name in Data._fields[2:])
        rest = (a if a is None or a.ndim else np.full(X.shape[0], a) for a in rest)
        data = arrays(Data(X, y, *rest))
        return data._replace(sample_weight=self._weights(data.y, data.sample_weight, finds_classes))

    def _settings(self, random: np.random.RandomState) -> dict[str, Any]:
        if self.devices not in (None, 1) and not (
            self.devices == "all" and jax.device_count() == 1
        ):
            raise ValueError(f"devices is {self.devices!r}, but a fit can use only one device.")
        shared = {name: value for name, value in vars(self).items() if name in Settings._fields}
        classes = len(self.classes_) if is_classifier(self) else None
        key = random.randint(2**32, size=2, dtype=np.uint32)
        return shared | {
            "n_classes": classes,
            "key": key,
            "history": True,
        }

    def _check(self, fit: Fit, data: Data) -> None:
        is_finite = all(np.isfinite(part).all() for part in fit.model)
        if fit.success and is_finite:
            return
        tables.require_finite(self, data.X)
        if not (faults.is_usable(int(fit.status)) and is_finite):
            raise faults.error(int(fit.status))

    def _keep(self, fit: Fit) -> None:
        self._keep_model(fit.model)
        self.n_iter_, self._fit = int(fit.nit), fit._replace(curve=None, validation_curve=None)
        curves = fit.curve, fit.validation_curve
        self.loss_curve_, self.validation_curve_ = (
            None if curve is None else curve[1 : self.n_iter_ + 1].copy() for curve in curves
        )

    def _scores(self, X: Any, offset: Any) -> np.ndarray:
        """In NumPy, which needs no compilation and no copy of X."""
        check_is_fitted(self)
        X, (coef, intercept) = tables.features(self, X, reset=False), self._model()
        step = X.shape[0] if is_sparse(X) else max(SMALL // X.shape[1], 1)
        with np.errstate(invalid="ignore", over="ignore"):
            slabs = (
                [X] if step >= X.shape[0] else (X[i : i + step] for i in range(0, X.shape[0], step))
            )
            scores = np.concatenate([slab @ coef.T for slab in slabs]) + intercept
        if not np.isfinite(scores).all():
            tables.require_finite(self, X)
        if (offset := tables.numbers(offset, "offset")) is None:
            return scores
        if offset.shape not in ((), scores.shape[:1], scores.shape):
            raise ValueError(f"X has {len(scores)} rows, but offset has shape {offset.shape}.")
        return (scores.T + offset.T).T

    def _targets(self, y: Any, finds_classes: bool, name: str) -> np.ndarray:
        raise NotImplementedError

    def _weights(self, y: np.ndarray, given: Any, is_whole: bool) -> Any:
        return given

    def _model(self) -> Model:
        return Model(self.coef_, self.intercept_)

    def _keep_model(self, model: Model) -> None:
        self.coef_, self.intercept_ = model.coef, model.intercept[()]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _precision(data: Data) -> Any:
    """float32 for dense float32 features, unless it would round off what the data holds."""
    if is_sparse(data.X) or data.X.dtype.kind != "f" or data.X.dtype.itemsize > 4:
        return np.float64
    X, y = (array[:: max(len(array) // 256, 1)].astype(np.float64) for array in data[:2])
    with np.errstate(all="ignore"):
        spread = X.std(axis=0)
        is_enough = not np.any((abs(X).max(axis=0) > 1e4 * spread) & (spread > 0))
        if data.y.dtype.kind == "f":
            size = abs(y).max(axis=0)
            is_enough &= bool(np.all((size < 1e3 * y.std(axis=0)) & (size < 1e9) & (size > 1e-9)))
    return np.float32 if is_enough else np.float64
