"""The user's settings, checked."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxgd.boosting.trees.binning import MOST_BINS
from jaxgd.descent.arguments import as_scalar, enforce
from jaxgd.runtime.intake import is_traced

MOST_DEPTH, MOST_ROUNDS, MOST_OUTPUTS, MOST_LEVELS = 16, 10**6, 1000, 2**20
_CHOICES = {
    "step": ("newton", "gradient"),
    "init": ("constant", "zero", "learner"),
    "splits": ("auto", "exact"),
}


class Settings(NamedTuple):
    """As in `fit`."""

    loss: Any = "squared_error"
    n_estimators: int = 100
    learning_rate: Any = 0.1
    max_depth: int = 6
    learner: Any = "tree"
    step: str = "newton"
    init: str = "constant"
    n_outputs: int | None = None
    n_classes: int | None = None
    l2_regularization: Any = None
    min_samples_leaf: Any = None
    subsample: Any = 1.0
    max_features: Any = 1.0
    max_bins: int = MOST_BINS
    splits: str = "auto"
    categories: Mapping[int, int] | None = None
    monotonic_cst: Any = None
    n_iter_no_change: Any = 20
    keeps_best: bool = True
    key: Any = 0
    dtype: Any = None
    progress: bool = False
    devices: Any = None


def checked(settings: Settings, rows: int, columns: int) -> tuple[Settings, Any]:
    """The settings with their defaults filled in, and whether the traced ones are valid."""
    for name, choices in _CHOICES.items():
        if not isinstance(choice := getattr(settings, name), str) or choice not in choices:
            raise ValueError(f"{name} must be one of {choices}, not {choice!r}.")
    learner = settings.learner
    is_own = all(callable(getattr(learner, name, None)) for name in ("fit", "predict"))
    if hasattr(learner, "get_params") or not (is_own or learner in ("tree", "linear")):
        raise ValueError(
            "learner must be 'tree', 'linear' or a jaxgd.boosting.Learner of two pure JAX "
            f"functions, not {learner!r}."
        )
    counts = [
        ("n_estimators", 0, MOST_ROUNDS),
        ("max_depth", 1, MOST_DEPTH),
        ("max_bins", 2, MOST_BINS),
    ]
    counts += [("n_outputs", 1, MOST_OUTPUTS)] * (settings.n_outputs is not None)
    counts += [("n_classes", 2, MOST_OUTPUTS)] * (settings.n_classes is not None)
    sizes: dict[str, Any] = {
        name: whole(getattr(settings, name), name, *limits) for name, *limits in counts
    }

    # A small table could not be split at all under the rules that suit a large one.
    usual: dict[str, Any] = {
        "min_samples_leaf": min(max(rows // 100, 2), 20) if rows >= 40 else 1,
        "l2_regularization": min(rows // 100, 1),
    }
    filled = settings._replace(**{k: v for k, v in usual.items() if getattr(settings, k) is None})
    tests = {
        "learning_rate": (lambda a: (a > 0) & (a < np.inf), "positive"),
        "l2_regularization": (lambda a: (a >= 0) & (a < 2**60), "finite and not negative"),
        **dict.fromkeys(
            ["subsample", "max_features"],
            (lambda a: (a > 0) & (a <= 1), "a share above 0 and at most 1"),
        ),
        **dict.fromkeys(
            ["min_samples_leaf", "n_iter_no_change"],
            (lambda a: (a >= 1) & (a < 2**31) & (a == a.round()), "a whole number from 1 up"),
        ),
    }
    scalars = {name: as_scalar(getattr(filled, name), name) for name in tests}
    valid = enforce(
        [
            (scalars[k], test(scalars[k]), f"{k} must be {words}")
            for k, (test, words) in tests.items()
        ]
    )

    categories = _categories(settings.categories or {}, columns)
    signs = _signs(settings.monotonic_cst, columns, categories)
    if learner != "tree" and (
        categories or signs is not None or not is_all(scalars["max_features"])
    ):
        raise ValueError("Only trees take categorical columns, monotonic_cst or max_features.")
    return filled._replace(**sizes, **scalars, categories=categories, monotonic_cst=signs), valid


def is_all(share: Any) -> bool:
    return not is_traced(share) and bool(share == 1)


def whole(count: Any, name: str, least: int = 0, most: int = MOST_ROUNDS) -> int:
    if is_traced(count):
        raise TypeError(f"{name} sets the shapes of arrays, so it cannot be traced.")
    if not (isinstance(count, numbers.Integral) and least <= int(count) <= most):
        raise ValueError(
            f"{name} must be a whole number from {least} to {most:,}, but is {count!r}."
        )
    return int(count)


def _categories(categories: Any, columns: int) -> dict[int, int]:
    if not isinstance(categories, Mapping):
        raise TypeError(
            f"categories must map columns to their numbers of levels, not {categories!r}."
        )
    return {
        whole(column, "A categorical column", 0, columns - 1): whole(
            levels, "A number of levels", 0, MOST_LEVELS
        )
        for column, levels in categories.items()
    }


def _signs(given: Any, columns: int, categories: Mapping[int, int]) -> np.ndarray | None:
    if given is None:
        return None
    if isinstance(given, Mapping):
        places = {
            whole(k, "A column of monotonic_cst", 0, columns - 1): v for k, v in given.items()
        }
        given = [places.get(column, 0) for column in range(columns)]
    signs = np.asarray(given)
    if signs.shape != (columns,) or not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be -1, 0 or 1 for each of {columns} columns, but is {given}."
        )
    if unordered := [column for column in categories if signs[column]]:
        raise ValueError(f"Column {unordered[0]} is categorical, so it cannot be monotonic.")
    return signs.astype(np.int8) if signs.any() else None
