"""Centring and scaling, and the way between the solvers' coefficients and the user's."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.vectors import product
from jaxgd.linear.data.features import Frame, along_rows, power_of_two
from jaxgd.linear.data.table import Rows, Table
from jaxgd.linear.model import Model
from jaxgd.runtime import across


def measure(table: Table, has_intercept: Array, stride: Any) -> Frame:
    """The weighted mean and deviation of each column, from every `stride`-th block if that will do.

    Each of two passes measures in the frame of the one before, so that no sum cancels or overflows.
    """
    dtype, eps = table.weights.dtype, float(np.finfo(table.weights.dtype).eps)
    is_dense = table.features.gives_dense_blocks
    first = table.take(table.heaviest()[None], None)
    pivot = across.total(first.block.transposed((first.weights > 0).astype(dtype)))
    pivot *= has_intercept * is_dense
    rough = Frame(pivot, jnp.ones_like(pivot))

    def one_pass(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        frame, stride, number = carry
        is_first = number == 0

        def size_of(x: Array) -> Array:
            # Kept finite, since a row without weight may hold any filler.
            return jnp.minimum(abs(x) * jnp.where(is_first, 1, abs(x)), np.finfo(dtype).max)

        def sums(rows: Rows) -> tuple[Array, Array]:
            return rows.block.transposed(rows.weights), rows.block.total(size_of, rows.weights)

        mean, size = table.mean(sums, frame, stride)
        mean *= has_intercept
        centre = frame.centre + mean * _inverse(frame.gain)
        scale = jnp.where(is_first, size, jnp.sqrt(jnp.maximum(size - mean**2, 0)))
        scale *= _inverse(frame.gain)
        if is_dense:  # a column that differs only by rounding is constant
            scale = jnp.where(~is_first & (scale <= 2 * eps * abs(centre)), 0, scale)
        else:  # sparse products cancel, and must not be magnified
            scale += eps**0.25 * abs(centre)
        # A sample may have missed the only rows in which a column differs.
        again = is_first & (stride > 1) & ~jnp.all(scale > 0)
        measured = Frame(
            *(
                jnp.where(again, *pair)
                for pair in zip(rough, (centre, _inverse(scale)), strict=True)
            )
        )
        return measured, jnp.where(again, 1, stride), jnp.where(again, 0, number + 1)

    start = rough, np.int32(1) if stride is None else stride, np.int32(0)
    return lax.while_loop(lambda carry: carry[2] < 2, one_pass, start)[0]


def rounded(frame: Frame) -> Frame:
    """Nearly the same frame, in so few bits that it rounds no digit off most data."""
    gain = power_of_two(frame.gain)
    return Frame(
        jnp.where(gain > 0, jnp.round(frame.centre * gain * 16) / (16 * gain), frame.centre), gain
    )


def scale(frame: Frame) -> Array:
    return _inverse(frame.gain)


def into(frame: Frame | None, model: Model) -> Array:
    """The solvers' x: (columns + 1, *score), with the intercept last."""
    coef, intercept = model.coef.T, model.intercept
    if frame is not None:
        intercept += product(frame.centre, coef)
        coef *= along_rows(_inverse(frame.gain), coef)
    return jnp.concatenate([coef, intercept[None]])


def out_of(frame: Frame | None, x: Array) -> Model:
    if frame is None:
        return Model(x[:-1].T, x[-1])
    coef = x[:-1] * along_rows(frame.gain, x)
    return Model(coef.T, x[-1] - product(frame.centre, coef))


def _inverse(values: Array) -> Array:
    return jnp.where(values == 0, 0, 1 / values)
