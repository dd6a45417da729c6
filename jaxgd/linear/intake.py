"""From the user's arrays and loss to the tables that are fitted."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from jaxgd.descent.vectors import scalar
from jaxgd.linear.data.features import Features
from jaxgd.linear.data.table import Platform, Table
from jaxgd.linear.settings import Settings
from jaxgd.losses import derivatives, labels
from jaxgd.losses.catalog import as_loss
from jaxgd.rows import Data, checked
from jaxgd.runtime.dealing import Shares, deal, stretch
from jaxgd.runtime.padding import is_on_cpu, padded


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


def table(
    data: Data, task: Task, features: Features, dtype: np.dtype, traced: bool, mesh: Mesh | None
) -> tuple[Table, Any]:
    """The table, and whether its traced parts are valid."""
    (X, *columns), valid = checked(data, task.domain, task.classes, task.scores, dtype)
    shares, count = Shares.of(X.shape[0], mesh), 1 if mesh is None else mesh.size
    room = features.shape[0] // count

    def of_device(place: int) -> tuple[Any, Any]:
        rows = shares.own[place]
        span = None if mesh is None else np.array([shares.first + rows.start, len(rows)], np.int32)
        return jax.tree.map(lambda a: padded(stretch(a, rows), room, dtype), columns), span

    (y, weights, offset), span = deal(of_device, mesh)
    is_known = not traced and is_on_cpu() and not isinstance(X, jax.Array)
    platform = Platform.CPU if is_known else Platform.ANY
    return Table(features, y, weights, offset, scalar(shares.rows, np.int32), span, platform), valid
