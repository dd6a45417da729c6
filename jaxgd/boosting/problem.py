"""From the user's data and settings to the problem that the loop solves."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.tree_util import Partial

from jaxgd.boosting import encoding, limits, prediction, settings, task
from jaxgd.boosting.layout import Layout
from jaxgd.boosting.learners import linear, stump
from jaxgd.boosting.learners.plain import Ensemble, PlainLearner
from jaxgd.boosting.learners.protocol import Encoder, Fitter
from jaxgd.boosting.learners.tree import TreeLearner
from jaxgd.boosting.model import Model
from jaxgd.boosting.objective import Objective
from jaxgd.boosting.rounds import Problem, Schedule, Start
from jaxgd.boosting.settings import Settings, is_all
from jaxgd.boosting.trees import binning
from jaxgd.boosting.trees.forest import Forest
from jaxgd.boosting.trees.splits import Rules
from jaxgd.rows import Data, arrays, checked, overall_mean
from jaxgd.runtime import devices, hashing, processes
from jaxgd.runtime.dealing import Shares
from jaxgd.runtime.intake import as_seed, is_sparse
from jaxgd.runtime.staging import is_tracing

_NODE_BYTES = 16
_MOST_ROOM, _ROOM_BYTES = 128, 2**22


class Posed(NamedTuple):
    problem: Problem
    start: Start
    model: Model  # without its members
    layout: Layout
    is_valid: Any  # whether the traced inputs passed their checks


def pose(
    data: Data, validation: Data | None, earlier: Model | None, given: Settings, mesh: Mesh | None
) -> Posed:
    is_shared = validation is not None and validation.X is data.X and validation.y is data.y
    is_shared = is_shared and validation is not None and validation.offset is data.offset
    uses = {
        "use of validation rows": (validation is not None, is_shared),
        "use of start": not earlier,
    }
    processes.require_equal(processes.plain(given._asdict()) | uses)
    limits.refuse_large_table(data.X)
    parts = [arrays(part) for part in (data, validation) if part is not None]
    parts = [p._replace(X=p.X.tocsr()) if is_sparse(p.X) else p for p in parts]
    X, y = parts[0][:2]
    if parts[-1].X.shape[1] != X.shape[1] or parts[-1].y.shape[1:] != y.shape[1:]:
        raise ValueError("The validation rows must have the columns of X and y.")
    weighed = parts[0].sample_weight
    counted = X.shape[0] if weighed is None or is_tracing(weighed) else (weighed != 0).sum()
    chosen, valid = settings.checked(given, sum(processes.gathered(int(counted))), X.shape[1])
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(chosen.dtype or float))
    job = task.read(chosen, y.shape[1:], dtype)
    outputs = job.loss.shape[0] if job.loss.shape else 1
    member_bytes = _member_bytes(chosen, X.shape[1]) * outputs
    limits.refuse_large_model(member_bytes * chosen.n_estimators)

    for place, part in enumerate(parts):
        parts[place], is_sound = checked(part, job.domain, chosen.n_classes, job.shape, dtype)
        valid &= is_sound
    if mesh is not None:
        devices.require_a_direct_call(is_tracing(parts, earlier, job.loss, chosen))
    tables = parts[:1] if is_shared else parts
    layout = Layout(mesh, [Shares.of(part.X.shape[0], mesh) for part in tables])
    column = functools.partial(layout.column, dtype=dtype)

    def only(table: int, weights: Any) -> Any:
        return column([weights if i == table else _zeros(p.y) for i, p in enumerate(tables)])

    weights = parts[0].sample_weight
    if weighed is not None:
        weights = weights * overall_mean(weights > 0)
    held = None if validation is None else only(len(tables) - 1, parts[1].sample_weight)
    objective = Objective(
        job.loss, column([p.y for p in tables]), only(0, weights), held, chosen.n_classes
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
        _zeros(p.y, outputs) if p.offset is None else p.offset.reshape(-1, outputs) for p in tables
    ]
    is_sought = np.bool_(earlier is None and chosen.init != "zero")
    start = Start(
        column(offsets), so_far, constant, is_sought, (earlier or model).stride.astype(dtype)
    )

    encode = functools.partial(encoding.features, encoder, room=layout.room)
    problem = Problem(
        objective,
        encoder,
        layout.each(encode, [part.X for part in tables], axis=1),
        _learner(chosen, layout, X.shape[1], dtype),
        _schedule(chosen, earlier, validation is not None and chosen.keeps_best, dtype),
        is_newton=chosen.step == "newton",
        is_logit=job.link == "logit",
        room=min(_ROOM_BYTES // member_bytes + 1, _MOST_ROOM),
    )
    if mesh is not None:
        problem, start = devices.unplaced((problem, start))
    return Posed(problem, start, model, layout, valid)


def _zeros(y: Any, *shape: int) -> Any:
    """For each row, and where `y` is."""
    return (jnp if isinstance(y, jax.Array) else np).zeros((len(y), *shape), np.float32)


def _member_bytes(chosen: Settings, columns: int) -> int:
    if chosen.learner != "tree":
        return _NODE_BYTES * columns
    return _NODE_BYTES * 2**chosen.max_depth + 2 * sum((chosen.categories or {}).values())


def _encoder(chosen: Settings, X: Any, weights: Any, dtype: np.dtype) -> Encoder:
    if chosen.learner == "tree":
        return Forest(binning.find(X, weights, chosen.max_bins, chosen.categories or {}))
    return Ensemble(_predictor(chosen.learner), dtype)


def _learner(chosen: Settings, layout: Layout, columns: int, dtype: np.dtype) -> Fitter:
    if chosen.learner == "linear":
        return PlainLearner(Partial(linear.regress, chosen.l2_regularization.astype(dtype)))
    if chosen.learner != "tree":
        if layout.mesh is not None:
            raise ValueError("A learner of your own must see all the rows, so it needs devices=1.")
        return PlainLearner.of(chosen.learner, layout.room, columns, dtype)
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
    is_anchored = chosen.max_depth == 1 and is_steady and layout.whole >= stump.LEAST_ROWS
    kind = stump.StumpLearner if is_anchored else TreeLearner
    return kind(rules, chosen.max_depth, is_exact, layout.whole)


def _schedule(chosen: Settings, earlier: Model | None, stops: bool, dtype: np.dtype) -> Schedule:
    first, rate = (
        np.int32(0) + (0 if earlier is None else earlier.rounds),
        chosen.learning_rate.astype(dtype),
    )
    words = processes.gathered(as_seed(chosen.key))[0]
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
