"""From the user's arrays and loss to the tables that are fitted."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxgd.descent.vectors import scalar
from jaxgd.linear.data import disk, placing
from jaxgd.linear.data.features import Features
from jaxgd.linear.data.table import Table
from jaxgd.linear.settings import Settings
from jaxgd.losses import derivatives, labels
from jaxgd.losses.catalog import DOMAINS, as_loss
from jaxgd.runtime.intake import as_array, is_real, is_sparse, is_traced


class Data(NamedTuple):
    """Rows to fit or to validate on.

    >>> import jaxgd.linear
    >>> held_out = jaxgd.linear.Data([[3], [4]], [7, 9])
    >>> print(jaxgd.linear.fit([[0], [1], [2]], [1, 3, 5], validation=held_out).success)
    True
    """

    X: Any  # (rows, columns)
    y: Any  # (rows,) or (rows, targets)
    sample_weight: Any = None  # (rows,)
    offset: Any = None  # (rows,) or (rows, scores)


class Task(NamedTuple):
    """How a loss and its targets divide into fits."""

    loss: derivatives.RowLoss
    link: str
    domain: str
    parts: int | None  # of a model whose scores are fitted one by one
    classes: int | None

    @property
    def scores(self) -> tuple[int, ...]:
        return self.loss.shape if self.parts is None else (self.parts,)


def arrays(data: Data) -> Data:
    X = data.X if is_sparse(data.X) or disk.is_on_disk(data.X) else as_array(data.X, "X")
    y, weights, offset = (
        None if a is None else as_array(a, name)
        for a, name in zip(data[1:], Data._fields[1:], strict=True)
    )
    if X.ndim != 2 or not all(X.shape):
        raise ValueError(
            f"X must have a row for each sample and at least one column, but has shape {X.shape}."
        )
    converted = Data(X, y, weights, offset)
    for name, array in zip(Data._fields, converted, strict=True):
        if array is None:
            continue
        if not is_real(array.dtype):
            raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")
        if (
            array.shape[:1] != X.shape[:1]
            or 0 in array.shape
            or array.ndim > (1 if name == "sample_weight" else 2)
        ):
            raise ValueError(f"X has {X.shape[0]} rows, but {name} has shape {array.shape}.")
    return converted


def task(settings: Settings, y: Any, dtype: np.dtype) -> Task:
    loss, classes = as_loss(settings.loss), settings.n_classes
    if classes is not None:
        if classes < 2 or y.ndim > 1:
            raise ValueError("A classifier needs at least two classes, and one label for each row.")
        loss, is_joint = labels.read(loss, classes)
        row_loss = derivatives.differentiate(loss, (classes,) if is_joint else (), (), dtype)
        return Task(
            row_loss, loss.link, "finite", None if is_joint or classes == 2 else classes, classes
        )
    is_joint = y.ndim > 1 and derivatives.is_joint(loss, y.shape[1], dtype)
    shape = y.shape[1:] if is_joint else ()
    parts = y.shape[1] if y.ndim > 1 and not is_joint else None
    return Task(
        derivatives.differentiate(loss, shape, shape, dtype), loss.link, loss.domain, parts, None
    )


def table(data: Data, task: Task, features: Features, dtype: np.dtype) -> tuple[Table, Any]:
    """The table, and whether its traced parts are valid."""
    X, y, weights, offset = data
    count = X.shape[0]
    is_allowed = DOMAINS[task.domain](y) & DOMAINS["finite"](y)
    checks = [("y", y, is_allowed, f"{task.domain} for this loss")]
    if task.classes is not None:
        is_label = (y >= 0) & (y < task.classes) & (y == y // 1)
        checks = [("y", y, is_label, f"a whole number from 0 to {task.classes - 1}")]
    if weights is None:
        weights = np.ones(count, dtype)
    else:
        checks.append(
            (
                "sample_weight",
                weights,
                (weights >= 0) & (weights < np.inf),
                "finite and not negative",
            )
        )
    if offset is not None:
        checks.append(("offset", offset, abs(offset) < np.inf, "finite"))
        if offset.shape[1:] not in ((), task.scores):
            raise ValueError(f"offset must have shape {(count, *task.scores)}, not {offset.shape}.")
        xp = offset.__array_namespace__()
        offset = xp.broadcast_to(offset.T, (*task.scores, count)).T
    valid: Any = np.True_
    for name, array, holds, demand in checks:
        if is_traced(holds):
            valid &= holds.all()
        elif not holds.all():
            place = np.argwhere(~np.asarray(holds))[0]
            where = ", column ".join(map(str, place))
            raise ValueError(
                f"{name} must be {demand}, but is {array[tuple(place)]} in row {where}."
            )
    if data.sample_weight is not None:
        if not is_traced(weights.max()) and not weights.any():
            raise ValueError("sample_weight is zero for all rows: there is nothing to fit.")
        weights = weights / weights.max()
        weights = weights / weights.mean()

    place = functools.partial(placing.padded, rows=features.shape[0], dtype=dtype)
    y, weights, offset = jax.tree.map(place, (y, weights, offset))
    return Table(features, y, weights, offset, scalar(count, np.int32)), valid
