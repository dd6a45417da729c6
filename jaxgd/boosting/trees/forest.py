"""What many trees predict together."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting.trees import categories, routing
from jaxgd.boosting.trees.binning import Binned, Bins
from jaxgd.boosting.trees.splits import Split
from jaxgd.runtime.gathering import entry, pick, stored

_MOST_WALKS, _MOST_ROUNDS = 2**23, 32  # that a GPU takes at once; a walk is a row down a tree


class Tree(NamedTuple):
    splits: Split  # (2 ** depth,), as a heap
    values: Array  # (2 ** depth,): of the leaves, times the rate
    order: Array  # (levels,): the bin of each level of the categorical columns


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Forest:
    """The encoder of a model whose members are trees."""

    bins: Bins

    def encode(self, X: Any) -> Binned:
        return self.bins(X)

    def total(self, binned: Binned, trees: Tree, first: Any, stop: Any) -> Any:
        if isinstance(binned.bins, np.ndarray):
            values = self._values(binned, jax.tree.map(lambda part: part[first:stop], trees))
            # In order, as compiled loops add them, so that a row's score is the same in any batch.
            return values.cumsum(axis=0)[-1:].sum(axis=0)
        ways: Any = {"cpu": self._one_by_one, "default": self._side_by_side}
        if trees.values.shape[2] == 2:  # any number of stumps come to a lookup for each column
            ways = {"cpu": self._stumps_in_turn, "default": self._stumps_at_once}
        return lax.platform_dependent(binned, trees, first, stop, **ways)

    def importances(self, trees: Tree) -> np.ndarray:
        column, gain = (np.ravel(part) for part in (trees.splits.column, trees.splits.gain))
        return np.bincount(column, gain, len(self.bins.edges))

    def shapes(self, stumps: Tree, first: Any, stop: Any) -> tuple[Array, Array]:
        """What stumps add for each bin, (outputs, columns, bins), and for each level."""
        (columns, _), outputs = self.bins.edges.shape, stumps.values.shape[1]

        def add(stump: Tree, by_bin: Array, by_level: Array) -> tuple[Array, Array]:
            column, in_bins, in_levels = self._shape(stump)
            return by_bin.at[column].add(in_bins), by_level + in_levels

        def add_round(round: Array, shapes: tuple[Array, Array]) -> tuple[Array, Array]:
            return jax.vmap(add)(jax.tree.map(lambda part: entry(part, round), stumps), *shapes)

        sizes = (outputs, columns, self.bins.count), (outputs, self.bins.room)
        return lax.fori_loop(
            first, stop, add_round, tuple(jnp.zeros(s, stumps.values.dtype) for s in sizes)
        )

    def _shape(self, stump: Tree) -> tuple[Array, Array, Array]:
        """One stump's column, and what it adds for each bin of that and for each level."""
        owners = categorical = np.array(self.bins.categorical, np.int32)
        if len(categorical):
            owners = pick(categorical, categories.owners(self.bins))
        split = jax.tree.map(lambda part: part[1], stump.splits)
        in_bins, in_levels = (
            jnp.where(routing.goes_right(bins, split), stump.values[1], stump.values[0])
            for bins in (jnp.arange(self.bins.count, dtype=np.uint8), stump.order)
        )
        is_numeric = ~jnp.any(split.column == categorical)
        return split.column, is_numeric * in_bins, (owners == split.column) * in_levels

    def _stumps_in_turn(self, binned: Binned, stumps: Tree, first: Any, stop: Any) -> Array:
        by_bin, by_level = self.shapes(stumps, first, stop)
        scores, pairs = _zeros(binned, stumps), (by_bin.swapaxes(0, 1), binned.bins)
        scores = lax.scan(lambda total, pair: (total + _look_up(*pair), None), scores, pairs)[0]
        return scores + _of_levels(by_level, binned)

    def _stumps_at_once(self, binned: Binned, stumps: Tree, first: Any, stop: Any) -> Array:
        rounds, columns = np.arange(len(stumps.values)), np.arange(len(binned.bins))
        values = jnp.where(((rounds >= first) & (rounds < stop))[:, None, None], stumps.values, 0)
        column, in_bins, in_levels = jax.vmap(jax.vmap(self._shape))(stumps._replace(values=values))
        by_bin = jnp.where((column[..., None] == columns)[..., None], in_bins[:, :, None], 0).sum(0)
        scores = jax.vmap(_look_up, (1, 0))(stored(by_bin), binned.bins).sum(axis=0)
        return scores + _of_levels(in_levels.sum(axis=0), binned)

    def _one_by_one(self, binned: Binned, trees: Tree, first: Any, stop: Any) -> Array:
        def predict(tree: Tree) -> Array:
            table = categories.table(self.bins, binned, tree.order)
            return pick(tree.values, routing.leaves(table, tree.splits))

        def add(round: Array, scores: Array) -> Array:
            return scores + lax.map(predict, jax.tree.map(lambda part: entry(part, round), trees))

        return lax.fori_loop(first, stop, add, _zeros(binned, trees))

    def _side_by_side(self, binned: Binned, trees: Tree, first: Any, stop: Any) -> Array:
        """For a GPU, which would spend its time launching kernels for each tree."""
        zeros = _zeros(binned, trees)
        count = min(_MOST_WALKS // max(zeros.size, 1) + 1, _MOST_ROUNDS)

        def add(turn: Array, scores: Array) -> Array:
            rounds = first + turn * count + jnp.arange(count, dtype=np.int32)
            some = jax.tree.map(lambda part: part.take(rounds, axis=0, mode="clip"), trees)
            values = jnp.where((rounds < stop)[:, None, None], self._values(binned, some), 0)
            scores, _ = lax.scan(lambda sums, new: (sums + new, None), scores, values, unroll=True)
            return scores

        return lax.fori_loop(0, (stop - first + count - 1) // count, add, zeros)

    def _values(self, binned: Binned, trees: Tree) -> Any:
        """(rounds, outputs, rows): the value of each row's leaf. In NumPy if the inputs are."""
        (rounds, outputs, _), rows = trees.values.shape, binned.bins.shape[1]
        flat = jax.tree.map(lambda part: part.reshape(rounds * outputs, part.shape[2]), trees)
        read = functools.partial(categories.cells, self.bins, binned, flat.order)
        leaves = routing.leaves_of_many(read, flat.splits, rows)
        return flat.values[np.arange(len(leaves))[:, None], leaves].reshape(rounds, outputs, rows)


def _look_up(tables: Array, places: Array) -> Array:
    return jax.vmap(pick, (0, None))(tables, places)


def _of_levels(by_level: Array, binned: Binned) -> Any:
    return _look_up(by_level, binned.levels).sum(axis=1) if len(binned.levels) else 0


def _zeros(binned: Binned, trees: Tree) -> Array:
    return jnp.zeros((trees.values.shape[1], binned.bins.shape[1]), trees.values.dtype)
