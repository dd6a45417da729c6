"""The histogram tree."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.boosting import steps, sweeping
from jaxgd.boosting.learners.protocol import Fitted
from jaxgd.boosting.steps import Aim, Terms
from jaxgd.boosting.trees import categories, growth, histograms, leaves, routing, sampling
from jaxgd.boosting.trees.binning import Binned
from jaxgd.boosting.trees.forest import Forest, Tree
from jaxgd.boosting.trees.splits import Rules, Split
from jaxgd.runtime import across
from jaxgd.runtime.gathering import pick, stored

_SAMPLE = 2**17  # rows that choose the splits of a tree of depth 6, among a million
_FEW_ROWS = 2**12


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TreeLearner:
    rules: Rules
    depth: int = field(metadata={"static": True})
    is_exact: bool = field(metadata={"static": True})
    rows: int = field(metadata={"static": True})  # as `Layout.whole`

    @property
    def is_cheap(self) -> bool:
        return self.depth == 1

    def start(self, forest: Forest, binned: Binned) -> Any:
        return None

    def fit(self, forest: Forest, binned: Binned, aim: Aim, memory: Any) -> Fitted:
        whole, count, drawn = aim.terms(sweeping.every), 2**self.depth, self._drawn()
        order = categories.order(forest.bins, binned, whole.slopes, whole.metric)
        table = categories.table(forest.bins, binned, order)
        how = drawn, self.depth, forest.bins.count, self.rules, aim.seed
        if drawn == self.rows:
            splits, leaf = growth.grow(table, self._stacked(whole), *how)
            sums = histograms.of_groups(leaf, count, whole.slopes, whole.curvatures)
            return self._finish(aim, splits, order, leaf, *across.total(sums))

        sample = sampling.draw(table, aim, sampling.size(table.shape[1], drawn / across.count()))
        splits = growth.grow(sample.table, sample.terms(aim), *how)[0]
        leaf = routing.leaves(table, splits)

        def in_leaves(rows: sweeping.Rows) -> Array:
            slopes, curvatures, _, counts = aim.terms(rows)
            return jnp.stack(histograms.of_groups(rows(leaf), count, slopes, curvatures, counts), 1)

        slopes, curvatures, counts = sweeping.total(in_leaves, len(leaf)).T
        splits, homes = leaves.pruned(splits, counts, self.rules.least_rows)
        sums = histograms.of_groups(homes, count, slopes, curvatures)
        return self._finish(aim, splits, order, pick(stored(homes.astype(leaf.dtype)), leaf), *sums)

    def _finish(
        self, aim: Aim, splits: Split, order: Array, leaf: Array, slopes: Array, curvatures: Array
    ) -> Fitted:
        values, pace = steps.best(aim, leaf, slopes, curvatures, self.rules.l2)
        if self.rules.monotone is not None:
            values = leaves.monotone(values, curvatures, splits, self.rules.monotone)
        values = stored(aim.rate * values)
        return Fitted(Tree(splits, values, order), pick(values, leaf), pace, None)

    def _stacked(self, terms: Terms) -> Array:
        """float32 sums are faster, and on many rows they pick a split that is as good."""
        stacked = histograms.stacked(terms.slopes, terms.metric, terms.counts)
        return stacked if self.is_exact or self.rows <= _FEW_ROWS else stacked.astype(np.float32)

    def _drawn(self) -> int:
        """A deeper tree shares its sample among more nodes, and more rows show finer splits."""
        rows = self.rows
        wanted = _SAMPLE * 2 ** (max(self.depth - 6, -2) / 2) * max(rows / 2**20, 1) ** 0.5
        return rows if self.is_exact else sampling.size(rows, wanted)
