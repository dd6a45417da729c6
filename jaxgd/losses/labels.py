"""Give a classifier's loss its label in the coding that it expects.

optax alone has four: 0 or 1, -1 or 1, the class's number, and a one-hot row. A loss given the wrong
one seldom fails; it fits nonsense. So each is tried, to see under which the true class is favoured.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.losses.catalog import Loss, hinge, log_loss
from jaxgd.losses.links import log_probabilities
from jaxgd.runtime import cache
from jaxgd.runtime.intake import is_traced
from jaxgd.runtime.staging import Function


class Reading(NamedTuple):
    loss: Loss  # of raw scores and the class's number; its link is "logit" if they are log-odds
    is_joint: bool  # it takes a score for each class; otherwise one class is set against the rest


def read(loss: Loss, classes: int) -> Reading:
    if loss.is_built_in:
        if loss not in (log_loss, hinge):
            raise ValueError(
                f"{loss} is a loss for regression. A classifier takes 'log_loss', 'hinge' or a "
                "function loss(score, label)."
            )
        return Reading(loss, loss == log_loss and classes > 2)

    codings: list[tuple[bool, Callable[[Array], Array]]] = [
        (False, lambda label: label),
        (False, lambda label: 2 * label - 1),
        (False, lambda label: label.astype(np.int32)),
    ]
    if classes > 2:  # first, since a joint loss may well accept a single score
        codings[:0] = [
            (True, lambda label: label.astype(np.int32)),
            (True, lambda label: (label == jnp.arange(classes)).astype(label.dtype)),
        ]
    else:  # a loss that insists on two scores gets 0 for the first class
        codings += [(True, lambda label: label.astype(np.int32))]
        codings += [(True, lambda label: jnp.stack([1 - label, label]))]

    errors = []
    for is_joint, code in codings:
        coded = functools.partial(_coded, loss, code, is_joint and classes == 2)
        is_joint &= classes > 2
        try:
            favours, is_logit = _try(coded, classes if is_joint else 2)
        except (TypeError, ValueError, IndexError, AssertionError) as error:
            errors.append(error)
            continue
        if favours:
            is_logit = (is_logit or loss.link == "logit") and (is_joint or classes == 2)
            return Reading(Loss(coded, link="logit" if is_logit else "identity"), is_joint)
    if len(errors) == len(codings):
        raise errors[0]
    raise ValueError(
        "At a score of zero this loss does not favour the true class, however the label is coded. "
        "It must be loss(score, label), with the raw score first, and fall as that score improves."
    )


def _coded(loss: Loss, code: Any, as_pair: bool, score: Array, label: Array) -> Array:
    return loss(jnp.stack([0 * score, score]) if as_pair else score, code(label))


def _try(loss: Callable[..., Array], classes: int) -> tuple[bool, bool]:
    """Whether `loss` favours the true class, and whether its best scores are log-odds."""
    dtype = jax.dtypes.canonicalize_dtype(float)
    scores = np.outer([0, 0.7, -1.9], np.cos(np.arange(classes))).astype(dtype)
    scores, labels = scores if classes > 2 else scores[:, 0], np.arange(classes, dtype=dtype)
    slope = Function.of(jax.grad(loss), scores[0], labels[0])
    if any(map(is_traced, slope.operands)):  # it cannot be tried, so the first coding stands
        return True, False
    with jax.ensure_compile_time_eval():
        slopes = np.asarray(cache.call(_at_each_pair, slope, scores, labels))
    slopes = slopes.reshape(len(scores), classes, -1)  # score, label, class

    if classes == 2:
        favours = slopes[0, 0, 0] > 0 > slopes[0, 1, 0]
    else:
        own = np.diag(slopes[0])
        favours = np.all((own < 0) & (own < slopes[0].mean(axis=1)))
    expected = np.einsum("sl,slc->sc", np.exp(log_probabilities(scores)), slopes)
    return bool(favours), bool(abs(expected).max() < 1e-4 * abs(slopes).max())


def _at_each_pair(slope: Function, scores: Array, labels: Array) -> Array:
    return jax.vmap(jax.vmap(slope, (None, 0)), (0, None))(scores, labels)
