"""The choices that follow from the settings and the table's shape."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxgd.descent.arguments import as_scalar
from jaxgd.linear.data.features import SMALL, Features
from jaxgd.linear.data.sparse import Sparse
from jaxgd.linear.settings import Settings
from jaxgd.losses.derivatives import RowLoss
from jaxgd.runtime.intake import is_traced
from jaxgd.runtime.padding import is_on_cpu

_MOST_DENSE = 1100  # parameters, for a whole Hessian or a whitening
_FEW = 100  # parameters, for an active set among more columns than rows
_LEAST_SAMPLE, _ROWS_PER_COLUMN = 2**14, 400
_FEW_COLUMNS = 32  # their Gram matrix costs about a pass
_GPU_STEPS, _GPU_BATCH = 256, 2**14  # about the most in an epoch; the most rows in one
_LEAST_CURVE, _MOST_CURVE = 2**14, 2**20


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
    def first_slice(self) -> int:
        return max(4 * SMALL // self.work, 1) * (1 if self.solver == "sgd" else 8)


def stride(features: Features, rows: int, loss: RowLoss) -> Any:
    """Of a sample of blocks whose Hessian gains a digit a step; None for a small table."""
    enough = max(_LEAST_SAMPLE, _ROWS_PER_COLUMN * features.shape[1])
    is_large = features.gives_dense_blocks and features.shape[0] >= 4 * enough
    if loss.is_quadratic:  # its one Hessian serves every step, so a better one pays
        enough = rows if features.shape[1] <= _FEW_COLUMNS else 2 * enough
    return np.int32(max(rows // enough, 1)) if is_large else None


def choose(settings: Settings, features: Features, rows: int, loss: RowLoss, traced: bool) -> Plan:
    solver, has_rule, has_l1 = settings.solver, settings.has_rule, settings.has_l1
    columns, scores = features.shape[1], math.prod(loss.shape)
    size, numbers = (columns + 1) * scores, features.shape[0] * _row_length(features)
    is_narrow = features.gives_dense_blocks and columns < _MOST_DENSE
    has_hessian = is_narrow and size <= _MOST_DENSE
    has_hessian &= not has_l1 or size <= _FEW or rows >= 2 * columns
    # Kinks among several scores cannot be smoothed, and leave a Hessian nothing to go by.
    has_hessian &= not (loss.may_have_kinks and loss.shape)
    is_self_judging = solver == "sgd" or (solver == "auto" and has_hessian)
    has_tol = settings.tol is None or is_traced(settings.tol) or bool(settings.tol > 0)
    tests = has_tol or not (solver == "sgd" and has_rule)
    is_sampled = stride(features, rows, loss) is not None

    whitens = is_narrow and not has_l1
    whitens &= has_hessian and tests if is_self_judging else settings.standardizes and not has_rule
    steps = _LEAST_CURVE - 1 if is_traced(settings.max_iter) else int(settings.max_iter)
    curve_rows = min(max(1 << steps.bit_length(), _LEAST_CURVE), _MOST_CURVE)
    gram_pays = is_narrow and rows > 2 * columns and steps > 2 + columns / 30
    is_tiny = columns <= _FEW_COLUMNS and numbers <= SMALL
    return Plan(
        solver=solver,
        standardizes=settings.standardizes,
        whitens=whitens,
        has_hessian=has_hessian,
        is_self_judging=is_self_judging,
        tests=tests,
        smooths=loss.can_be_smoothed and not has_rule,
        starts_on_a_sample=is_self_judging and is_sampled and not has_rule,
        uses_parabola=solver == "batch" and has_rule and loss.is_quadratic and gram_pays,
        takes_care=solver == "auto" and loss.is_quadratic and whitens and is_tiny,
        batch_size=_batch_size(settings, features) if solver == "sgd" else 0,
        curve_rows=curve_rows if settings.history else 0,
        work=numbers * scores,
        is_traced=traced,
    )


def _batch_size(settings: Settings, features: Features) -> int:
    rows, columns = features.shape
    # A step costs a pass over the coefficients, so a sparse batch should cost about as much.
    sparse = min(4 * columns // _row_length(features), rows // 16, 512)
    usual = 256 if rows > 2**14 else 32
    if not is_on_cpu():  # there a step on thousands of rows takes no longer than one on a few
        usual = max(usual, min(1 << (rows // _GPU_STEPS).bit_length(), _GPU_BATCH))
    return min(int(settings.batch_size or max(usual, sparse)), rows)


def _row_length(features: Features) -> int:
    """What a row costs, in dense numbers."""
    if isinstance(features, Sparse) and not features.gives_dense_blocks:
        return 4 * features.row_length
    return features.shape[1]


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
