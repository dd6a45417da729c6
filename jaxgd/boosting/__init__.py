"""Gradient boosting as pure functions, which compose with `jit` and `vmap`."""

from jaxgd.boosting.fit import fit
from jaxgd.boosting.learners.plain import Learner
from jaxgd.boosting.model import Fit, Model
from jaxgd.boosting.prediction import importances, predict, scores, staged_scores
from jaxgd.rows import Data

__all__ = [
    "Data",
    "Fit",
    "Learner",
    "Model",
    "fit",
    "importances",
    "predict",
    "scores",
    "staged_scores",
]
