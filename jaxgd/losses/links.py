"""From raw scores to the target's scale, for NumPy's arrays and JAX's alike."""

from typing import Any

LINKS = "identity", "log", "logit"


def invert(link: str, scores: Any) -> Any:
    xp = scores.__array_namespace__()
    if link == "log":
        return xp.exp(scores)
    return xp.exp(-xp.logaddexp(0, -scores)) if link == "logit" else scores


def log_probabilities(scores: Any) -> Any:
    """(rows, classes), from scores of that shape or, for two classes, of shape (rows,)."""
    xp = scores.__array_namespace__()
    if scores.ndim == 1:
        return -xp.logaddexp(0, xp.stack([scores, -scores], axis=1))
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - xp.log(xp.exp(scores).sum(axis=1, keepdims=True))
