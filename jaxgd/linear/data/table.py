"""Features with their targets, weights and offsets, and sums over all of them."""

import enum
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.linear.data.features import (
    Block,
    DenseBlock,
    Features,
    Frame,
    along_rows,
    cut,
    take,
)
from jaxgd.linear.data.summing import Summing
from jaxgd.runtime import across


@jax.tree_util.register_static
class Platform(enum.Enum):
    CPU = enum.auto()
    ANY = enum.auto()


class Rows(NamedTuple):
    block: Block
    targets: Array
    weights: Array
    offsets: Array | None

    def scores(self, x: Array) -> Array:
        """`x` is (columns + 1, *score), with the intercept last."""
        scores = self.block.times(x[:-1]) + x[-1]
        return scores if self.offsets is None else scores + self.offsets

    def weigh(self, values: Array) -> Array:
        """A row without weight counts for nothing, even if its loss is not finite."""
        weights = along_rows(self.weights, values)
        return jnp.where(weights > 0, weights * values, 0)

    def pull_back(self, slopes: Array, with_care: bool = False) -> Array:
        """From the slopes at the scores to the gradient at x."""
        if with_care and isinstance(self.block, DenseBlock):
            return DenseBlock(
                jnp.pad(self.block.rows, ((0, 0), (0, 1)), constant_values=1)
            ).transposed_with_care(slopes)
        return jnp.concatenate([self.block.transposed(slopes), slopes.sum(axis=0)[None]])


class Table(NamedTuple):
    """Padded with rows of no weight, so that tables of about one size share compiled code.

    Each of several devices holds a stretch of the rows, but rows are numbered over all of them.
    """

    features: Features
    targets: Array  # (rows, ...)
    weights: Array  # (rows,); their mean is 1, without the padding
    offsets: Array | None  # (rows, *score)
    size: Array  # the rows of all devices, without the padding
    span: Array | None  # (2,): the first row on this device, and how many; None for all
    platform: Platform

    @property
    def columns(self) -> int:
        return self.features.shape[1]

    @property
    def first(self) -> Any:
        return 0 if self.span is None else self.span[0]

    @property
    def held(self) -> Array:
        return self.size if self.span is None else self.span[1]

    def cut(self, first: Array, count: int, frame: Frame | None) -> Rows:
        """Of this device's rows."""
        rest = jax.tree.map(lambda array: cut(array, first, count), self[1:4])
        return Rows(self.features.cut(first, count, frame), *rest)

    def take_here(self, places: Array, frame: Frame | None) -> Rows:
        """Of this device's rows."""
        rest = jax.tree.map(lambda array: take(array, places), self[1:4])
        return Rows(self.features.take(places, frame), *rest)

    def take(self, rows: Array, frame: Frame | None) -> Rows:
        """A row that another device holds has no weight here."""
        if self.span is None:
            return self.take_here(rows, frame)
        places, is_here = self._locate(rows)
        taken = self.take_here(places, frame)
        return taken._replace(weights=jnp.where(is_here, taken.weights, 0))

    def share(self, values: Array, rows: Array) -> Array:
        """A few entries of the targets, weights or offsets, on every device."""
        if self.span is None:
            return take(values, rows)
        places, is_here = self._locate(rows)
        return across.total(jnp.where(along_rows(is_here, values), take(values, places), 0))

    def heaviest(self) -> Array:
        """The first row with the most weight."""
        place = jnp.argmax(self.weights).astype(np.int32)
        if self.span is None:
            return place
        is_top = self.weights[place] == across.largest(self.weights[place])
        return -across.largest(-jnp.where(is_top, self.first + place, self.size))

    def only_if(self, is_wanted: Array) -> "Table":
        """Otherwise a `mean` that would loop over blocks reads none, and is NaN."""
        span = None if self.span is None else self.span * is_wanted
        return self._replace(size=self.size * is_wanted, span=span)

    def mean(
        self,
        sums: Callable[[Rows], Any],
        frame: Frame | None,
        stride: Any = None,
        is_heavy: bool = False,
    ) -> Any:
        """The weighted mean of what `sums` adds up, over all blocks or every `stride`-th.

        If `sums` `is_heavy` with matrix products, it gets several blocks at a time where it can.
        """
        summing = Summing(self, sums, frame, is_heavy and stride is None)
        on_a_cpu, on_a_gpu = (partial(f, stride) for f in (summing.on_a_cpu, summing.on_a_gpu))
        if self.platform is Platform.CPU:  # which saves tracing both
            found = on_a_cpu()
        else:
            found = lax.platform_dependent(cpu=on_a_cpu, default=on_a_gpu)
        weight, totals = across.total(found)
        return jax.tree.map(lambda total: total / weight, totals)

    def sample(self, stride: Any, rows: Array) -> tuple[Array, Callable[[Array], Array]]:
        """How many of so many `rows` lie in every `stride`-th block, and the row at each place."""
        if stride is None:
            return rows, lambda places: places
        size = self.features.block_rows
        before = jnp.maximum(rows - 1, 0) // (stride * size)
        count = before * size + jnp.minimum(rows - before * stride * size, size)
        return count, lambda places: places + places // size * size * (stride - 1)

    def _locate(self, rows: Array) -> tuple[Array, Array]:
        places = rows - self.first
        is_here = (places >= 0) & (places < self.held)
        return jnp.where(is_here, places, 0), is_here
