"""`LinearRegressor` and `LinearClassifier`."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if

from jaxgd.estimators import tables, weights
from jaxgd.estimators.base import LinearModel
from jaxgd.linear import Data, Model
from jaxgd.losses import catalog, labels, links

MOST_CLASSES = 10_000
_LARGEST = 1e100


class LinearRegressor(MultiOutputMixin, RegressorMixin, LinearModel):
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
        batch_size: The rows in a step of `"sgd"`. By default 32, or 256 for a large table.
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
        devices: How many devices share the rows. Only one can.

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
            raise ValueError("hinge is a loss for classification. Use LinearClassifier.")
        self.link_ = loss.link
        y = tables.numbers(y, name)
        size = float(max(y.max(initial=0), -y.min(initial=0)))
        if size > _LARGEST or 0 < size < 1 / _LARGEST:  # its square would be out of range
            raise ValueError(f"The size of {name} is {size:.0e}. Rescale it to within 1e±100.")
        return y

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = _described(self.loss).link == "log"
        return tags


@dataclass(eq=False, repr=False)
class LinearClassifier(ClassifierMixin, LinearModel):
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
        classes = known if classes is None else _several(tables.labels(classes)[0])
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(f"classes is {classes}, but was {known} on the last call.")
        return self._partial_fit(Data(X, y, sample_weight, offset), classes)

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """The raw scores: (rows,) for the second of two classes, and otherwise (rows, classes)."""
        return self._scores(X, offset)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        choices = self._choices(X, offset)
        return self.classes_[choices]

    def _choices(self, X: Any, offset: Any) -> np.ndarray:
        scores = self._scores(X, offset)
        return (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)

    def _gives_probabilities(self) -> bool:
        loss = _described(self.loss)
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
        choices, (found, numbers) = self._choices(X, offset), tables.labels(y)
        known = {label: number for number, label in enumerate(self.classes_.tolist())}
        if known.keys().isdisjoint(found.tolist()):
            raise ValueError(f"y holds none of the classes, which are {list(known)}.")
        truth = np.array([known.get(label, -1) for label in found.tolist()])[numbers]
        return accuracy_score(truth, choices, sample_weight=sample_weight)

    def _targets(self, y: Any, finds_classes: bool, name: str) -> np.ndarray:
        classes, numbers = tables.labels(y, None if finds_classes else self.classes_, name)
        self.classes_ = _several(classes)
        self.link_ = labels.read(catalog.as_loss(self.loss), len(classes)).loss.link
        return numbers

    def _weights(self, y: np.ndarray, given: Any, is_whole: bool) -> Any:
        """`is_whole` says that these are all the rows to be fitted."""
        if given is not None and given.min() < 0:
            return given  # to be refused as it is
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            if is_whole:
                self._balance = weights.balanced(y, given, len(self.classes_))
            elif not hasattr(self, "_balance"):
                raise ValueError("partial_fit cannot see what is 'balanced'. Give a dict instead.")
            given = self._balance[y] * (1 if given is None else given)
        elif self.class_weight is not None:
            factors = weights.of_classes(self.class_weight, self.classes_)
            given = factors[y] * (1 if given is None else given)
        if is_whole and given is not None and len(present := np.unique(y[given > 0])) == 1:
            label = self.classes_.tolist()[present[0]]
            raise ValueError(f"Only one class has any weight: {label!r}. A classifier needs two.")
        return given

    def _model(self) -> Model:
        model = Model(self.coef_, self.intercept_)
        return Model(model.coef[0], model.intercept[0]) if len(model.coef) == 1 else model

    def _keep_model(self, model: Model) -> None:
        self.coef_, self.intercept_ = np.atleast_2d(model.coef), np.atleast_1d(model.intercept)


def _several(classes: np.ndarray) -> np.ndarray:
    if len(classes) < 2:
        raise ValueError(f"y holds only one class, {classes.tolist()}. A classifier needs two.")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y holds {len(classes):,} classes, but the limit is {MOST_CLASSES:,}.")
    return classes


def _described(loss: Any) -> catalog.Loss:
    """For questions that must not fail before `fit` has had its say about a wrong `loss`."""
    try:
        return catalog.as_loss(loss)
    except ValueError:
        return catalog.squared_error
