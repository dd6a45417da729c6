"""What the loop asks of a weak learner."""

from typing import Any, NamedTuple, Protocol

from jax import Array

from jaxgd.boosting.steps import Aim, Pace


class Fitted(NamedTuple):
    member: Any  # the arrays that the model keeps
    change: Array  # (rows,): what the member adds to the scores
    pace: Pace
    memory: Any


class Encoder(Protocol):
    """A pytree that a model keeps. It knows how to read X, and how its members predict."""

    def encode(self, X: Any) -> Any:
        """The features of a NumPy or JAX (rows, columns) array, with the rows on the last axis."""

    def total(self, features: Any, members: Any, first: Any, stop: Any) -> Array:
        """(outputs, rows): what these rounds of the (rounds, outputs, ...) `members` add up to."""


class Fitter(Protocol):
    """A pytree of the settings by which members are fitted."""

    @property
    def is_cheap(self) -> bool:
        """Whether most rounds take little longer than a GPU's wait for the host."""

    def start(self, encoder: Any, features: Any) -> Any:
        """The memory that is handed from round to round."""

    def fit(self, encoder: Any, features: Any, aim: Aim, memory: Any) -> Fitted:
        """One member, for one output."""
