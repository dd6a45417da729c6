"""A boosted model, as a pytree of arrays."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxgd.boosting.learners.protocol import Encoder


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """All that prediction needs. It holds neither the loss nor any row.

    >>> import jaxgd
    >>> model = jaxgd.boosting.fit([[0], [1]], [1, 3], n_estimators=5, max_depth=1).model
    >>> print(model.constant, model.rounds, model.members.values.shape)
    [2.] 5 (5, 1, 2)
    """

    encoder: Encoder  # for trees, the edges of the bins
    constant: Array  # (outputs,)
    members: Any  # (at least `rounds`, outputs, ...)
    rounds: Any
    stride: Any  # (outputs,): the length of the last steps, from which a warm start goes on
    columns: int = field(metadata={"static": True})
    shape: tuple[int, ...] = field(metadata={"static": True})  # of one row's prediction
    link: str = field(metadata={"static": True})


class Fit(NamedTuple):
    """The outcome of `fit`. Its curves begin with the loss before the first new round.

    >>> import jaxgd
    >>> fit = jaxgd.boosting.fit([[0], [1]], [0, 4], n_estimators=2, learning_rate=0.5)
    >>> print(fit.curve, fit.success)
    [2.    0.5   0.125] True
    """

    model: Model
    curve: Array  # the mean loss of the training rows; under `jit`, NaN after an early stop
    validation_curve: Array | None
    success: Any  # outside `jit` a failure raises an error instead
