"""Write the loss, and jaxgd descends it."""

from jaxgd import prox
from jaxgd.descent.least_squares import least_squares
from jaxgd.descent.minimize import maximize, minimize
from jaxgd.descent.multistart import Multistart, multistart
from jaxgd.descent.result import History, Result, Status
from jaxgd.descent.stochastic.minimize import minimize_stochastic
from jaxgd.runtime.cache import clear_cache

__all__ = [
    "History",
    "Multistart",
    "Result",
    "Status",
    "clear_cache",
    "least_squares",
    "maximize",
    "minimize",
    "minimize_stochastic",
    "multistart",
    "prox",
]
