"""The weighted loss of all rows, as a function of their (outputs, rows) scores."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxgd.boosting.sweeping import Rows
from jaxgd.losses.derivatives import RowLoss
from jaxgd.runtime import across
from jaxgd.runtime.gathering import entry


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective:
    """Padding and validation rows are among the rows, with no weight."""

    loss: RowLoss
    targets: Array  # (rows,) or (rows, columns)
    weights: Array  # (rows,), of mean 1 over the rows that have any
    validation: Array | None  # (rows,): the weights of the validation rows
    classes: int | None = field(metadata={"static": True})

    @property
    def outputs(self) -> int:
        return self.loss.shape[0] if self.loss.shape else 1

    def of(self, rows: Rows) -> "Objective":
        held = None if self.validation is None else rows(self.validation)
        return Objective(self.loss, rows(self.targets, 0), rows(self.weights), held, self.classes)

    def slopes(self, scores: Array) -> tuple[Array, Array]:
        """Each row's loss, and its slopes. Neither is weighted."""
        values, slopes, _ = self.loss.slopes(self._by_row(scores), self.targets)
        return values, self._by_output(slopes)

    def curvatures(self, scores: Array) -> Array:
        """Along each output, and never negative."""
        exact = self._by_output(self.loss.curvatures(self._by_row(scores), self.targets))
        return jnp.maximum(exact, 0)

    def slopes_after(self, scores: Array, output: Array, change: Any) -> Array:
        """The slopes of one output once it alone has changed."""
        if self.outputs == 1:
            return self.slopes(scores + change)[1][0]
        is_moved = lax.broadcasted_iota(output.dtype, scores.shape, 0) == output
        return entry(self.slopes(jnp.where(is_moved, scores + change, scores))[1], output)

    def _by_row(self, scores: Array) -> Array:
        return scores.T.reshape(-1, *self.loss.shape)

    def _by_output(self, values: Array) -> Array:
        return values.reshape(-1, self.outputs).T


def weigh(weights: Array, values: Any) -> Array:
    """A row with no weight counts for nothing, even if its value is not finite."""
    return jnp.where(weights > 0, weights * values, 0)


def mean(weights: Array, values: Any) -> Array:
    total, weight = across.total((weigh(weights, values).sum(axis=-1), weights.sum()))
    return total / weight
