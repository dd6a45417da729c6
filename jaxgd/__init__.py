"""Write the loss, and jaxgd descends it."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxgd import boosting, linear, losses, prox
from jaxgd.descent.least_squares import least_squares
from jaxgd.descent.minimize import maximize, minimize
from jaxgd.descent.multistart import Multistart, multistart
from jaxgd.descent.result import History, Result, Status
from jaxgd.descent.stochastic.minimize import minimize_stochastic
from jaxgd.runtime.cache import clear_cache

if TYPE_CHECKING:
    from jaxgd.estimators.boosting import BoostingClassifier, BoostingRegressor
    from jaxgd.estimators.linear import LinearClassifier, LinearRegressor

# These import scikit-learn, which takes longer than all the rest.
_LAZY = {
    f"{family}{role}": f"jaxgd.estimators.{family.lower()}"
    for family in ("Boosting", "Linear")
    for role in ("Classifier", "Regressor")
}

__all__ = [
    "BoostingClassifier",
    "BoostingRegressor",
    "History",
    "LinearClassifier",
    "LinearRegressor",
    "Multistart",
    "Result",
    "Status",
    "boosting",
    "clear_cache",
    "least_squares",
    "linear",
    "losses",
    "maximize",
    "minimize",
    "minimize_stochastic",
    "multistart",
    "prox",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'jaxgd' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
