"""The user's settings, checked."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from jaxgd.descent.arguments import MOST_STEPS, Demand, as_scalar, enforce, is_rule
from jaxgd.runtime.intake import is_traced

_SOLVERS = "auto", "batch", "sgd"


class Settings(NamedTuple):
    """As in `fit`."""

    loss: Any = "squared_error"
    solver: str = "auto"
    alpha: Any = 0.0
    l1_ratio: Any = 0.0
    n_classes: int | None = None
    fit_intercept: bool = True
    standardize: bool | None = None
    learning_rate: Any = None
    optimizer: Any = None
    batch_size: int | None = None
    shuffle: bool = True
    key: Any = 0
    max_iter: Any = None
    tol: Any = None
    n_iter_no_change: Any = 5
    dtype: Any = None
    history: bool = False
    progress: bool = False
    devices: Any = None

    @property
    def has_rule(self) -> bool:
        return self.learning_rate is not None or self.optimizer is not None

    @property
    def has_l1(self) -> bool:
        return bool(is_traced(self.l1_ratio) or self.l1_ratio > 0)

    @property
    def standardizes(self) -> bool:
        return not self.has_rule if self.standardize is None else bool(self.standardize)


def checked(settings: Settings) -> tuple[Settings, Any]:
    """The settings with their defaults filled in, and whether the traced ones are valid."""
    solver, size = settings.solver, settings.batch_size
    if not isinstance(solver, str) or solver not in _SOLVERS:
        raise ValueError(f"Unknown solver {solver!r}. Use 'auto', 'batch' or 'sgd'.")
    if solver == "auto" and (settings.has_rule or size is not None):
        solver = "batch" if size is None else "sgd"
    if size is not None and not (isinstance(size, numbers.Integral) and int(size) >= 1):
        raise ValueError(f"batch_size must be a whole number from 1 up, but is {size!r}.")
    for name in ("fit_intercept", "standardize", "shuffle"):
        if (flag := getattr(settings, name)) not in (True, False, None):
            raise ValueError(f"{name} must be True or False, not {flag!r}.")
    rate, demands = _rate(settings.learning_rate, settings.optimizer)

    usual = 1000 if solver == "sgd" else 10_000
    steps = as_scalar(usual if settings.max_iter is None else settings.max_iter, "max_iter")
    patience = as_scalar(settings.n_iter_no_change, "n_iter_no_change")
    ratio = as_scalar(settings.l1_ratio, "l1_ratio")
    demands.append((ratio, (ratio >= 0) & (ratio <= 1), "l1_ratio must be from 0 to 1"))
    for name, count, least in ("max_iter", steps, 0), ("n_iter_no_change", patience, 1):
        holds = (count >= least) & (count <= MOST_STEPS) & (count == count.round())
        demand = f"{name} must be a whole number from {least} to {MOST_STEPS:,}"
        demands.append((count, holds, demand))
    if settings.tol is not None:
        tol = as_scalar(settings.tol, "tol")
        demands.append((tol, (tol >= 0) & (tol < 1), "tol must be at least 0 and below 1"))
    filled = settings._replace(
        solver=solver, learning_rate=rate, max_iter=steps, l1_ratio=ratio, n_iter_no_change=patience
    )
    return filled, enforce(demands)


def _rate(rate: Any, optimizer: Any) -> tuple[Any, list[Demand]]:
    if optimizer is not None and not is_rule(optimizer):
        raise TypeError(
            f"optimizer must be an optax transformation such as optax.adam(0.01): {optimizer!r}"
        )
    if optimizer is not None and rate is not None:
        raise ValueError("Give learning_rate or optimizer, not both: an optimizer has its own.")
    if rate is None or callable(rate):
        return rate, []
    is_pair = isinstance(rate, tuple | list) and len(rate) == 2
    t = [as_scalar(number, "learning_rate") for number in (rate if is_pair else [rate])]
    demands = [(n, (n > 0) & (n < np.inf), "learning_rate must be positive") for n in t]
    return (lambda count: t[0] / (count + t[1])) if is_pair else t[0], demands
