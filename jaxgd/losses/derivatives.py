"""The one way from a loss to its slopes and curvatures, for many rows at once.

A kink shows no curvature, and no slope near it is small. So a loss with kinks can be averaged over
scores within `width` on either side. The tangents at the two ends give that average exactly where
the loss is made of straight pieces.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.losses.catalog import Loss, squared_error
from jaxgd.runtime.staging import Function, trace
from jaxgd.runtime.survey import equations

_KINKED = frozenset({"abs", "clamp", "cond", "max", "min", "sign", "lt", "le", "gt", "ge", "sqrt"})
_HALVINGS = 40


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RowLoss:
    """Its methods take scores of shape (rows, *shape) and as many targets."""

    first: Function  # (score, target) -> value, slope
    second: Function  # (score, target) -> curvature
    shape: tuple[int, ...] = field(metadata={"static": True})  # of one row's score
    may_have_kinks: bool = field(metadata={"static": True})
    is_built_in: bool = field(metadata={"static": True})
    is_quadratic: bool = field(metadata={"static": True})

    @property
    def can_be_smoothed(self) -> bool:
        return self.may_have_kinks and not self.shape

    def slopes(self, scores: Array, targets: Array, width: Any = None) -> tuple[Array, ...]:
        """The values, the slopes, and how much a `width` has added to the values."""
        values, slopes = jax.vmap(self.first)(scores, targets)
        if width is None:
            return values, slopes, jnp.zeros_like(values)
        span, rise, left, right = self._ends(scores, targets, width)
        chord = jnp.clip(rise / span, jnp.minimum(left, right), jnp.maximum(left, right))
        nearer, bend = jnp.minimum(abs(chord - left), abs(right - chord)), right - left
        added = jnp.where(bend != 0, span / 2 * nearer * (nearer / bend), 0)
        return values + added, jnp.where(span > 0, chord, slopes), added

    def curvatures(self, scores: Array, targets: Array, width: Any = None) -> Array:
        """(rows, *shape, *shape). Those of a single score are never negative."""
        exact = jax.vmap(self.second)(scores, targets)
        if width is not None:
            span, _, left, right = self._ends(scores, targets, width)
            exact = jnp.where(span > 0, (right - left) / span, exact)
        exact = jnp.where(jnp.isfinite(exact), exact, 0)
        return exact if self.shape else jnp.maximum(exact, 0)

    def bluntness(self, low: Array, high: Array, targets: Array) -> Array:
        """How wide the sharpest bend is between these scores: zero if it is a kink."""

        def slope(scores: Array) -> Array:
            return self.slopes(scores, targets)[1]

        def halve(_: Any, search: tuple[Array, ...]) -> tuple[Array, ...]:
            low, high, *_ = search
            middle = low + 0.49 * (high - low)  # not quite, lest a kink be hit exactly
            left, centre, right = jax.vmap(slope)(jnp.stack([low, middle, high]))
            goes_left, turn = abs(centre - left) > abs(right - centre), abs(right - left)
            halved = jnp.where(goes_left, low, middle), jnp.where(goes_left, middle, high)
            whole = jnp.maximum(search[2], turn)
            is_fine = high - low < 2**8 * np.finfo(low.dtype).eps * (abs(low) + abs(high))
            is_fine |= turn < 1e-4 * whole
            return (
                *(jnp.where(is_fine, *ends) for ends in zip((low, high), halved, strict=True)),
                whole,
                turn,
            )

        low, high, whole, turn = lax.fori_loop(0, _HALVINGS, halve, (low, high, 0 * low, 0 * low))
        widths = jnp.where(turn < 1e-2 * whole, (high - low) * whole / turn, 0)
        return jnp.where(whole == 0, np.inf, widths).min()

    def _ends(self, scores: Array, targets: Array, width: Array) -> tuple[Array, ...]:
        low, high = scores - width, scores + width
        (start, left), (end, right) = (jax.vmap(self.first)(s, targets) for s in (low, high))
        return high - low, end - start, left, right


def differentiate(
    loss: Loss, shape: tuple[int, ...], targets: tuple[int, ...], dtype: Any, apart: bool = False
) -> RowLoss:
    """`shape` and `targets` are those of one row's score and target.

    With `apart`, a row's scores are moved one at a time: `second` gives only the curvature along
    each, and the loss may return a number for each, which are summed.
    """
    # The user's function is traced on every call, since what it reads may have changed.
    is_fixed = loss.is_built_in and all(isinstance(s, int | float) for s in loss.settings)
    return (_remembered if is_fixed else _staged)(loss, shape, targets, np.dtype(dtype), apart)


def is_joint(loss: Loss, targets: int, dtype: Any) -> bool:
    """Whether `loss` makes one number of a row of several targets, not one for each."""
    row = jax.ShapeDtypeStruct((targets,), dtype)
    return not loss.is_built_in and trace(loss, row, row)[1].shape != row.shape


def _staged(
    loss: Loss, shape: tuple[int, ...], targets: tuple[int, ...], dtype: Any, apart: bool
) -> RowLoss:
    def value(score: Array, target: Array) -> Array:
        output = jnp.asarray(loss(score, target))
        if apart and output.shape == shape:
            output = output.sum()
        if output.size != 1 or not jnp.issubdtype(output.dtype, jnp.floating):
            raise TypeError(
                "loss(prediction, target) must return one floating-point number for one row, not "
                f"{output.dtype} of shape {output.shape}."
            )
        return output.reshape(()).astype(dtype)

    row = jax.ShapeDtypeStruct(shape, dtype), jax.ShapeDtypeStruct(targets, dtype)
    first = Function.of(jax.value_and_grad(value), *row)
    again = (_diagonal if apart else jax.jacrev) if shape else jax.grad
    second = Function.of(again(jax.grad(value)), *row)
    is_smooth = loss.link == "logit" or (loss.is_built_in and loss.link == "log")
    names = (eqn.primitive.name for eqn, _ in equations(trace(value, *row)[0]))
    may_have_kinks = not is_smooth and not _KINKED.isdisjoint(names)
    return RowLoss(first, second, shape, may_have_kinks, loss.is_built_in, loss == squared_error)


def _diagonal(slope: Callable[..., Array]) -> Callable[..., Array]:
    """Of the Jacobian of `slope`, an entry at a time, so that the whole is never held."""

    def diagonal(score: Array, target: Array) -> Array:
        pull_back, places = jax.vjp(lambda s: slope(s, target), score)[1], jnp.arange(len(score))
        return lax.map(lambda k: pull_back((places == k).astype(score.dtype))[0][k], places)

    return diagonal


_remembered = functools.lru_cache(maxsize=64)(_staged)
