"""From the user's arrays and loss to the tables that are fitted."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxgd.descent.vectors import scalar
from jaxgd.linear.data.features import Features
from jaxgd.linear.data.table import Table
from jaxgd.linear.settings import Settings
from jaxgd.losses import derivatives, labels
from jaxgd.losses.catalog import as_loss
from jaxgd.rows import Data, checked
from jaxgd.runtime.padding import padded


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
    (X, y, weights, offset), valid = checked(data, task.domain, task.classes, task.scores, dtype)
    place = functools.partial(padded, rows=features.shape[0], dtype=dtype)
    y, weights, offset = jax.tree.map(place, (y, weights, offset))
    return Table(features, y, weights, offset, scalar(X.shape[0], np.int32)), valid
