"""`minimize` and `maximize`."""

from collections.abc import Callable
from typing import Any

from jaxgd.descent import arguments
from jaxgd.descent.arguments import Options
from jaxgd.descent.objective import Gradient, NoDerivatives, checked
from jaxgd.descent.problem import Problem
from jaxgd.descent.result import Result
from jaxgd.runtime.memory import advising

_ADVICE = (
    "Shard x0 or the data over several devices, use float32, or give a sum over rows to "
    'minimize_stochastic. method="gd" keeps fewer copies of x than the default.'
)


@advising(_ADVICE)
def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    method: Any = "lbfgs",
    learning_rate: Any = None,
    bounds: Any = None,
    prox: Any = None,
    tol: Any = None,
    fatol: Any = None,
    maxiter: Any = None,
    has_aux: bool = False,
    history: bool = False,
    progress: bool = False,
    keep_state: bool = False,
) -> Result:
    """Find a local minimum of `fun`, starting from `x0`.

    Works when called directly and inside `jit`, `vmap` and `scan`. A later call compiles nothing
    if only the data, the lambda or the numbers among these options have changed.

    Args:
        fun: `fun(x, *args)` returns the loss, a real scalar.
        x0: A number, a list of numbers, an array, or any pytree of them; or a result to resume.
        args: Further arguments for `fun`. Tables and lists of numbers become arrays.
        method: `"lbfgs"`, `"gd"`, `"newton"`, any optax transformation, or `"pattern"`, which
            needs no derivatives.
        learning_rate: For `"gd"`: a number or an optax schedule gives the textbook step
            `x - rate * grad`, and `None` a line search.
        bounds: `(lower, upper)`, each a scalar or shaped like `x0`. `fun` sees nothing outside.
        prox: A penalty from `jaxgd.prox` to add to the loss, or a projection onto the set that x
            must stay in. The method is then proximal gradient descent.
        tol: Stop once every gradient has fallen to `tol` times its peak, and the minimum is an
            estimated `tol` times the size of x away. By default 1e-7 in float64 and 1e-5 in
            float32. With 0, all `maxiter` steps are taken unless the run fails.
        fatol: In place of `tol`: stop once a step changes the loss by less than this.
        maxiter: The most steps to take; 10,000 by default.
        has_aux: Whether `fun` returns `(loss, aux)`.
        history: Whether to record the run in `result.history`.
        progress: Whether to show a progress bar.
        keep_state: Whether to keep the solver's state, so that the result can be resumed.

    Returns:
        A `Result`. Its `x` is finite and no worse than `x0`; check `success` or `message`.
        It can be differentiated with respect to `args` and to what `fun` closes over.

    >>> import jaxgd
    >>> result = jaxgd.minimize(lambda p: (p["a"] - 3) ** 2 + (p["b"] + 2) ** 2, {"a": 0, "b": 0})
    >>> print(f"{result.x['a']:.3f} {result.x['b']:.3f} {result.success}")
    3.000 -2.000 True
    """
    options = Options(method, learning_rate, bounds, prox, tol, fatol, maxiter, history, keep_state)
    return pose(fun, x0, args, has_aux, options).solve(progress)


@advising(_ADVICE)
def maximize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    method: Any = "lbfgs",
    learning_rate: Any = None,
    bounds: Any = None,
    prox: Any = None,
    tol: Any = None,
    fatol: Any = None,
    maxiter: Any = None,
    has_aux: bool = False,
    history: bool = False,
    progress: bool = False,
    keep_state: bool = False,
) -> Result:
    """Find a local maximum of `fun`. The arguments are those of `minimize`.

    The result's `fun`, `jac` and `history` are those of `fun` itself, not of its negative.

    >>> import jaxgd
    >>> result = jaxgd.maximize(lambda x: 5 - (x - 1) ** 2, 0.0)
    >>> print(f"{result.x:.3f} {result.fun:.3f}")
    1.000 5.000
    """
    options = Options(method, learning_rate, bounds, prox, tol, fatol, maxiter, history, keep_state)
    return pose(fun, x0, args, has_aux, options, sign=-1).solve(progress)


def pose(
    fun: Callable[..., Any],
    x0: Any,
    args: Any,
    has_aux: bool,
    options: Options,
    sign: int = 1,
    batched: bool = False,
) -> Problem:
    arguments.check_method(options.method, options.learning_rate, options.prox)
    compares = options.method == "pattern"
    loss = checked(fun, arguments.data(args), has_aux, sign, counts=compares)
    return Problem(loss, NoDerivatives() if compares else Gradient(), x0, options, sign, batched)
