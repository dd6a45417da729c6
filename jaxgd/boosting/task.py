"""How many outputs a loss has, and how it is called for one row."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxgd.boosting.settings import MOST_OUTPUTS, Settings
from jaxgd.losses import derivatives, labels
from jaxgd.losses.catalog import Loss, as_loss
from jaxgd.runtime.staging import trace

_MISFITS = TypeError, ValueError, IndexError, AssertionError


class Task(NamedTuple):
    loss: derivatives.RowLoss
    link: str
    domain: str
    shape: tuple[int, ...]  # of one row's prediction


def read(settings: Settings, targets: tuple[int, ...], dtype: Any) -> Task:
    """`targets` is the shape of one row's target."""
    loss = as_loss(settings.loss)
    if settings.n_classes is None:
        shape = _shape(loss, settings.n_outputs, targets, dtype)
    else:
        loss, shape = _for_classes(loss, settings.n_classes, settings.n_outputs, targets)
    if shape and shape[0] > MOST_OUTPUTS:
        raise ValueError(f"This loss has {shape[0]:,} outputs, but the limit is {MOST_OUTPUTS:,}.")
    row_loss = derivatives.differentiate(loss, shape, targets, dtype, apart=True)
    return Task(row_loss, loss.link, loss.domain, () if settings.n_outputs == 1 else shape)


def _for_classes(
    loss: Loss, classes: int, outputs: int | None, targets: tuple[int, ...]
) -> tuple[Loss, tuple[int, ...]]:
    if targets:
        raise ValueError("A classifier needs one label for each row.")
    if outputs not in (None, needed := classes if classes > 2 else 1):
        raise ValueError(f"n_outputs is {outputs}, but {classes} classes have {needed}.")
    loss, is_joint = labels.read(loss, classes)
    if is_joint or classes == 2:
        return loss, (classes,) if is_joint else ()

    def each_against_the_rest(scores: Array, label: Array) -> Array:
        return jax.vmap(loss)(scores, (label == jnp.arange(classes)).astype(label.dtype))

    return Loss(each_against_the_rest), (classes,)


def _shape(
    loss: Loss, outputs: int | None, targets: tuple[int, ...], dtype: Any
) -> tuple[int, ...]:
    """The first shape of a prediction for which the loss is one number, or one for each output."""
    if outputs is not None:
        shapes: list[Any] = [(outputs,)] if outputs > 1 else [(), (1,)]
    elif loss.is_built_in and not any(isinstance(setting, tuple) for setting in loss.settings):
        return targets
    else:
        shapes = [(), targets] if targets else [()]

    errors = []
    for shape in shapes:
        row = (jax.ShapeDtypeStruct(s, dtype) for s in (shape, targets))
        try:
            returned = trace(lambda *row: jnp.asarray(loss(*row)), *row)[1]
        except _MISFITS as error:
            errors.append(error)
            continue
        if outputs is None and not shape and returned.ndim == 1 and (targets or returned.size > 1):
            return returned.shape  # the loss has spread one score over its outputs
        if outputs is None and not shape and targets and _sums_over(loss, targets, dtype):
            return targets
        return shape
    if isinstance(errors[0], IndexError) and outputs is None:
        errors[0].add_note("If the loss takes several predictions for a row, set n_outputs.")
    raise errors[0]


def _sums_over(loss: Loss, targets: tuple[int, ...], dtype: Any) -> bool:
    """Whether it also makes one number of a prediction for each target."""
    try:
        return derivatives.is_joint(loss, targets[0], dtype) and targets != (1,)
    except _MISFITS:
        return False
