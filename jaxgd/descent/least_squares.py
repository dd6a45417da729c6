"""`least_squares`."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxgd.descent import arguments
from jaxgd.descent.arguments import Options
from jaxgd.descent.problem import Problem
from jaxgd.descent.residuals import LOSSES, Jacobian, checked
from jaxgd.descent.result import Result
from jaxgd.runtime.intake import is_traced
from jaxgd.runtime.memory import advising


@advising(
    "The Jacobian has a number for each residual and parameter: shard the data over several "
    "devices, or give the sum of squares to minimize."
)
def least_squares(
    residuals: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    bounds: Any = None,
    loss: str = "linear",
    f_scale: Any = 1.0,
    tol: Any = None,
    fatol: Any = None,
    maxiter: Any = None,
    has_aux: bool = False,
    history: bool = False,
    progress: bool = False,
    keep_state: bool = False,
) -> Result:
    """Minimise half the sum of the squared `residuals`, by Levenberg-Marquardt.

    The other arguments are those of `minimize`.

    Args:
        residuals: `residuals(x, *args)` returns an array, or a pytree of them.
        loss: `"linear"` for plain squares, or one that lets outliers count for less: `"huber"`,
            `"soft_l1"`, `"cauchy"` or `"arctan"`, as SciPy defines them.
        f_scale: The size of residual at which such a loss departs from the square.

    Returns:
        A `Result` whose `fun` is the cost and `jac` its gradient. It also has the `residuals` as
        one vector, the `covariance` of x, and `stderr`, the standard errors, shaped like x.

    >>> import jax.numpy as jnp, jaxgd
    >>> def residuals(p, t, y): return p["size"] * jnp.exp(-p["rate"] * t) - y
    >>> t, y = [0, 1, 2, 3, 4], [10.1, 5.9, 3.8, 2.1, 1.4]
    >>> fit = jaxgd.least_squares(residuals, {"size": 1, "rate": 1}, (t, y))
    >>> print(f"{fit.x['rate']:.3f} ± {fit.stderr['rate']:.3f}")
    0.507 ± 0.014
    """
    if not (isinstance(loss, str) and loss in LOSSES):
        raise ValueError(
            f"Unknown loss {loss!r}. Use {', '.join(map(repr, LOSSES))}; for any other, give the "
            "sum to minimize."
        )
    scale = arguments.as_scalar(f_scale, "f_scale")
    is_valid = (scale > 0) & (scale < np.inf)
    if is_traced(scale):
        scale = jnp.where(is_valid, scale, np.nan)
    elif not is_valid:
        raise ValueError(f"f_scale must be positive, but is {scale}.")

    cost = checked(residuals, arguments.data(args), has_aux, loss, scale)
    options = Options("marquardt", None, bounds, None, tol, fatol, maxiter, history, keep_state)
    result = Problem(cost, Jacobian(loss), x0, options).solve(progress)
    flat, _, aux = result.aux
    return result._replace(residuals=flat, aux=aux)
