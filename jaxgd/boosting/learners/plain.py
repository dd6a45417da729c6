"""Any learner that fits weighted least squares: the user's own, or the linear one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting import steps, sweeping
from jaxgd.boosting.learners.protocol import Fitted
from jaxgd.boosting.steps import LEAST_CURVATURE, Aim
from jaxgd.runtime import across
from jaxgd.runtime.gathering import entry
from jaxgd.runtime.staging import Function


class Learner(NamedTuple):
    """A weak learner of your own, as two pure JAX functions.

    Args:
        fit: `fit(X, target, weight, key)` returns any pytree of arrays, for which `predict` is near
            `target` in weighted least squares. Some rows have no weight.
        predict: `predict(params, X)` returns a number for each row.

    >>> import jax, jax.numpy as jnp, jaxgd
    >>> def fit_wave(X, target, weight, key):
    ...     frequency = 3 * jax.random.normal(key, X.shape[1:])
    ...     waves = jnp.stack([jnp.cos(X @ frequency), jnp.sin(X @ frequency)])
    ...     return frequency, waves @ (weight * target)
    >>> def predict_wave(params, X):
    ...     frequency, (a, b) = params
    ...     return a * jnp.cos(X @ frequency) + b * jnp.sin(X @ frequency)
    >>> X = jnp.linspace(-2, 2, 200)[:, None]
    >>> waves = jaxgd.boosting.Learner(fit_wave, predict_wave)
    >>> fit = jaxgd.boosting.fit(X, X[:, 0] ** 2, learner=waves, n_estimators=500, learning_rate=1)
    >>> print(jaxgd.boosting.predict(fit.model, [[1.0]]).round(1))
    [1.]
    """

    fit: Callable[..., Any]
    predict: Callable[..., Any]


class Scaled(NamedTuple):
    params: Any
    factor: Array  # the step along what they predict, times the rate


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ensemble:
    """The encoder of a model whose members read X as it is."""

    predict: Callable[..., Any] = field(metadata={"static": True})
    dtype: np.dtype = field(metadata={"static": True})

    def encode(self, X: Any) -> Any:
        return X.astype(jax.dtypes.canonicalize_dtype(self.dtype)).T

    def total(self, features: Any, members: Scaled, first: Any, stop: Any) -> Array:
        def predict(member: Scaled) -> Array:
            return member.factor * self.predict(member.params, features.T).astype(features.dtype)

        def add(round: Array, scores: Array) -> Array:
            return scores + lax.map(predict, jax.tree.map(lambda part: entry(part, round), members))

        zeros = jnp.zeros((members.factor.shape[1], features.shape[1]), members.factor.dtype)
        return lax.fori_loop(first, stop, add, zeros)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PlainLearner:
    # A pytree: (X, target, weight, seed) -> params, and what they predict.
    regress: Callable[..., Any]

    is_cheap = False

    @classmethod
    def of(cls, learner: Any, rows: int, columns: int, dtype: Any) -> "PlainLearner":
        def regress(X: Array, target: Array, weight: Array, seed: Array) -> tuple[Any, Array]:
            key = jax.random.wrap_key_data(jnp.stack([seed, seed]), impl="threefry2x32")
            params = learner.fit(X, target, weight, key)
            predicted = jnp.asarray(learner.predict(params, X))
            if predicted.shape != target.shape:
                raise ValueError(
                    "A learner's predict(params, X) must return a number for each row, but for X "
                    f"of shape {X.shape} it returned shape {predicted.shape}."
                )
            return params, predicted.astype(dtype)

        X, row = (jax.ShapeDtypeStruct(shape, dtype) for shape in ((rows, columns), (rows,)))
        return cls(Function.of(regress, X, row, row, jax.ShapeDtypeStruct((), np.uint32)))

    def start(self, ensemble: Ensemble, features: Array) -> None:
        return None

    def fit(self, ensemble: Ensemble, features: Array, aim: Aim, memory: None) -> Fitted:
        terms = aim.terms(sweeping.every)
        weight = jnp.maximum(terms.metric, LEAST_CURVATURE * abs(terms.slopes))
        target = jnp.where(weight > 0, -aim.pace.length * terms.slopes / weight, 0)
        params, predicted = self.regress(features.T, target, weight, aim.seed)

        size = across.largest(jnp.where(terms.counts > 0, abs(predicted), 0).max())
        scale = jnp.where(size == 0, 0, 1 / size)
        direction = jnp.where(terms.counts > 0, predicted * scale, 0)
        sums = (terms.slopes * direction).sum()[None], (terms.curvatures * direction**2).sum()[None]
        step, pace = steps.best(
            aim, jnp.zeros(len(target), np.uint8), *across.total(sums), 0, direction
        )
        factor = aim.rate * step[0] * scale
        return Fitted(Scaled(params, factor), factor * predicted, pace, None)
