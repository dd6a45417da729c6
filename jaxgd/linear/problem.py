"""One call's data and settings, in the form that the compiled code takes."""

import contextlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxgd.descent.arguments import enforce, working_dtype
from jaxgd.descent.vectors import scalar
from jaxgd.linear import intake, plan
from jaxgd.linear.data import placing
from jaxgd.linear.data.features import Frame
from jaxgd.linear.data.table import Table
from jaxgd.linear.intake import Task
from jaxgd.linear.methods import textbook
from jaxgd.linear.methods.epochs import Epoch
from jaxgd.linear.model import Model
from jaxgd.linear.objective import Objective
from jaxgd.linear.settings import Settings, checked
from jaxgd.losses.derivatives import RowLoss
from jaxgd.rows import Data, arrays
from jaxgd.runtime import devices, processes
from jaxgd.runtime.intake import as_array, as_seed
from jaxgd.runtime.staging import is_tracing


class Problem(NamedTuple):
    """A pytree. The fields from `log_weight` on are scalars, unless they are None."""

    plan: plan.Plan
    table: Table
    validation: Table | None
    loss: RowLoss
    rule: textbook.Rule | None
    start: Model
    seed: Any  # (2,) uint32; None keeps the rows in order
    log_weight: Any  # of the sum of the user's weights
    is_warm: Any  # otherwise `start` is ignored
    has_intercept: Any  # 1 or 0
    alpha: Any
    l1_ratio: Any  # None for 0
    stride: Any  # of a sample of blocks that shows the curvature; None for a small table
    tol: Any
    kink_tol: Any  # the share of the objective that smoothing may add
    maxiter: Any
    patience: Any
    is_valid: Any  # whether the traced inputs passed their checks

    @property
    def dtype(self) -> np.dtype:
        return self.alpha.dtype

    @property
    def eps(self) -> float:
        return float(np.finfo(self.dtype).eps)

    def objective(self, frame: Frame | None) -> Objective:
        l2, l1 = jnp.asarray(self.alpha), None
        if self.l1_ratio is not None:
            l2, l1 = l2 * (1 - self.l1_ratio), l2 * self.l1_ratio
        return Objective(self.table, self.loss, frame, self.has_intercept, l2, l1)

    def epoch(self, frame: Frame | None, stride: Any = None) -> Epoch:
        size, first = self.plan.batch_size, scalar(0, np.int32)
        return Epoch(self.table, frame, size, self.seed, first, stride, not self.plan.is_traced)


def pose(
    data: Data,
    validation: Data | None,
    start: Model | None,
    alphas: Any,
    settings: Settings,
    mesh: Mesh | None,
    held: contextlib.ExitStack,
) -> tuple[Problem, Task]:
    """The problem for the first of `alphas`. Its tables can be read until `held` is closed."""
    shared = {
        "use of validation rows": validation is not None,
        "alphas": None if mesh is None else str(alphas),
    }
    processes.require_equal(processes.plain(settings._asdict()) | shared)
    settings, valid = checked(settings)
    is_allowed = (alphas >= 0) & (alphas < np.inf)
    valid &= enforce([(alphas.squeeze(), is_allowed, "alpha must be at least 0 and finite")])
    is_shared = validation is not None and validation.X is data.X
    data = arrays(data)
    rows, columns = sum(processes.gathered(data.X.shape[0])), data.X.shape[1]
    dtype = working_dtype(np.dtype(settings.dtype or data.X.dtype))
    processes.require_equal({"dtype": dtype, "use of start": start is not None})
    task = intake.task(settings, data.y, dtype)
    model, rule = _model(start, (*task.scores, columns), dtype), None
    if settings.has_rule:
        rate, shape = settings.learning_rate, (columns + 1, *task.loss.shape)
        rule = textbook.stage(rate, settings.optimizer, settings.has_l1, shape, dtype)
    seed = as_seed(settings.key) if settings.solver == "sgd" and settings.shuffle else None

    numbers = settings.l1_ratio, settings.max_iter, settings.tol, settings.n_iter_no_change
    traced = is_tracing(data, validation, task.loss, rule, model, seed, alphas, numbers)
    if mesh is not None:
        devices.require_a_direct_call(traced)
        model, seed = processes.gathered(jax.device_get((model, seed)))[0]
    features = placing.features(data.X, dtype, traced, mesh, held)
    table, is_sound = intake.table(data, task, features, dtype, traced, mesh)
    held_out = None
    if validation is not None:
        rest = arrays(validation._replace(X=data.X) if is_shared else validation)
        if (rest.X.shape[1], rest.y.shape[1:]) != (columns, data.y.shape[1:]):
            raise ValueError("The validation rows must have the columns and targets of X and y.")
        features = features if is_shared else placing.features(rest.X, dtype, traced, mesh, held)
        held_out, also = intake.table(rest, task, features, dtype, traced, mesh)
        is_sound &= also

    chosen = plan.choose(settings, table.features, rows, task.loss, traced)
    stride = plan.stride(table.features, rows, task.loss)
    tol, kink_tol = plan.tolerances(settings, chosen, task.loss, dtype)
    weight: Any = np.float64(rows)
    if data.sample_weight is not None:
        weight = data.sample_weight.astype(float).sum()
        weight = weight if traced else np.sum(processes.gathered(float(weight)))
    problem = Problem(
        plan=chosen,
        table=table,
        validation=held_out,
        loss=task.loss,
        rule=rule,
        start=model,
        seed=seed,
        log_weight=weight.__array_namespace__().log(weight).astype(dtype),
        is_warm=np.bool_(start is not None),
        has_intercept=np.array(bool(settings.fit_intercept), dtype),
        alpha=alphas[0].astype(dtype),
        l1_ratio=settings.l1_ratio.astype(dtype) if settings.has_l1 else None,
        stride=stride,
        tol=tol,
        kink_tol=kink_tol,
        maxiter=settings.max_iter.astype(np.int32),
        patience=settings.n_iter_no_change.astype(np.int32),
        is_valid=valid & is_sound,
    )
    return devices.unplaced(problem) if mesh else problem, task


def _model(start: Model | None, shape: tuple[int, ...], dtype: np.dtype) -> Model:
    parts: Any = np.zeros(shape), np.zeros(shape[:-1])
    if start is not None and tuple(map(np.shape, start)) != (shape, shape[:-1]):
        raise ValueError(
            f"The model to start from has coefficients of shape {np.shape(start.coef)}, but this "
            f"fit needs {shape}."
        )
    return Model(*(as_array(part, "start").astype(dtype) for part in start or parts))
