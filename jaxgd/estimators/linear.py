"""`LinearRegressor` and `LinearClassifier`."""

import copy
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted, check_random_state

from jaxgd import linear
from jaxgd.estimators import faults, tables
from jaxgd.estimators.base import Estimator, precision
from jaxgd.estimators.classifier import Classifier, several
from jaxgd.estimators.regressor import Regressor
from jaxgd.linear import Data, Fit, Model
from jaxgd.linear.data.features import SMALL
from jaxgd.linear.settings import Settings
from jaxgd.rows import shifted
from jaxgd.runtime import cache
from jaxgd.runtime.devices import off_the_users_mesh
from jaxgd.runtime.intake import is_sparse

_CHECKED_FIRST = 2**22  # numbers in X


@dataclass(eq=False, repr=False)
class LinearModel(Estimator):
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
        with draft._draft() as solving:
            fits = solving._solve(Data(X, y, sample_weight, offset), Data(None, None), alphas)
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

    def _solve(self, data: Data, given: Data, alphas: Any) -> list[Fit]:
        is_warm = bool(self.warm_start) and hasattr(self, "coef_")
        start, random = self._model() if is_warm else None, check_random_state(self.random_state)
        data, validation = self._rows(data, given, is_warm, lambda _: self.early_stopping, random)

        dtype = precision(data)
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

    def _features(self, X: Any, reset: bool, name: str) -> Any:
        X = tables.features(self, X, reset)
        # A NaN spoils any fit that reads it, so a large table is searched only after a failure.
        if X.shape[0] * X.shape[1] <= _CHECKED_FIRST or name != "X":
            tables.require_finite(self, X, name)
        return X

    def _settings(self, random: np.random.RandomState) -> dict[str, Any]:
        shared = {name: value for name, value in vars(self).items() if name in Settings._fields}
        classes = len(self.classes_) if is_classifier(self) else None
        key = random.randint(2**32, size=2, dtype=np.uint32)
        return shared | {
            "n_classes": classes,
            "key": key,
            "history": True,
        }

    def _check(self, fit: Fit, data: Data) -> None:
        is_finite = all(np.isfinite(np.asarray(part)).all() for part in fit.model)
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

    @off_the_users_mesh()
    def _scores(self, X: Any, offset: Any) -> np.ndarray:
        """In NumPy, which needs no compilation and no copy of X, unless X is on a device."""
        check_is_fitted(self)
        X, (coef, intercept) = tables.features(self, X, reset=False), self._model()
        if isinstance(X, jax.Array):
            with jax.enable_x64(np.float64 in (X.dtype, coef.dtype)):
                model = Model(coef.astype(np.result_type(X.dtype, coef)), intercept)
                scores = np.array(cache.call(linear.predict, model, X))
        else:
            scores = _in_slabs(X, coef.T) + intercept
        if not np.isfinite(scores).all():
            tables.require_finite(self, X)
        return shifted(scores, jax.device_get(tables.numbers(offset, "offset")))

    def _model(self) -> Model:
        return Model(self.coef_, self.intercept_)

    def _keep_model(self, model: Model) -> None:
        self.coef_, self.intercept_ = model.coef, model.intercept[()]


@np.errstate(invalid="ignore", over="ignore")
def _in_slabs(X: Any, coef: Any) -> np.ndarray:
    step = X.shape[0] if is_sparse(X) else max(SMALL // X.shape[1], 1)
    slabs = [X] if step >= X.shape[0] else (X[i : i + step] for i in range(0, X.shape[0], step))
    return np.concatenate([slab @ coef for slab in slabs])


class LinearRegressor(Regressor, LinearModel):
    """A linear model of one or more targets, under any loss.

    It minimises `weighted mean loss + alpha * (l1_ratio * ‖w‖₁ + (1 - l1_ratio) / 2 * ‖w‖²)`, with
    `w` in the units of X and the intercept free.

    Args:
        loss: `"squared_error"`, `"absolute_error"`, `"huber"`, `"quantile"`, `"poisson"`,
            `"gamma"`, `"tweedie"`, a loss from `jaxgd.losses`, or `loss(prediction, target)`.
        solver: `"batch"` steps on the full gradient and `"sgd"` on batches of rows. `"auto"` takes
            the fastest way to the optimum.
        alpha: The weight of the penalty.
        l1_ratio: From 0, for ridge, to 1, for the lasso.
        fit_intercept: Whether to fit one.
        standardize: Whether to centre and scale inside the solver. It changes the steps, and not
            the objective. By default it is on unless a rate or an optimizer is given.
        learning_rate: A number, `(t0, t1)` for `t0 / (t + t1)` at step t, or an optax schedule.
            Each gives the textbook steps, from zero. By default the rate comes from the curvature.
        optimizer: Any optax transformation, in place of a rate.
        batch_size: The rows in a step of `"sgd"`. By default 32, or 256 for a large table, and
            up to 16,384 on a GPU.
        shuffle: Whether each epoch takes the rows in a new order.
        max_iter: The most steps, by default 10,000; for `"sgd"` the most epochs, by default 1000.
        tol: Stop once the objective is an estimated `tol` times itself above its minimum. With 0,
            all of `max_iter` is used.
        early_stopping: Whether to hold out rows, and stop when their loss no longer falls.
        validation_fraction: The share of rows to hold out.
        n_iter_no_change: How many steps or epochs to wait for a new low on those rows.
        warm_start: Whether `fit` starts from the last fit.
        progress: Whether to show a progress bar.
        random_state: Fixes the shuffles and the held-out rows.
        devices: How many devices share the rows: a count, or `"all"`.

    Attributes:
        coef_: (features,), or (targets, features).
        intercept_: A number, or (targets,).
        n_iter_: The steps or epochs taken.
        loss_curve_: The objective after each.
        validation_curve_: Likewise the mean loss of the validation rows, if there are any.

    >>> import jaxgd
    >>> model = jaxgd.LinearRegressor().fit([[0], [1], [2]], [4, 7, 10])
    >>> print(model.coef_.round(6), model.intercept_.round(6))
    [3.] 4.0
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Take one epoch of stochastic descent over these rows, whatever `solver` is."""
        return self._partial_fit(Data(X, y, sample_weight, offset))


@dataclass(eq=False, repr=False)
class LinearClassifier(Classifier, LinearModel):
    """A linear model of two or more classes, under any loss.

    Its other parameters and attributes are those of `LinearRegressor`.

    Args:
        loss: `"log_loss"`, which is multinomial for more than two classes; `"hinge"`, which sets
            each class against the rest; or `loss(score, label)` on the raw score.
        class_weight: A weight for each label, as a dict, or `"balanced"`.

    Attributes:
        classes_: The labels, sorted.
        coef_: (1, features) for two classes, and otherwise (classes, features).

    >>> import jaxgd
    >>> model = jaxgd.LinearClassifier().fit([[0], [0], [0], [1], [1], [1]], list("aababb"))
    >>> print(model.predict([[0], [1]]), model.predict_proba([[1]]).round(3))
    ['a' 'b'] [[0.333 0.667]]
    """

    loss: Any = "log_loss"
    class_weight: Any = field(default=None, kw_only=True)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """As for the regressor. The first call must list all the `classes` that will occur."""
        known = getattr(self, "classes_", None)
        if classes is None and known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        classes = known if classes is None else several(tables.labels(classes)[0])
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(f"classes is {classes}, but was {known} on the last call.")
        return self._partial_fit(Data(X, y, sample_weight, offset), classes)

    def _model(self) -> Model:
        model = Model(self.coef_, self.intercept_)
        return Model(model.coef[0], model.intercept[0]) if len(model.coef) == 1 else model

    def _keep_model(self, model: Model) -> None:
        self.coef_, self.intercept_ = np.atleast_2d(model.coef), np.atleast_1d(model.intercept)
