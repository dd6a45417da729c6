"""Record a run of any length in buffers of a fixed size.

Step k goes to row k mod r of a buffer with an odd number r of rows. When the rows run out only
every second step is written, then every fourth, and so on. As r is odd, those land exactly on the
rows of the steps that are dropped, so nothing is ever moved. One more row holds the latest step.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.layout import Layout
from jaxgd.descent.method import Point
from jaxgd.descent.result import History
from jaxgd.descent.vectors import length, scalar, select
from jaxgd.runtime.meshes import on_host

_MOST_ROWS = 2**17
_MOST_NUMBERS = 2**23  # in the buffer of points


class Track(NamedTuple):
    rows: Array  # (r + 2, width): the ring, the latest step, and a row for writes to ignore
    stride: Array


class Recording(NamedTuple):
    figures: Track  # loss, gradient norm, step size
    points: Track | None
    origin: Array  # the steps taken before this call


def rows_for(maxiter: Any, exact: bool) -> int:
    """The rows that a run needs; rounded up unless `exact`, so that similar runs share code."""
    if isinstance(maxiter, jax.core.Tracer):
        return _MOST_ROWS // 8
    return min(int(maxiter) + 1 if exact else 1 << max(int(maxiter), 1023).bit_length(), _MOST_ROWS)


def init(x0: Array, rows: int) -> Recording:
    def track(rows: int, width: int) -> Track:
        return Track(jnp.zeros(((rows | 1) + 2, width), x0.dtype), scalar(1, np.int32))

    affordable = _MOST_NUMBERS // x0.size
    points = track(min(rows, affordable), x0.size) if affordable >= 4 else None
    return Recording(track(rows, 3), points, scalar(0, np.int32))


def record(
    recording: Recording, before: Point, after: Point, nit: Array, stepped: Array, began: Array
) -> Recording:
    """Record `after` as step `nit`, if this trial ended a step or began the run."""
    nit -= recording.origin
    step, counts = select(stepped, after.x - before.x, 0), stepped | (began & (nit == 0))
    figures = jnp.stack([after.fun, length(after.jac), length(step)])
    points = recording.points and _write(recording.points, after.x, nit, counts)
    return Recording(_write(recording.figures, figures, nit, counts), points, recording.origin)


def read(recording: Recording, nit: Array, layout: Layout, sign: Array, rows: int) -> History:
    steps, figures = _read(recording.figures, recording.origin, nit, rows)
    fun, grad_norm, step_size = figures.T
    if recording.points is None:
        return History(steps, sign * fun, grad_norm, step_size, None, None)
    x_steps, points = _read(recording.points, recording.origin, nit, rows)
    return History(steps, sign * fun, grad_norm, step_size, x_steps, layout.unflatten(points))


def trim(history: History) -> History:
    """Drop the rows past the end. In NumPy, since JAX would compile for each new length."""

    def cut(fields: tuple[Any, ...]) -> tuple[Any, ...]:
        count = 0 if fields[0] is None else np.count_nonzero(on_host(fields[0]) >= 0)
        return jax.tree.map(lambda rows: on_host(rows)[:count].copy(), fields)

    return History(*cut(history[:4]), *cut(history[4:]))


def _write(track: Track, row: Array, nit: Array, counts: Array) -> Track:
    ring = len(track.rows) - 2
    stride = select(nit // track.stride >= ring, 2 * track.stride, track.stride)
    place = select(counts, select(nit % stride == 0, nit % ring, ring), ring + 1)
    return Track(lax.dynamic_update_index_in_dim(track.rows, row, place, 0), stride)


def _read(track: Track, origin: Array, nit: Array, rows: int) -> tuple[Array, Array]:
    ring, nit = len(track.rows) - 2, nit - origin
    place = lax.iota(np.int32, ring + 1 if rows > ring or rows == _MOST_ROWS else rows)
    last = -(-nit // track.stride)
    steps = jnp.where(place < last, place * track.stride, jnp.where(place == last, nit, -1))
    taken = track.rows[jnp.where(steps % track.stride == 0, steps % ring, ring)]
    return jnp.where(steps >= 0, origin + steps, -1), jnp.where(steps[:, None] >= 0, taken, np.nan)
