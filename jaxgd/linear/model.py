"""A fitted linear model, and its predictions."""

from typing import Any, NamedTuple

from jax import Array

from jaxgd.descent.vectors import product
from jaxgd.losses import links
from jaxgd.runtime.intake import as_array, is_sparse


class Model(NamedTuple):
    """In the user's units. With several scores to a row, both have a leading axis for them.

    >>> import jax.numpy as jnp, jaxgd.linear
    >>> model = jaxgd.linear.Model(jnp.array([2.0, -1.0]), jnp.array(0.5))
    >>> print(jaxgd.linear.predict(model, [[1, 1]]))
    [1.5]
    """

    coef: Array  # (columns,) or (scores, columns)
    intercept: Array  # () or (scores,)


class Memory(NamedTuple):
    """What `update` needs to know of the rows that a model has seen. It holds none of them."""

    rows: Array
    log_weight: Array  # of the sum of their weights
    epochs: Array
    loss: Array  # the largest mean loss that a score of zero has had
    centre: Array  # (columns,)
    covariance: Array  # of the columns, or only its diagonal
    curvature: Array  # of the loss; zero if unknown
    width: Array  # over which kinks are smoothed to find that
    optimizer: list[Array] | None


class Fit(NamedTuple):
    """The outcome of `fit`: a pytree, so `jit` can return it and `vmap` gives one per lane.

    >>> import jaxgd.linear
    >>> fit = jaxgd.linear.fit([[0], [1], [2]], [1, 3, 5])
    >>> print(fit.model.coef.round(3), fit.success)
    [2.] True
    """

    model: Model
    fun: Array  # the objective, with its penalty
    nit: Array  # steps, or epochs
    status: Array  # a `jaxgd.Status`
    success: Array
    curve: Array | None  # the objective at the start and after each step; NaN past the end
    validation_curve: Array | None  # likewise the mean loss of the validation rows
    memory: Memory


def predict(model: Model, X: Any, offset: Any = None, link: str = "identity") -> Array:
    """The raw scores of the rows of `X` or, given the loss's `link`, predictions of the target.

    >>> import jaxgd.linear
    >>> fit = jaxgd.linear.fit([[0], [1]], [1, 10], loss="poisson")
    >>> print(jaxgd.linear.predict(fit.model, [[2]], link="log").round())
    [100.]
    """
    coef = model.coef.T
    if is_sparse(X):
        scores = X @ coef + model.intercept
    else:
        scores = product(as_array(X, "X").astype(coef.dtype), coef) + model.intercept
    if offset is not None:
        scores = (scores.T + as_array(offset, "offset").T).T
    return links.invert(link, scores)
