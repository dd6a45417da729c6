"""One epoch of the stochastic loop over a padded table.

The count of rows is not known when this is compiled. So an epoch takes as many legs of a fixed
length as it needs, and a batch that lies past the end changes nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jaxgd.descent.stochastic import loop, tally
from jaxgd.descent.stochastic.passes import Batches
from jaxgd.descent.stochastic.shuffle import shuffled
from jaxgd.descent.vectors import scalar, select
from jaxgd.linear.data.features import SMALL, Frame
from jaxgd.linear.data.table import Platform, Rows, Table
from jaxgd.runtime import across, one_kernel

_BLOCK, _GPU_BLOCK = 2**18, 2**25  # numbers fetched ahead
_GPU_LEG = 16  # batches
_ROWS_IF_SMALL, _MOST_ROWS = 2**9, 2**13  # in a leg


class Epoch(NamedTuple):
    table: Table
    frame: Frame | None
    batch_size: int
    seed: Array | None  # (2,) uint32; None keeps the rows in order
    number: Array
    stride: Any  # as in `Table.mean`
    is_alone: bool  # no `vmap` can be around it

    def run(self, step: Partial, x: Array, memory: Any, view: Any = None) -> tuple[Array, Any]:
        """Call `step(x, memory, rows, count) -> (x, memory)` on each batch.

        The batch's weights give means over its `count` rows. `step` must close over no array.
        `view(rows)`, if given, changes the rows of a whole leg beforehand.
        """
        short, long = self._lengths()
        on_a_cpu, on_a_gpu = (partial(self._run, n, step, x, memory, view) for n in (short, long))
        if short == long or self.table.platform is Platform.CPU:
            return on_a_cpu()
        return lax.platform_dependent(cpu=on_a_cpu, default=on_a_gpu)

    def _run(self, length: int, step: Partial, x: Array, memory: Any, view: Any) -> Any:
        size, zero = self.batch_size, scalar(0, np.int32)
        total, rows_at = self._places(length * size)
        leaves, tree = jax.tree.flatten(memory)

        def take(step: Any, x: list[Array], memory: list[Array], batch: Any) -> Any:
            rows, count = batch
            moved, kept = step(x[0], jax.tree.unflatten(tree, memory), rows, count)
            x, memory = select(count > 0, ([moved], jax.tree.leaves(kept)), (x, memory))
            return x, memory, scalar(0, moved.dtype), [], zero

        def one_leg(number: Array, walk: loop.Walk) -> loop.Walk:
            indices, is_real = rows_at(number * length * size)
            rows, is_real = self.table.take(indices, self.frame), is_real.reshape(length, size)
            rows, counts = view(rows) if view else rows, is_real.sum(axis=1, dtype=x.dtype)
            weights = select(is_real, rows.weights.reshape(length, size) / counts[:, None], 0)
            if self.table.features.gives_dense_blocks:
                rows = jax.tree.map(lambda a: a.reshape(length, size, *a.shape[1:]), rows)
                tickets = rows._replace(weights=weights), counts
                example = step, walk.x, walk.optimizer, jax.tree.map(lambda a: a[0], tickets)
                is_small = self.is_alone and length > 1
                is_small = is_small and one_kernel.fits(jax.make_jaxpr(take)(*example))
                batches = Batches(tickets, lambda batch: batch, size, is_small)
            else:
                batches = Batches(weights, lambda w: (rows._replace(weights=w), counts[0]), size)
            return loop.take(Partial(take, step), walk, batches)

        walk = loop.Walk([x], leaves, None, self.number, zero, zero, tally.empty(x.dtype, []))
        walk = lax.fori_loop(zero, (total - 1) // (length * size) + 1, one_leg, walk)
        return walk.x[0], jax.tree.unflatten(tree, walk.optimizer)

    def _lengths(self) -> tuple[int, int]:
        """The batches in a leg: on a CPU, and on a GPU, which waits for the host after each."""
        features = self.table.features
        if not features.gives_dense_blocks:
            return 1, 1
        rows, columns = features.shape
        most = _MOST_ROWS if rows * columns > SMALL else _ROWS_IF_SMALL
        short = max(min(_BLOCK // columns, most) // self.batch_size, 1)
        needed = -(-rows * across.count() // self.batch_size)
        return short, max(min(_GPU_LEG, _GPU_BLOCK // (columns * self.batch_size), needed), short)

    def _places(self, leg: int) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        """How many places there are; and the rows of the leg that begins at one, if real."""
        count, row_of = self.table.sample(self.stride, self.table.size)
        run = 1 if self.seed is None else self.table.features.run
        runs = (count - 1) // run + 1

        def rows_at(first: Array) -> tuple[Array, Array]:
            within = lax.iota(np.int32, leg)
            left = jnp.minimum(runs * run - first, leg)
            is_real, within = within < left, jnp.minimum(within, left - 1)
            if self.seed is None:
                return row_of(first + within), is_real
            if run > 1:  # a file is read in runs of rows, which are mixed again here
                within = shuffled(within, left, self.seed, self.number + first + 1)
            places = first + within
            places = shuffled(places // run, runs, self.seed, self.number) * run + places % run
            return row_of(jnp.minimum(places, count - 1)), is_real & (places < count)

        return runs * run, rows_at


def gradient(loss: Any, x: Array, rows: Rows, width: Any = None) -> Array:
    """Of a batch's mean loss, for x of shape (columns + 1, *score)."""
    slopes = loss.slopes(rows.scores(x), rows.targets, width)[1]
    return across.total(rows.pull_back(rows.weigh(slopes)))
