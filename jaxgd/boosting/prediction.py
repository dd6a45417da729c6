"""What a boosted model predicts."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxgd.boosting import encoding
from jaxgd.boosting.learners import linear
from jaxgd.boosting.learners.plain import Ensemble
from jaxgd.boosting.learners.protocol import Encoder
from jaxgd.boosting.model import Model
from jaxgd.boosting.trees.forest import Forest
from jaxgd.losses import links
from jaxgd.rows import as_table, floats, shifted
from jaxgd.runtime import cache
from jaxgd.runtime.devices import off_the_users_mesh
from jaxgd.runtime.intake import is_sparse
from jaxgd.runtime.staging import Function, is_tracing

_SMALL_MODEL = 2**18  # numbers
_FEW_WALKS = 2**15  # of a row down a tree; NumPy takes so many in a millisecond or two


@off_the_users_mesh()
def scores(model: Model, X: Any, offset: Any = None) -> Any:
    """The raw scores, of shape (rows,) or (rows, outputs). It composes with `jit` and `vmap`.

    >>> import jax, jax.numpy as jnp, jaxgd
    >>> model = jaxgd.boosting.fit([[0], [1]], [1, 3], learning_rate=1).model
    >>> print(jax.jit(jaxgd.boosting.scores)(model, jnp.array([[0.2], [0.9]])))
    [1. 3.]
    """
    X = _table(model, X)
    return _finished(model, total(model, X, 0, model.rounds), offset)


@off_the_users_mesh()
def predict(model: Model, X: Any, offset: Any = None) -> Any:
    """The scores on the target's scale: the mean of a count, say, or a probability.

    >>> import jaxgd
    >>> model = jaxgd.boosting.fit([[0], [0], [1]], [1, 3, 8], loss="poisson").model
    >>> print(jaxgd.boosting.predict(model, [[0], [1]]).round(2))
    [2. 8.]
    """
    raw = scores(model, X, offset)
    if model.link == "softmax":
        return raw.__array_namespace__().exp(links.log_probabilities(raw))
    return links.invert(model.link, raw)


def staged_scores(model: Model, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
    """`scores` after each round. Not for use under `jit`.

    >>> import jaxgd
    >>> model = jaxgd.boosting.fit([[0], [1]], [0, 4], n_estimators=2, learning_rate=0.5).model
    >>> print(*jaxgd.boosting.staged_scores(model, [[1]]))
    [3.] [3.5]
    """
    X, model = _table(model, X), jax.device_get(model)
    is_wide, rows = model.constant.dtype == np.float64, X.shape[0]
    with jax.enable_x64(is_wide), off_the_users_mesh():
        features = encoding.features(
            model.encoder, [X], 1 << (rows - 1).bit_length() if rows < 2**12 else rows
        )
    so_far: Any = 0
    for round in range(model.rounds):
        one = jax.tree.map(lambda part, round=round: part[round : round + 1], model.members)
        with jax.enable_x64(is_wide), off_the_users_mesh():  # not across a yield, to the caller
            so_far += np.asarray(_call(_of_features, model.encoder, features, one))[:, :rows]
        yield _finished(model, so_far, offset)


def importances(model: Model) -> np.ndarray:
    """Each column's share of what all splits have gained. Not for use under `jit`.

    >>> import jaxgd
    >>> print(jaxgd.boosting.importances(jaxgd.boosting.fit([[7, 0], [7, 1]], [0, 4]).model))
    [0. 1.]
    """
    if not isinstance(model.encoder, Forest):
        raise AttributeError("Only trees have feature importances.")
    gains = model.encoder.importances(
        jax.tree.map(lambda part: part[: model.rounds], model.members)
    )
    return gains / (gains.sum() or 1)


def total(model: Model, X: Any, first: Any, stop: Any) -> Any:
    """(outputs, rows): what these rounds add. In JAX if X is, and otherwise in NumPy."""
    encoder, (rows, columns) = model.encoder, X.shape
    if isinstance(X, jax.Array) or is_tracing(model):
        members = model.members if is_tracing(model) else _with_room(model.members)
        return _call(_of_rows, encoder, floats(X), members, first, stop)

    encoder, members = jax.tree.map(np.asarray, (encoder, model.members))
    outputs, dtype = len(model.constant), model.constant.dtype
    walks = rows * outputs * int(stop - first)
    if isinstance(encoder, Forest) and max(walks, rows * columns) <= _FEW_WALKS:
        return encoder.total(encoder.encode(floats(X)), members, first, int(stop))

    sums = np.empty((outputs, rows), dtype)
    with jax.enable_x64(dtype == np.float64):
        encoder, members = jax.device_put((encoder, _with_room(members)))
        bounds = np.int32(first), np.int32(stop)
        encoding.fill(sums, lambda X: _call(_of_rows, encoder, X, members, *bounds), X, pads=True)
    return sums


def _table(model: Model, X: Any) -> Any:
    X = as_table(X)
    if X.ndim != 2 or X.shape[1] != model.columns:
        raise ValueError(f"X must have shape (rows, {model.columns}), but has {X.shape}.")
    return X.tocsr() if is_sparse(X) else X


def _finished(model: Model, sums: Any, offset: Any) -> Any:
    return shifted((sums.T + model.constant).reshape(sums.shape[1], *model.shape), offset)


def _with_room(members: Any) -> Any:
    """Padded, so that models of about as many rounds share a compiled program."""

    rounds = len(jax.tree.leaves(members)[0])
    size = sum(math.prod(part.shape[1:]) for part in jax.tree.leaves(members))
    room = 1 << (max(rounds, min(_SMALL_MODEL // size, 1024), 1) - 1).bit_length()

    def pad(part: Any) -> Any:
        return part.__array_namespace__().pad(
            part, [(0, room - rounds)] + [(0, 0)] * (part.ndim - 1)
        )

    return jax.tree.map(pad, members)


def _call(fun: Any, encoder: Encoder, *inputs: Any) -> Any:
    """The user's own `predict` is traced afresh, since what it reads may have changed."""
    if isinstance(encoder, Ensemble) and encoder.predict is not linear.predict:
        staged = Function.of(functools.partial(fun, encoder), *inputs)
        return cache.call(Function.__call__, staged, *inputs)
    return cache.call(fun, encoder, *inputs)


def _of_rows(encoder: Encoder, X: Any, members: Any, first: Any, stop: Any) -> Any:
    return encoder.total(encoder.encode(X), members, first, stop)


def _of_features(encoder: Encoder, features: Any, members: Any) -> Any:
    return encoder.total(features, members, 0, 1)
