"""The stump, for a large table: most rounds read every column of only a few rows.

Now and then the histograms are summed over all rows. In between, only their change since then is
estimated, from a small sample. That change is far smaller than the gradient, and so is its error.
The two leaves are always fitted on all rows, which shows when the estimate has gone stale.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.boosting import sweeping
from jaxgd.boosting.learners.protocol import Fitted
from jaxgd.boosting.learners.tree import TreeLearner
from jaxgd.boosting.steps import Aim
from jaxgd.boosting.trees import growth, histograms, routing, sampling, splits
from jaxgd.boosting.trees.binning import Binned
from jaxgd.boosting.trees.forest import Forest
from jaxgd.boosting.trees.sampling import Sample
from jaxgd.runtime import across, hashing

LEAST_ROWS = 2**15
_SHARE, _LEAST_SAMPLE = 128, 2**12  # one row in so many, but at least so many rows
_MOST_AGE = 100  # rounds
_BORNE_OUT = 0.9  # the share of its estimated gain that a stump must deliver


class Anchor(NamedTuple):
    sample: Sample
    correction: Array  # (bins, 3, columns, 1): the sums over all rows, less those of the sample
    age: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StumpLearner(TreeLearner):
    def start(self, forest: Forest, binned: Binned) -> Anchor:
        columns, rows = binned.bins.shape
        drawn = sampling.size(rows, max(rows / _SHARE, _LEAST_SAMPLE / across.count()))
        table = jnp.zeros((columns, drawn), np.uint8)
        sample = Sample(jnp.zeros(drawn, np.int32), jnp.zeros(drawn, np.float32), table)
        correction = jnp.zeros((forest.bins.count, 3, columns, 1), np.float32)
        return Anchor(sample, correction, jnp.int32(_MOST_AGE))

    def fit(self, forest: Forest, binned: Binned, aim: Aim, memory: Anchor) -> Fitted:
        table, is_stale = binned.bins, memory.age >= _MOST_AGE

        def sums_of(table: Array, terms: Array) -> Array:
            nodes = jnp.zeros(len(terms), np.uint8)
            return histograms.of_columns(table, nodes, terms, forest.bins.count, 1)

        def renewed() -> Anchor:
            sums = sweeping.total(
                lambda rows: sums_of(rows(table), self._stacked(aim.terms(rows))), table.shape[1]
            )
            return Anchor(
                sampling.draw(table, aim, len(memory.sample.rows)),
                sums.astype(np.float32),
                jnp.int32(0),
            )

        sample, correction, age = (
            memory if aim.is_hasty else lax.cond(is_stale, renewed, lambda: memory)
        )
        # Counts do not change, so the sample adds none and they stay exact.
        estimate = across.total(sums_of(sample.table, sample.terms(aim, counts=False)))
        sums = jnp.where(is_stale, correction, correction + estimate)
        root = splits.best(sums, self.rules, hashing.uniform(aim.seed, (len(table), 1)))[0]

        heap = jax.tree.map(lambda bare, root: bare.at[1:].set(root), growth.bare(1), root)
        leaf = routing.leaves(table, heap)

        def in_leaves(rows: sweeping.Rows) -> Array:
            return jnp.stack(histograms.of_groups(rows(leaf), 2, aim.terms(rows).slopes))

        # The curvatures change so little that their estimate will do.
        goes_right = routing.goes_right(jnp.arange(forest.bins.count, dtype=np.uint8), root)
        (slopes,) = sweeping.total(in_leaves, len(leaf))
        (curvatures,) = histograms.of_groups(
            goes_right, 2, sums[:, 1, root.column[0], 0].astype(slopes.dtype)
        )
        gain = splits.gain(slopes, curvatures, self.rules.l2)
        age = jnp.where(gain < _BORNE_OUT * root.gain[0], _MOST_AGE, age + 1)
        anchor = Anchor(sample, jnp.where(is_stale, correction - estimate, correction), age)
        fitted = self._finish(aim, heap, jnp.zeros(0, np.uint8), leaf, slopes, curvatures)
        pace = fitted.pace._replace(took_care=fitted.pace.took_care | is_stale)
        return fitted._replace(pace=pace, memory=anchor)
