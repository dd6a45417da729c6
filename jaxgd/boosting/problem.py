"""From the user's data and settings to the problem that the loop solves."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgd.boosting import encoding, limits, prediction, settings, task
from jaxgd.boosting.learners import linear, stump
from jaxgd.boosting.learners.plain import Ensemble, Learner, PlainLearner
from jaxgd.boosting.learners.protocol import Encoder, Fitter
from jaxgd.boosting.learners.tree import TreeLearner
from jaxgd.boosting.model import Model
from jaxgd.boosting.objective import Objective
from jaxgd.boosting.rounds import Problem, Schedule, Start
from jaxgd.boosting.settings import Settings, is_all
from jaxgd.boosting.trees import binning
from jaxgd.boosting.trees.forest import Forest
from jaxgd.boosting.trees.splits import Rules
from jaxgd.rows import Data, arrays, checked
from jaxgd.runtime import hashing
from jaxgd.runtime.intake import as_seed, is_sparse
from jaxgd.runtime.padding import capacity, padded
from jaxgd.runtime.staging import is_tracing

_LEAST_ROWS = 2**11  # of padding, which costs less than the search of a tree's histograms
_NODE_BYTES = 16
_MOST_ROOM, _ROOM_BYTES = 128, 2**22


def pose(
    data: Data, validation: Data | None, earlier: Model | None, given: Settings
) -> tuple[Problem, Start, Model, Any]:
    """The problem, where it starts, a model that lacks its members, and whether all is valid."""
    is_shared = validation is not None and validation.X is data.X and validation.y is data.y
    is_shared = is_shared and validation is not None and validation.offset is data.offset
    limits.refuse_large_table(data.X)
    parts = [arrays(part) for part in (data, validation) if part is not None]
    parts = [p._replace(X=p.X.tocsr()) if is_sparse(p.X) else p for p in parts]
    X, y = parts[0][:2]
    if parts[-1].X.shape[1] != X.shape[1] or parts[-1].y.shape[1:] != y.shape[1:]:
        raise ValueError("The validation rows must have the columns of X and y.")
    weighed = parts[0].sample_weight
    counted = X.shape[0] if weighed is None or is_tracing(weighed) else np.count_nonzero(weighed)
    chosen, valid = settings.checked(given, int(counted), X.shape[1])
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(chosen.dtype or float))
    job = task.read(chosen, y.shape[1:], dtype)
    outputs = job.loss.shape[0] if job.loss.shape else 1
    member_bytes = _member_bytes(chosen, X.shape[1]) * outputs
    limits.refuse_large_model(member_bytes * chosen.n_estimators)

    for place, part in enumerate(parts):
        parts[place], is_sound = checked(part, job.domain, chosen.n_classes, job.shape, dtype)
        valid &= is_sound
    tables = parts[:1] if is_shared else parts
    room = capacity(sum(part.X.shape[0] for part in tables), _LEAST_ROWS)

    def column(pieces: list[Any], first: int = 0) -> Any:
        """One array over all the rows, in which `pieces` begin at row `first`."""
        pieces = [np.zeros(first, dtype), *pieces] if first else pieces
        xp = jnp if any(isinstance(piece, jax.Array) for piece in pieces) else np
        return padded(xp.concatenate(pieces) if pieces[1:] else pieces[0], room, dtype)

    weights = parts[0].sample_weight
    if weighed is not None:
        weights = weights * (weights > 0).mean()
    held = (
        None
        if validation is None
        else column([parts[1].sample_weight], 0 if is_shared else X.shape[0])
    )
    objective = Objective(
        job.loss, column([p.y for p in tables]), column([weights]), held, chosen.n_classes
    )

    is_softmax = job.link == "logit" and chosen.n_classes is not None and outputs > 1
    encoder = _encoder(chosen, X, weights, dtype) if earlier is None else earlier.encoder
    constant: Any = np.zeros(outputs, dtype)
    link = "softmax" if is_softmax else job.link
    model = Model(encoder, constant, None, 0, 0 * constant, X.shape[1], job.shape, link)
    so_far = None
    if earlier is not None:
        _require_alike(earlier, model, chosen)
        constant = earlier.constant.astype(dtype)
        so_far = column([prediction.total(earlier, p.X, 0, earlier.rounds).T for p in tables])
    offsets = [
        np.zeros((len(p.y), outputs), dtype) if p.offset is None else p.offset.reshape(-1, outputs)
        for p in tables
    ]
    is_sought = np.bool_(earlier is None and chosen.init != "zero")
    start = Start(
        column(offsets), so_far, constant, is_sought, (earlier or model).stride.astype(dtype)
    )

    problem = Problem(
        objective,
        encoder,
        encoding.features(encoder, [part.X for part in tables], room),
        _learner(chosen, room, X.shape[1], dtype),
        _schedule(chosen, earlier, validation is not None and chosen.keeps_best, dtype),
        is_newton=chosen.step == "newton",
        is_logit=job.link == "logit",
        room=min(_ROOM_BYTES // member_bytes + 1, _MOST_ROOM),
    )
    return problem, start, model, valid


def _member_bytes(chosen: Settings, columns: int) -> int:
    if chosen.learner != "tree":
        return _NODE_BYTES * columns
    return _NODE_BYTES * 2**chosen.max_depth + 2 * sum((chosen.categories or {}).values())


def _encoder(chosen: Settings, X: Any, weights: Any, dtype: np.dtype) -> Encoder:
    if chosen.learner == "tree":
        return Forest(binning.find(X, weights, chosen.max_bins, chosen.categories or {}))
    return Ensemble(_predictor(chosen.learner), dtype)


def _learner(chosen: Settings, rows: int, columns: int, dtype: np.dtype) -> Fitter:
    if chosen.learner != "tree":
        learner, l2 = chosen.learner, jnp.asarray(chosen.l2_regularization, dtype)
        if learner == "linear":
            learner = Learner(functools.partial(linear.fit, l2), linear.predict)
        return PlainLearner.of(learner, rows, columns, dtype)
    l2, least, share = (
        number.astype(np.float32 if place else dtype)
        for place, number in enumerate(
            (chosen.l2_regularization, chosen.min_samples_leaf, chosen.max_features)
        )
    )
    rules = Rules(l2, least, chosen.monotonic_cst, None if is_all(share) else share)
    is_exact = chosen.splits == "exact"
    is_steady = (
        not (is_exact or chosen.categories) and chosen.step == "newton" and is_all(chosen.subsample)
    )
    is_anchored = chosen.max_depth == 1 and is_steady and rows >= stump.LEAST_ROWS
    return (stump.StumpLearner if is_anchored else TreeLearner)(rules, chosen.max_depth, is_exact)


def _schedule(chosen: Settings, earlier: Model | None, stops: bool, dtype: np.dtype) -> Schedule:
    first, rate = (
        np.int32(0) + (0 if earlier is None else earlier.rounds),
        chosen.learning_rate.astype(dtype),
    )
    words = as_seed(chosen.key)
    return Schedule(
        first=first.astype(np.int32),
        last=(first + chosen.n_estimators).astype(np.int32),
        rate=rate,
        first_rate=np.ones((), dtype) if chosen.init == "learner" else rate,
        row_share=None if is_all(chosen.subsample) else chosen.subsample.astype(np.float32),
        patience=(stops * chosen.n_iter_no_change).astype(np.int32),
        seed=(hashing.mix(words[:1]) ^ words[1:])[0],
    )


def _require_alike(earlier: Model, model: Model, chosen: Settings) -> None:
    """The members of one model are stacked in arrays, so they must all have one form."""
    facts: dict[str, tuple[Any, Any]] = {
        "number of columns": (earlier.columns, model.columns),
        "shape of a prediction": (earlier.shape, model.shape),
        "link": (earlier.link, model.link),
        "learner": (getattr(earlier.encoder, "predict", "tree"), _predictor(chosen.learner)),
    }
    if isinstance(earlier.encoder, Forest):
        depth = earlier.members.values.shape[-1].bit_length() - 1
        categorical = earlier.encoder.bins.categorical, tuple(sorted(chosen.categories or ()))
        facts |= {"max_depth": (depth, chosen.max_depth), "categorical columns": categorical}
    for name, (before, now) in facts.items():
        if before != now:
            raise ValueError(f"A warm start needs the earlier {name}, {before}, but has {now}.")


def _predictor(learner: Any) -> Any:
    return linear.predict if learner == "linear" else getattr(learner, "predict", learner)
