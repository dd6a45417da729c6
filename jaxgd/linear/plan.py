"""The user's settings, checked, and the choices that follow from them and the table's shape."""

import math
import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxgd.descent.arguments import MOST_STEPS, as_scalar
from jaxgd.linear.data.features import SMALL, Features
from jaxgd.losses.derivatives import RowLoss
from jaxgd.runtime.intake import is_traced

SOLVERS = "auto", "batch", "sgd"
_MOST_DENSE = 1100  # parameters, for a whole Hessian or a whitening
_FEW = 300  # parameters, for an active set among more columns than rows
_LEAST_SAMPLE, _ROWS_PER_COLUMN = 2**14, 400
_MOST_CURVE = 2**20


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
    patience: Any = 5
    dtype: Any = None
    history: bool = False
    progress: bool = False

    @property
    def has_rule(self) -> bool:
        return self.learning_rate is not None or self.optimizer is not None

    @property
    def has_l1(self) -> bool:
        return bool(is_traced(self.l1_ratio) or self.l1_ratio > 0)

    @property
    def standardizes(self) -> bool:
        return not self.has_rule if self.standardize is None else bool(self.standardize)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Plan:
    """All that the compiled code depends on, beside the programs and the shapes."""

    solver: str
    standardizes: bool
    whitens: bool
    has_hessian: bool
    is_self_judging: bool  # the method has its own test of optimality
    tests: bool
    smooths: bool
    starts_on_a_sample: bool
    uses_parabola: bool
    scaling: str  # of stochastic steps, as in `Svrg`
    batch_size: int
    curve_rows: int
    work: int  # of an evaluation, in numbers read
    is_traced: bool

    @property
    def is_brief(self) -> bool:
        """Whether compiling will take longer than running."""
        return self.work <= SMALL and self.solver != "sgd"

    @property
    def first_slice(self) -> int:
        return max(4 * SMALL // self.work, 1) * (1 if self.solver == "sgd" else 8)


def checked(settings: Settings) -> tuple[Settings, Any]:
    """The settings with their defaults filled in, and whether the traced ones are valid."""
    solver, rate, optimizer = settings.solver, settings.learning_rate, settings.optimizer
    if not isinstance(solver, str) or solver not in SOLVERS:
        raise ValueError(f"Unknown solver {solver!r}. Use 'auto', 'batch' or 'sgd'.")
    if optimizer is not None and not all(
        callable(getattr(optimizer, f, None)) for f in ("init", "update")
    ):
        raise TypeError(
            f"optimizer must be an optax transformation, such as optax.adam(0.01), not {optimizer!r}."
        )
    if optimizer is not None and rate is not None:
        raise ValueError(
            "Give learning_rate or optimizer, not both: an optimizer has its own rate."
        )
    if isinstance(rate, tuple | list) and len(rate) == 2:
        t0, t1 = (as_scalar(number, "learning_rate") for number in rate)
        demands = [
            (t, (t > 0) & (t < np.inf), "In learning_rate=(t0, t1), both must be positive")
            for t in (t0, t1)
        ]
        rate = lambda count: t0 / (count + t1)  # noqa: E731
    elif rate is not None and not callable(rate):
        rate = as_scalar(rate, "learning_rate")
        demands = [(rate, (rate > 0) & (rate < np.inf), "learning_rate must be positive")]
    else:
        demands = []
    if solver == "auto" and (settings.has_rule or settings.batch_size is not None):
        solver = "batch" if settings.batch_size is None else "sgd"
    size = settings.batch_size
    if size is not None and (
        isinstance(size, bool) or not isinstance(size, numbers.Integral) or size < 1
    ):
        raise ValueError(f"batch_size must be a whole number from 1 up, but is {size!r}.")

    steps = (
        (1000 if solver == "sgd" else 10_000) if settings.max_iter is None else settings.max_iter
    )
    steps, patience = as_scalar(steps, "max_iter"), as_scalar(settings.patience, "n_iter_no_change")
    ratio = as_scalar(settings.l1_ratio, "l1_ratio")
    demands += [
        (ratio, (ratio >= 0) & (ratio <= 1), "l1_ratio must be from 0 to 1"),
        (
            steps,
            (steps >= 0) & (steps <= MOST_STEPS) & (steps == steps.round()),
            f"max_iter must be a whole number from 0 to {MOST_STEPS:,}",
        ),
        (
            patience,
            (patience >= 1) & (patience <= MOST_STEPS),
            f"n_iter_no_change must be from 1 to {MOST_STEPS:,}",
        ),
    ]
    if settings.tol is not None:
        tol = as_scalar(settings.tol, "tol")
        demands.append((tol, (tol >= 0) & (tol < 1), "tol must be at least 0 and below 1"))
    filled = settings._replace(
        solver=solver, learning_rate=rate, max_iter=steps, l1_ratio=ratio, patience=patience
    )
    return filled, enforce(demands)


def enforce(demands: list[tuple[Any, Any, str]]) -> Any:
    """Raise unless each `(value, holds, demand)` holds. Returns whether the traced ones do."""
    valid: Any = np.True_
    for value, holds, demand in demands:
        if is_traced(holds):
            valid = holds.all() & valid
        elif not np.all(holds):
            raise ValueError(f"{demand}, but is {value}.")
    return valid


def sample_rows(columns: int) -> int:
    """Enough for a Hessian with which each step gains a digit."""
    return max(_LEAST_SAMPLE, _ROWS_PER_COLUMN * columns)


def is_sampled(features: Features) -> bool:
    return features.gives_dense_blocks and features.shape[0] >= 4 * sample_rows(features.shape[1])


def batch_size(settings: Settings, features: Features) -> int:
    rows, columns = features.shape
    if settings.batch_size is not None:
        return min(int(settings.batch_size), rows)
    size = 256 if rows > 2**14 else 32
    # A step costs a pass over the coefficients, so a sparse batch should hold about as much.
    sparse = (
        0 if features.gives_dense_blocks else columns // getattr(features, "row_length", columns)
    )
    return min(max(size, min(sparse, rows // 16)), rows)


def choose(settings: Settings, features: Features, rows: int, loss: RowLoss, traced: bool) -> Plan:
    solver, has_rule, has_l1 = settings.solver, settings.has_rule, settings.has_l1
    columns, scores = features.shape[1], math.prod(loss.shape)
    size, is_dense = (columns + 1) * scores, features.gives_dense_blocks
    is_narrow = is_dense and columns < _MOST_DENSE
    has_hessian = (
        is_narrow and size <= _MOST_DENSE and (not has_l1 or size <= _FEW or rows >= 2 * columns)
    )
    # Kinks among several scores cannot be smoothed, and leave a Hessian nothing to go by.
    has_hessian &= not (loss.may_have_kinks and loss.shape)
    is_self_judging = solver == "sgd" or (solver == "auto" and has_hessian)
    tests = settings.tol is None or is_traced(settings.tol) or settings.tol > 0

    whitens = is_narrow and not has_l1
    if is_self_judging:
        whitens &= has_hessian and (tests or not has_rule)
    else:
        whitens &= settings.standardizes and not has_rule
    steps = settings.max_iter
    many = is_traced(steps) or steps > 2 + columns / 30
    curve = (
        _MOST_CURVE // 64
        if is_traced(steps)
        else min(1 << max(int(steps), 2**14 - 1).bit_length(), _MOST_CURVE)
    )
    return Plan(
        solver=solver,
        standardizes=settings.standardizes,
        whitens=whitens,
        has_hessian=has_hessian,
        is_self_judging=is_self_judging,
        tests=bool(tests) or not (solver == "sgd" and has_rule),
        smooths=loss.may_have_kinks and not loss.shape and not has_rule,
        starts_on_a_sample=is_self_judging and not has_rule and is_sampled(features),
        uses_parabola=bool(
            solver == "batch"
            and has_rule
            and loss.is_quadratic
            and is_narrow
            and many
            and rows > 2 * columns
        ),
        scaling="none" if not settings.standardizes else "full" if whitens else "diagonal",
        batch_size=batch_size(settings, features) if solver == "sgd" else 0,
        curve_rows=curve if settings.history else 0,
        work=features.shape[0]
        * (columns if is_dense else 4 * getattr(features, "row_length", 1))
        * scores,
        is_traced=traced,
    )


def tolerances(
    settings: Settings, plan: Plan, is_sampled: bool, dtype: np.dtype
) -> tuple[Any, Any]:
    """`tol`, and the share of the objective that smoothing may add."""
    is_wide = dtype == np.float64
    if settings.tol is not None:
        tol = kinks = settings.tol
    elif plan.solver == "sgd":
        tol = kinks = 1e-4 if settings.has_rule else 1e-5
    elif not plan.is_self_judging:
        tol, kinks = (1e-16, 1e-6) if is_wide else (1e-10, 1e-5)
    elif is_sampled:
        tol, kinks = (1e-11, 1e-7) if is_wide else (1e-7, 1e-5)
    else:
        tol, kinks = (1e-22, 1e-9) if is_wide else (1e-10, 1e-5)
    return as_scalar(tol, "tol").astype(dtype), as_scalar(kinks, "tol").astype(dtype)
