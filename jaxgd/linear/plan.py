"""The choices that follow from the settings and the table's shape."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxgd.descent.arguments import as_scalar
from jaxgd.linear.data.features import SMALL, Features
from jaxgd.linear.settings import Settings
from jaxgd.losses.derivatives import RowLoss
from jaxgd.runtime.intake import is_traced

_MOST_DENSE = 1100  # parameters, for a whole Hessian or a whitening
_FEW = 100  # parameters, for an active set among more columns than rows
_LEAST_SAMPLE, _ROWS_PER_COLUMN = 2**14, 400
_CAREFUL = 32  # columns
_MOST_CURVE = 2**20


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
    takes_care: bool  # over the last digits of least squares, where that costs next to nothing
    batch_size: int
    curve_rows: int
    work: int  # of an evaluation, in numbers read
    is_traced: bool

    @property
    def is_brief(self) -> bool:
        """Whether compiling will take longer than running."""
        return self.work <= SMALL

    @property
    def first_slice(self) -> int:
        return max(4 * SMALL // self.work, 1) * (1 if self.solver == "sgd" else 8)


def stride(features: Features, rows: int, loss: RowLoss) -> Any:
    """Of a sample of blocks whose Hessian gains a digit a step; None for a small table."""
    enough = max(_LEAST_SAMPLE, _ROWS_PER_COLUMN * features.shape[1])
    is_large = features.gives_dense_blocks and features.shape[0] >= 4 * enough
    if loss.is_quadratic:  # its one Hessian serves every step, so a better one pays
        enough = rows if features.shape[1] <= _CAREFUL else 2 * enough
    return np.int32(max(rows // enough, 1)) if is_large else None


def batch_size(settings: Settings, features: Features) -> int:
    rows, columns = features.shape
    if settings.batch_size is not None:
        return min(int(settings.batch_size), rows)
    size = 256 if rows > 2**14 else 32
    # A step costs a pass over the coefficients, so a sparse batch should hold about as much.
    sparse = (
        0 if features.gives_dense_blocks else columns // getattr(features, "row_length", columns)
    )
    return min(max(size, min(sparse, rows // 16, 512)), rows)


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
        smooths=loss.can_be_smoothed and not has_rule,
        starts_on_a_sample=is_self_judging
        and not has_rule
        and stride(features, rows, loss) is not None,
        uses_parabola=bool(
            solver == "batch"
            and has_rule
            and loss.is_quadratic
            and is_narrow
            and many
            and rows > 2 * columns
        ),
        takes_care=solver == "auto"
        and loss.is_quadratic
        and whitens
        and columns <= _CAREFUL
        and features.shape[0] * columns <= SMALL,
        batch_size=batch_size(settings, features) if solver == "sgd" else 0,
        curve_rows=curve if settings.history else 0,
        work=features.shape[0]
        * (columns if is_dense else 4 * getattr(features, "row_length", 1))
        * scores,
        is_traced=traced,
    )


def tolerances(settings: Settings, plan: Plan, loss: RowLoss, dtype: np.dtype) -> tuple[Any, Any]:
    """`tol`, and the share of the objective that smoothing may add."""
    is_wide = dtype == np.float64
    if settings.tol is not None:
        tol = kinks = settings.tol
    elif plan.solver == "sgd":
        tol = kinks = 1e-4 if settings.has_rule else 1e-5
    elif not plan.is_self_judging:
        tol, kinks = (1e-16, 1e-6) if is_wide else (1e-10, 1e-5)
    elif plan.starts_on_a_sample:  # each further digit costs a pass over a large table
        tol, kinks = (1e-14 if loss.is_quadratic else 1e-10, 1e-7) if is_wide else (1e-6, 1e-5)
    else:
        tol, kinks = (1e-30, 1e-9) if is_wide else (1e-10, 1e-5)
    return as_scalar(tol, "tol").astype(dtype), as_scalar(kinks, "tol").astype(dtype)
