"""A basis for x in which the columns, with the L2 term, are uncorrelated and of one size.

A Gram matrix squares the condition of its columns. So where that is large, a second one is taken
in the basis of the first, which is as accurate as a QR factorisation. What is still singular then
is left out of the basis.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.vectors import product, scalar, select
from jaxgd.linear.data.features import DenseBlock, along_rows
from jaxgd.linear.data.table import Rows
from jaxgd.linear.objective import Objective
from jaxgd.runtime.looping import when

_ROUNDING = 16  # of an eigenvalue, in units of eps times the largest
_MARGIN = 64


class _Round(NamedTuple):
    gain: Array  # brings each column to size 1
    basis: Array  # for the columns so scaled
    stride: Array
    is_second: Array
    is_done: Array


def scale(objective: Objective, curvature: Array) -> Array:
    """A diagonal basis, for columns that their frame has scaled already."""
    return lax.rsqrt(1 + objective.ridge / curvature)


def whiten(objective: Objective, curvature: Array, stride: Any) -> Array:
    """`curvature` is that of the loss, roughly. Every `stride`-th block is tried first."""
    ridge, size = objective.ridge / curvature, objective.shape[0]
    is_used = jnp.append(objective.gains[:-1], objective.has_intercept) != 0
    identity = jnp.eye(size, dtype=ridge.dtype)

    def one_round(state: _Round) -> _Round:
        basis, is_second = state.gain[:, None] * state.basis, state.is_second

        def sums(rows: Rows) -> Array:
            seen = objective.expanded(rows, None)
            seen = when(is_second, product, seen, basis)
            return DenseBlock(seen * rows.weights[:, None]).transposed(seen)

        gram = objective.table.mean(sums, objective.frame, state.stride)
        gram += product(basis.T * ridge, basis)
        diagonal = jnp.diag(gram)
        gain = select(is_second, 1, select(is_used & (diagonal > 0), lax.rsqrt(diagonal), 0))
        spare = jnp.diag((~is_second & ~is_used).astype(gram.dtype))
        values, vectors = jnp.linalg.eigh(gram * gain * gain[:, None] + spare)
        floor = _ROUNDING * np.finfo(gram.dtype).eps * values[-1]
        found = product(state.basis, vectors * lax.rsqrt(jnp.maximum(values, floor)))
        found = when(is_second, _without, found, values <= floor)

        is_sound = values[0] > _MARGIN * floor
        again = ~is_sound & (state.stride > 1)  # the sample may have missed rare columns
        gain, found = select(again, (state.gain, state.basis), (state.gain * gain, found))
        return _Round(gain, found, scalar(1, np.int32), ~again, is_sound | is_second)

    stride, ones = np.int32(1) if stride is None else stride, jnp.ones_like(ridge)
    start = _Round(ones, identity, stride, scalar(False, bool), scalar(False, bool))
    last = lax.while_loop(lambda state: ~state.is_done, one_round, start)
    return last.gain[:, None] * last.basis


def _without(basis: Array, is_null: Array) -> Array:
    """`basis`, with no part along those first columns, so that a solution is the shortest."""
    null = jnp.linalg.qr(basis)[0] * is_null
    basis *= ~is_null
    return basis - product(null, product(null.T, basis))


def forward(basis: Array, u: Array) -> Array:
    """From flat coordinates in `basis` to a flat change of x. Several scores share the basis."""
    u = u if len(u) == len(basis) else u.reshape(len(basis), -1)
    return (along_rows(basis, u) * u if basis.ndim == 1 else product(basis, u)).ravel()


def backward(basis: Array, gradient: Array) -> Array:
    """From a gradient with respect to x to one with respect to those coordinates."""
    if basis.ndim == 2 and len(gradient) == len(basis):
        return product(gradient, basis)
    return forward(basis.T, gradient)
