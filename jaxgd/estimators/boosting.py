"""`BoostingRegressor` and `BoostingClassifier`."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_random_state

from jaxgd import boosting
from jaxgd.boosting import limits
from jaxgd.boosting.settings import Settings, whole
from jaxgd.estimators import first_model, schema, tables
from jaxgd.estimators.base import Estimator, precision
from jaxgd.estimators.classifier import Classifier, chosen
from jaxgd.estimators.regressor import Regressor
from jaxgd.losses import links
from jaxgd.rows import Data, floats
from jaxgd.runtime import processes
from jaxgd.runtime.devices import off_the_users_mesh

_MOST_ROUNDS, _USUAL_ROUNDS = 2000, 100  # with early stopping, and without
_ROWS_TO_SPARE = 1000  # from which some are held out unasked
_USUAL_SHARE, _ROWS_TO_VARY = 0.5, 100  # of the columns, and from how many rows
# For a table too small to show when to stop.
_CAUTIOUS = {"n_estimators": 200, "max_features": 0.4, "l2_regularization": 5}


class _Fitted(Estimator):
    """What a fit leaves, apart from the parameters."""

    model_: boosting.Model
    init_: Any
    loss_curve_: np.ndarray
    validation_curve_: np.ndarray | None
    _kinds: dict[int, Any]  # of the columns that are not plain numbers
    _seed: np.ndarray  # kept, so that a warm start holds out the same rows


@dataclass(eq=False, repr=False)
class BoostedModel(_Fitted):
    """The parameters are described in `BoostingRegressor`."""

    loss: Any = "squared_error"
    n_estimators: int | None = None
    learning_rate: float = 0.1
    max_depth: int = 6
    _: KW_ONLY
    learner: Any = "tree"
    step: str = "newton"
    init: Any = "constant"
    n_outputs: int | None = None
    l2_regularization: float | None = None
    min_samples_leaf: int | None = None
    subsample: float = 1.0
    max_features: float | None = None
    max_bins: int = 255
    splits: str = "auto"
    categorical_features: Any = None
    monotonic_cst: Any = None
    early_stopping: Any = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int = 20
    warm_start: bool = False
    progress: bool = False
    random_state: Any = None
    devices: Any = None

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
        """Fit the model. If this raises, or is interrupted, an earlier fit is left as it was.

        Args:
            X: An array, a list of rows, a pandas or polars table, or a SciPy sparse matrix.
            y: The targets.
            sample_weight: One for each row. Only their ratios matter.
            offset: Added to the raw scores, such as the logarithm of an exposure.
            X_val: With `y_val` and the rest, rows on which to stop early.
        """
        with self._draft() as draft:
            draft._boost(
                Data(X, y, sample_weight, offset), Data(X_val, y_val, sample_weight_val, offset_val)
            )
        return self

    def encode(self, X: Any) -> np.ndarray:
        """X as the numbers that `model_` reads, for `jaxgd.boosting.predict` in your own code."""
        check_is_fitted(self)
        return np.asarray(floats(self._features(X, reset=False, name="X")))

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        return boosting.importances(self.model_)

    def _boost(self, given: Data, given_validation: Data) -> None:
        limits.refuse_large_table(given.X)
        if self.early_stopping not in ("auto", True, False):
            raise ValueError(
                f"early_stopping must be 'auto', True or False, not {self.early_stopping!r}."
            )
        is_warm = bool(self.warm_start) and hasattr(self, "model_")
        if not is_warm:
            self._seed = check_random_state(self.random_state).randint(
                2**32, size=2, dtype=np.uint32
            )
        random = np.random.RandomState(self._seed)
        data, validation = self._rows(given, given_validation, is_warm, self._holds_out, random)
        if not is_warm:
            self.init_ = (
                None
                if isinstance(self.init, str)
                else first_model.fit(clone(self.init), given, data)
            )
        if self.init_ is not None:
            data = data._replace(offset=self._offset(given.X, data.offset))
            if validation is not None:
                is_held_out = given_validation.X is None
                offset = (
                    data.offset
                    if is_held_out
                    else self._offset(given_validation.X, validation.offset)
                )
                validation = validation._replace(offset=offset)

        start = self.model_ if is_warm else None
        done = 0 if start is None else int(start.rounds)
        dtype = precision(data) if start is None else start.constant.dtype
        with jax.enable_x64(dtype == np.float64):
            settings = self._settings(data, done, stops=validation is not None)
            fit = boosting.fit(*data, start=start, validation=validation, dtype=dtype, **settings)
        self._keep(fit, done)

    def _holds_out(self, data: Data) -> bool:
        if self.early_stopping != "auto":
            return bool(self.early_stopping)
        return self.n_estimators is None and _counted(data) >= _ROWS_TO_SPARE

    def _defaults(self, data: Data, stops: bool) -> dict[str, Any]:
        """Varied trees generalise better but gain less each, so not if the rounds are given."""
        rows, rounds = _counted(data), _MOST_ROUNDS if stops else _USUAL_ROUNDS
        is_free = self.n_estimators is None and self.learner == "tree" and self.max_depth != 1
        if not is_free or rows < _ROWS_TO_VARY:
            return {"n_estimators": rounds, "max_features": 1.0}
        if stops or rows >= _ROWS_TO_SPARE:
            return {"n_estimators": rounds, "max_features": _USUAL_SHARE}
        return _CAUTIOUS

    def _settings(self, data: Data, done: int, stops: bool) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if name in Settings._fields}
        given |= {k: v for k, v in self._defaults(data, stops).items() if given[k] is None}
        total = given["n_estimators"]
        total = max(total, done) if self.n_estimators is None else total
        if whole(total, "n_estimators") < done:
            raise ValueError(
                f"n_estimators is {total}, but a warm start has {done} rounds already."
            )
        signs = self.monotonic_cst
        if isinstance(signs, Mapping):
            signs = dict(
                zip(schema.places(self, list(signs), "monotonic_cst"), signs.values(), strict=True)
            )
        return given | {
            "n_estimators": total - done,
            "init": self.init if isinstance(self.init, str) else "constant",
            "n_classes": len(self.classes_) if is_classifier(self) else None,
            "categories": schema.levels(self._kinds),
            "monotonic_cst": signs,
            "keeps_best": self.early_stopping is not False,
            "key": self._seed,
        }

    def _keep(self, fit: boosting.Fit, done: int) -> None:
        def extended(name: str, curve: Any) -> Any:
            earlier = getattr(self, name, None) if done else None
            earlier = np.full(done, np.nan) if earlier is None else earlier[:done]
            return None if curve is None else np.concatenate([earlier, curve[1:]])

        self.loss_curve_ = extended("loss_curve_", fit.curve)
        self.validation_curve_ = extended("validation_curve_", fit.validation_curve)
        self.model_, self.n_iter_ = fit.model, len(self.loss_curve_)
        self.n_estimators_ = int(fit.model.rounds)

    def _features(self, X: Any, reset: bool, name: str) -> Any:
        if reset:
            self._kinds = schema.learn(self, X, self.categorical_features)
            if self._kinds and self.learner != "tree":
                names = getattr(self, "feature_names_in_", range(self.n_features_in_))
                raise ValueError(
                    f"Column {names[min(self._kinds)]!r} of X holds categories, times or integers "
                    "beyond 2**53, which only learner='tree' can read. Turn it into floats."
                )
        return schema.read(self, X, self._kinds)

    def _offset(self, X: Any, given: Any) -> Any:
        given = jax.device_get(tables.numbers(given, "offset"))
        return given if self.init_ is None else first_model.scores(self.init_, X, self.link_, given)

    @off_the_users_mesh()
    def _scores(self, X: Any, offset: Any) -> np.ndarray:
        check_is_fitted(self)
        X, offset = self._features(X, False, "X"), self._offset(X, offset)
        with jax.enable_x64(np.float64 in (X.dtype, self.model_.constant.dtype)):
            scores = boosting.scores(self.model_, X, offset)
        return np.array(scores) if isinstance(scores, jax.Array) else scores

    def _stages(self, X: Any, offset: Any) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        return boosting.staged_scores(
            self.model_, self._features(X, False, "X"), self._offset(X, offset)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _counted(data: Data) -> int:
    count = len(data.y) if data.sample_weight is None else int((data.sample_weight != 0).sum())
    return sum(processes.gathered(count))


class BoostingRegressor(Regressor, BoostedModel):
    """Gradient boosting of one or more outputs, under any loss.

    Args:
        loss: A name or a loss from `jaxgd.losses`, or `loss(prediction, target)` for one row.
        n_estimators: The rounds. By default as many as help, up to 2000, on a table of 1000 rows
            or more. Otherwise 200; but 100 for stumps, other learners, or under 100 rows.
        learning_rate: The share of each round's step that is taken.
        max_depth: Of a tree, from 1 for stumps to 16.
        learner: `"tree"`, `"linear"`, or a `jaxgd.boosting.Learner`.
        step: `"newton"` fits the gradient over the curvature, and `"gradient"` the gradient alone.
        init: `"constant"` starts from the best constant; `"zero"` from the offsets alone;
            `"learner"` takes the first round whole. An estimator is fitted, and boosted from.
        n_outputs: The length of `prediction`, if it does not follow from `y` and the loss.
        l2_regularization: A leaf is shrunk as if it held so many more rows that need no step. By
            default 1; but 5 with those 200 rounds, and 0 under 100 rows.
        min_samples_leaf: The least rows with weight in a leaf. By default a hundredth of all,
            from 2 to 20, or 1 under 40 rows.
        subsample: The share of the rows that each round sees.
        max_features: The share of the columns that each split chooses from. By default half, or
            0.4 with those 200 rounds; but all for stumps, under 100 rows, or if `n_estimators`
            is given.
        max_bins: For a column's values, from 2 to 255.
        splits: `"auto"` chooses a large table's splits on a sample; `"exact"` on all rows. Leaves
            are always fitted on all rows.
        categorical_features: Names or numbers of columns to treat as categories, beside those that
            are text or have a categorical type.
        monotonic_cst: 1, -1 or 0 for each column, or a dict by name or number.
        early_stopping: Whether to stop when the loss of validation rows no longer falls, and keep
            the best round. `"auto"` does if they are given, or as `n_estimators` says.
        validation_fraction: The share of rows to hold out, if none are given.
        n_iter_no_change: How many rounds to wait for a new low on those rows.
        warm_start: Whether `fit` adds rounds to the last fit, up to `n_estimators` in all.
        progress: Whether to show a progress bar.
        random_state: Fixes the samples and the held-out rows.
        devices: How many devices share the rows: a count, or `"all"`.

    Attributes:
        model_: A pytree of arrays, for `jaxgd.boosting.predict`.
        n_estimators_: The rounds that it kept.
        n_iter_: The rounds that were run.
        loss_curve_: The mean loss of the training rows after each of those.
        validation_curve_: Likewise of the validation rows, if there are any.
        feature_importances_: Each column's share of what the splits gained.

    >>> import jaxgd
    >>> model = jaxgd.BoostingRegressor(lambda prediction, target: abs(prediction - target))
    >>> X, y = [["a"], ["a"], ["a"], ["b"]], [1, 2, 90, 5]
    >>> print(model.fit(X, y).predict([["a"], ["b"]]).round())
    [2. 5.]
    """

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return (links.invert(self.link_, scores) for scores in self._stages(X, offset))


@dataclass(eq=False, repr=False)
class BoostingClassifier(Classifier, BoostedModel):
    """Gradient boosting of two or more classes, under any loss.

    Its other parameters and attributes are those of `BoostingRegressor`.

    Args:
        loss: `"log_loss"`, which is multinomial for more than two classes; `"hinge"`, which sets
            each class against the rest; or `loss(score, label)` on the raw score.
        class_weight: A weight for each label, as a dict, or `"balanced"`.

    Attributes:
        classes_: The labels, sorted.

    >>> import jaxgd
    >>> model = jaxgd.BoostingClassifier().fit([[0], [0], [0], [1], [1], [1]], list("aababb"))
    >>> print(model.predict([[0], [1]]), model.predict_proba([[1]]).round(3))
    ['a' 'b'] [[0.333 0.667]]
    """

    loss: Any = "log_loss"
    class_weight: Any = field(default=None, kw_only=True)

    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        return self._stages(X, offset)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return (self.classes_[chosen(scores)] for scores in self._stages(X, offset))

    @available_if(Classifier._gives_probabilities)
    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        """`predict_proba` after each round."""
        return (np.exp(links.log_probabilities(scores)) for scores in self._stages(X, offset))
