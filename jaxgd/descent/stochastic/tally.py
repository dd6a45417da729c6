"""Means over the batches of a pass, in which each batch counts by its rows.

They are merged leg by leg. A plain float32 sum would lose most digits over millions of steps.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent.vectors import scalar


class Tally(NamedTuple):
    batches: Array
    rows: Array
    mean: Array  # of the batches' losses
    variance: Array
    peak: Array  # the largest finite loss
    extras: list[Array]  # the means of other figures


def empty(dtype: Any, shapes: list[tuple[int, ...]]) -> Tally:
    """`shapes` are those of the extras."""
    zero, extras = scalar(0, dtype), [jnp.zeros(shape, dtype) for shape in shapes]
    return Tally(scalar(0, np.int32), zero, zero, zero, scalar(-np.inf, dtype), extras)


def cleared(tally: Tally) -> Tally:
    return empty(tally.mean.dtype, [extra.shape for extra in tally.extras])


def add(tally: Tally, losses: Array, size: int, sums: list[Array]) -> Tally:
    """Count in batches of `size` rows, given their `losses` and the `sums` of their extras."""
    count = len(losses)
    rows = tally.rows + count * size
    share, shift = count * size / rows, jnp.sum(losses / count) - tally.mean
    return Tally(
        batches=tally.batches + count,
        rows=rows,
        mean=tally.mean + share * shift,
        variance=(1 - share) * (tally.variance + share * shift**2) + share * losses.var(),
        peak=jnp.maximum(tally.peak, losses.max(initial=-np.inf, where=losses < np.inf)),
        extras=[old + share * (s / count - old) for old, s in zip(tally.extras, sums, strict=True)],
    )
