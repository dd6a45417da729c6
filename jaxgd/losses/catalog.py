"""The built-in losses. Each is zero at a perfect prediction, so that its size means something."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxgd.losses.links import LINKS
from jaxgd.runtime.intake import is_traced

DOMAINS: dict[str, Callable[[Any], Any]] = {
    "finite": lambda target: abs(target) < math.inf,
    "at least 0": lambda target: target >= 0,
    "above 0": lambda target: target > 0,
    "from 0 to 1": lambda target: (target >= 0) & (target <= 1),
}


@dataclass(frozen=True, repr=False)
class Loss:
    """A loss with what a model must know about it. A bare function is a `Loss` with the defaults.

    Args:
        function: `function(score, target, *settings)`, for one row.
        settings: Its further arguments.
        link: `"identity"`, `"log"` or `"logit"`. A model predicts the score through its inverse.
        domain: What targets may be: `"finite"`, `"at least 0"`, `"above 0"` or `"from 0 to 1"`.

    >>> import jax.numpy as jnp, jaxgd
    >>> loss = jaxgd.losses.Loss(lambda s, t: (s - jnp.log(t)) ** 2, link="log", domain="above 0")
    >>> model = jaxgd.LinearRegressor(loss).fit([[0], [1], [2]], [1, 10, 100])
    >>> print(model.predict([[3]]).round())
    [1000.]
    """

    function: Callable[..., Any]
    settings: tuple[Any, ...] = ()
    link: str = "identity"
    domain: str = "finite"

    def __post_init__(self) -> None:
        for name, allowed in ("link", LINKS), ("domain", tuple(DOMAINS)):
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}.")

    def __call__(self, score: Any, target: Any) -> Any:
        return self.function(score, target, *self.settings)

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", repr(self.function)).lstrip("_")
        return f"{name}({', '.join(map(str, self.settings))})" if self.settings else name

    @property
    def is_built_in(self) -> bool:
        return getattr(self.function, "__module__", None) == __name__


def _squared_error(score: Array, target: Array) -> Array:
    return optax.l2_loss(score, target)


def _absolute_error(score: Array, target: Array) -> Array:
    return 2 * _quantile(score, target, 0.5)


def _huber(score: Array, target: Array, delta: float) -> Array:
    # optax's has no curvature at an error of exactly zero, where fits to whole numbers begin.
    error = score - target
    return jnp.where(abs(error) <= delta, error**2 / 2, delta * (abs(error) - delta / 2))


def _quantile(score: Array, target: Array, level: Any) -> Array:
    error = target - score
    level = jnp.asarray(level, jnp.result_type(error)) if isinstance(level, tuple) else level
    return error * (level * (error > 0) + (level - 1) * (error < 0))


def _poisson(score: Array, target: Array) -> Array:
    # In terms of the ratio, since the usual terms cancel for large counts.
    excess = score - jnp.log(jnp.where(target > 0, target, 1))
    return jnp.where(target > 0, target * (jnp.expm1(excess) - excess), jnp.exp(score))


def _gamma(score: Array, target: Array) -> Array:
    shortfall = jnp.log(target) - score
    return jnp.expm1(shortfall) - shortfall


def _tweedie(score: Array, target: Array, power: float) -> Array:
    a, b, size = 1 - power, 2 - power, jnp.where(target > 0, target, 1)
    excess = score - jnp.log(size)
    positive = size**b * (jnp.expm1(b * excess) / b - jnp.expm1(a * excess) / a)
    return jnp.where(target > 0, positive, jnp.exp(b * score) / b)


def _log_loss(score: Array, target: Array) -> Array:
    if jnp.ndim(score) == jnp.ndim(target):
        # With one exponential, where optax's takes four for the value and its slope.
        lead, miss = jnp.where(score > 0, score, -score), jnp.where(score > 0, 1 - target, target)
        return jnp.log1p(jnp.exp(-lead)) + lead * miss
    score, target = jnp.asarray(score), jnp.asarray(target)
    is_label = target[..., None] == jnp.arange(score.shape[-1], dtype=target.dtype)
    return optax.softmax_cross_entropy(score, is_label.astype(score.dtype))


def _hinge(score: Array, target: Array) -> Array:
    return optax.hinge_loss(score, 2 * target - 1)


squared_error = Loss(_squared_error)
absolute_error = Loss(_absolute_error)
poisson = Loss(_poisson, link="log", domain="at least 0")
gamma = Loss(_gamma, link="log", domain="above 0")
log_loss = Loss(_log_loss, link="logit", domain="from 0 to 1")
hinge = Loss(_hinge, domain="from 0 to 1")


def huber(delta: float = 1.0) -> Loss:
    """Half the squared error up to `delta`, in the target's units, and linear beyond.

    >>> import jaxgd
    >>> print(jaxgd.losses.huber(2.0)(0.0, 5.0))
    8.0
    """
    if not is_traced(delta) and not 0 < delta < math.inf:
        raise ValueError(f"Huber's delta must be positive and finite, but is {delta}.")
    return Loss(_huber, (delta,))


def quantile(level: Any = 0.5) -> Loss:
    """The pinball loss, which is least where a share `level` of the targets lies below the score.

    A list of levels gives a boosted model an output for each.

    >>> import jaxgd
    >>> print(jaxgd.losses.quantile(0.75)(0.0, 4.0))
    3.0
    """
    if not is_traced(level):
        levels = np.asarray(level)
        if levels.ndim > 1 or not (levels.size and np.all((levels > 0) & (levels < 1))):
            raise ValueError(f"A quantile's level must be between 0 and 1, but is {level}.")
        level = tuple(levels.tolist()) if levels.ndim else level
    return Loss(_quantile, (level,))


def tweedie(power: float = 1.5) -> Loss:
    """Half the Tweedie deviance, with a log link. A power of 1 is `poisson`, and 2 is `gamma`.

    >>> import jaxgd
    >>> print(jaxgd.losses.tweedie(1.5)(0.0, 0.0))
    2.0
    """
    if not 1 <= power < math.inf:
        raise ValueError(f"Tweedie's power must be at least 1 and finite, but is {power}.")
    if power in (1, 2):
        return poisson if power == 1 else gamma
    return Loss(_tweedie, (power,), "log", "at least 0" if power < 2 else "above 0")


_NAMED = {
    "squared_error": squared_error,
    "absolute_error": absolute_error,
    "huber": huber(),
    "quantile": quantile(),
    "poisson": poisson,
    "gamma": gamma,
    "tweedie": tweedie(),
    "log_loss": log_loss,
    "hinge": hinge,
}


def as_loss(loss: Any) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if any(loss is family for family in (huber, quantile, tweedie)):
        return loss()
    if callable(loss):
        return Loss(loss)
    if isinstance(loss, str) and loss in _NAMED:
        return _NAMED[loss]
    raise ValueError(
        f"Unknown loss {loss!r}. Use {', '.join(map(repr, _NAMED))}, or a function "
        "loss(prediction, target) for one row."
    )
