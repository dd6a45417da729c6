"""Weights for rows: by their class, and to hold some out."""

from typing import Any

import numpy as np

from jaxgd.runtime import processes


def of_classes(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    """A weight for each class, from a dict."""
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}.")
    labels = classes.tolist()
    unknown = [key for key in class_weight if key not in labels]
    # A fold may lack a class; but beside a class with no weight, this is a misspelling.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, but the classes are {labels}.")
    factors = np.array([class_weight.get(label, 1) for label in labels], float)
    if not np.all((factors >= 0) & (factors < np.inf)):
        raise ValueError(f"class_weight must be finite and not negative, but is {class_weight}.")
    return factors


def balanced(y: np.ndarray, weights: Any, classes: int) -> np.ndarray:
    """A weight for each class that gives them all the same total."""
    totals: Any = sum(processes.gathered(np.bincount(y, weights, classes)))
    return np.divide(1, totals, where=totals > 0, out=np.zeros(classes))


def hold_out(weights: Any, groups: np.ndarray, share: float, random: Any) -> tuple[Any, Any]:
    """Weights for training and for validation, so that X is not copied. Groups keep their share."""
    if not 0 < share < 1:
        raise ValueError(f"validation_fraction must be between 0 and 1, but is {share}.")
    weights = np.ones(len(groups)) if weights is None else np.asarray(weights)
    rows = random.permutation(np.flatnonzero(weights))
    rows = rows[np.argsort(groups[rows], kind="stable")]
    is_due = np.diff(np.floor(share * np.arange(len(rows) + 1) + 0.5)) > 0
    is_due &= np.diff(groups[rows], prepend=-1) == 0  # the first of each group stays
    if not is_due.any():
        raise ValueError(
            f"{len(rows)} sample(s) are too few to hold out a share of {share} for early stopping."
        )
    is_held = np.zeros(len(weights), bool)
    is_held[rows[is_due]] = True
    return weights * ~is_held, weights * is_held
