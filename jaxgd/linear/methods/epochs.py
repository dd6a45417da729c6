"""One epoch of the stochastic loop over a padded table.

The count of rows is not known when this is compiled. So an epoch takes as many legs of a fixed
length as it needs, and a batch that lies past the end changes nothing.
"""

from collections.abc import Callable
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
from jaxgd.linear.data.table import Rows, Table
from jaxgd.runtime import one_kernel

_BLOCK = 2**18  # numbers fetched ahead
_ROWS_IF_SMALL = 512


class Order(NamedTuple):
    seed: Array | None  # (2,) uint32; None keeps the rows in order
    epoch: Array
    stride: Any  # as in `Table.mean`


def run(
    step: Partial,
    x: Array,
    memory: Any,
    table: Table,
    frame: Frame | None,
    size: int,
    order: Order,
    alone: bool,
) -> tuple[Array, Any]:
    """Call `step(x, memory, rows, count) -> (x, memory)` on each batch; its weights give means.

    `step` must close over no array. If `alone`, no `vmap` can be around this.
    """
    features, dtype, zero = table.features, x.dtype, scalar(0, np.int32)
    is_dense = features.gives_dense_blocks
    most = features.shape[0] if features.shape[0] * table.columns > SMALL else _ROWS_IF_SMALL
    length = max(min(_BLOCK // (table.columns + 2), most, 2**13) // size, 1) if is_dense else 1
    total, rows_at = _places(table, order, length * size)
    leaves, tree = jax.tree.flatten(memory)

    def take(step: Any, x: list[Array], memory: list[Array], batch: Any) -> Any:
        rows, count = batch
        moved, kept = step(x[0], tree.unflatten(memory), rows, count)
        x, memory = select(count > 0, ([moved], jax.tree.leaves(kept)), (x, memory))
        return x, memory, scalar(0, dtype), [], zero

    def one_leg(number: Array, walk: loop.Walk) -> loop.Walk:
        indices, is_real = rows_at(number * length * size)
        rows, is_real = table.take(indices, frame), is_real.reshape(length, size)
        counts = is_real.sum(axis=1, dtype=dtype)
        weights = select(is_real, rows.weights.reshape(length, size) / counts[:, None], 0)
        if not is_dense:
            batches = Batches(weights, lambda w: (rows._replace(weights=w), counts[0]), size)
        else:
            rows = jax.tree.map(lambda a: a.reshape(length, size, *a.shape[1:]), rows)
            tickets = rows._replace(weights=weights), counts
            example = step, walk.x, walk.optimizer, jax.tree.map(lambda a: a[0], tickets)
            is_small = alone and length > 1 and one_kernel.fits(jax.make_jaxpr(take)(*example))
            batches = Batches(tickets, lambda batch: batch, size, is_small)
        return loop.take(Partial(take, step), walk, batches)

    walk = loop.Walk([x], leaves, None, order.epoch, zero, zero, tally.empty(dtype, []))
    walk = lax.fori_loop(zero, (total - 1) // (length * size) + 1, one_leg, walk)
    return walk.x[0], tree.unflatten(walk.optimizer)


def _places(
    table: Table, order: Order, leg: int
) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
    """The places in an epoch, and the rows of the leg that begins at one, with which are real."""
    count, row_of = table.sample(order.stride)
    run = 1 if order.seed is None else table.features.run
    runs = (count - 1) // run + 1

    def rows_at(first: Array) -> tuple[Array, Array]:
        within = lax.iota(np.int32, leg)
        left = jnp.minimum(runs * run - first, leg)
        is_real, within = within < left, jnp.minimum(within, left - 1)
        if order.seed is None:
            return row_of(first + within), is_real
        if run > 1:  # a file is read in runs of rows, which are mixed again here
            within = shuffled(within, left, order.seed, order.epoch + first + 1)
        places = first + within
        places = shuffled(places // run, runs, order.seed, order.epoch) * run + places % run
        return row_of(jnp.minimum(places, count - 1)), is_real & (places < count)

    return runs * run, rows_at


def gradient(loss: Any, x: Array, rows: Rows, width: Any = None) -> Array:
    """Of a batch's mean loss, for x of shape (columns + 1, *score)."""
    return rows.pull_back(rows.weigh(loss.slopes(rows.scores(x), rows.targets, width)[1]))
