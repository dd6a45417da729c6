"""The histogram tree."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxgd.boosting import steps
from jaxgd.boosting.learners.protocol import Fitted
from jaxgd.boosting.steps import Aim
from jaxgd.boosting.trees import categories, growth, histograms, leaves, routing, sampling
from jaxgd.boosting.trees.binning import Binned
from jaxgd.boosting.trees.forest import Forest, Tree
from jaxgd.boosting.trees.splits import Rules, Split
from jaxgd.runtime import hashing
from jaxgd.runtime.gathering import pick

_SAMPLE = 2**17  # rows that choose the splits of a tree of depth 6, among a million
_FEW_ROWS = 2**12


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TreeLearner:
    rules: Rules
    depth: int = field(metadata={"static": True})
    is_exact: bool = field(metadata={"static": True})

    def start(self, forest: Forest, binned: Binned) -> Any:
        return None

    def fit(self, forest: Forest, binned: Binned, aim: Aim, memory: Any) -> Fitted:
        order = categories.order(forest.bins, binned, aim.slopes, aim.metric)
        table, size = categories.table(forest.bins, binned, order), self._group_size(binned)
        terms, how = (
            (aim.slopes, aim.metric, aim.counts),
            (self.depth, forest.bins.count, self.rules),
        )
        if size == 1:
            splits, leaf = growth.grow(table, self._stacked(*terms), *how, aim.seed)
            sums = histograms.of_groups(leaf, 2**self.depth, aim.slopes, aim.curvatures)
        else:
            sample = sampling.draw(table, *terms[:2], size, hashing.branch(aim.seed, 0))
            splits = growth.grow(sample.table, sample.terms(*terms), *how, aim.seed)[0]
            leaf = routing.leaves(table, splits)
            *sums, counts = histograms.of_groups(
                leaf, 2**self.depth, aim.slopes, aim.curvatures, aim.counts
            )
            splits, homes = leaves.pruned(splits, counts, self.rules.least_rows)
            leaf, sums = (
                pick(homes.astype(leaf.dtype), leaf),
                histograms.of_groups(homes, len(homes), *sums),
            )
        return self._finish(aim, splits, order, leaf, *sums)

    def _finish(
        self, aim: Aim, splits: Split, order: Array, leaf: Array, slopes: Array, curvatures: Array
    ) -> Fitted:
        values, pace = steps.best(aim, leaf, slopes, curvatures, self.rules.l2)
        if self.rules.monotone is not None:
            values = leaves.monotone(values, curvatures, splits, self.rules.monotone)
        values *= aim.rate
        return Fitted(Tree(splits, values, order), pick(values, leaf), pace, None)

    def _stacked(self, *terms: Array) -> Array:
        """float32 sums are faster, and on many rows they pick a split that is as good."""
        is_coarse = not self.is_exact and len(terms[0]) > _FEW_ROWS
        return histograms.stacked(*terms).astype(np.float32 if is_coarse else terms[0].dtype)

    def _group_size(self, binned: Binned) -> int:
        """A deeper tree shares its sample among more nodes, and more rows show finer splits."""
        rows = binned.bins.shape[1]
        wanted = _SAMPLE * 2 ** (max(self.depth - 6, -2) / 2) * max(rows / 2**20, 1) ** 0.5
        return 1 if self.is_exact else sampling.group_size(rows, wanted)
