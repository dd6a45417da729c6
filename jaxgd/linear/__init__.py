"""Linear models on any loss, as pure functions that compose with `jit` and `vmap`."""

from jaxgd.linear.fit import fit, path, update
from jaxgd.linear.model import Fit, Model, predict
from jaxgd.rows import Data

__all__ = ["Data", "Fit", "Model", "fit", "path", "predict", "update"]
