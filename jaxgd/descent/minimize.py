"""`minimize` and `maximize`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax

from jaxgd.descent import arguments
from jaxgd.descent.history import rows_for
from jaxgd.descent.methods.update_rule import stage_rule
from jaxgd.descent.objective import checked, stage_loss
from jaxgd.descent.result import Result
from jaxgd.descent.solver import Inputs, Solver, Structure
from jaxgd.runtime import cache
from jaxgd.runtime.staging import Staged, is_tracing


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    method: Any = "lbfgs",
    learning_rate: Any = None,
    tol: Any = None,
    fatol: Any = None,
    maxiter: Any = None,
    has_aux: bool = False,
    history: bool = False,
    progress: bool = False,
) -> Result:
    """Find a local minimum of `fun`, starting from `x0`.

    Works when called directly and inside `jit`, `vmap` and `scan`. A later call compiles nothing
    if only the data, the lambda or the numbers among these options have changed.

    Args:
        fun: `fun(x, *args)` returns the loss, a real scalar. JAX must be able to differentiate it.
        x0: A number, a list of numbers, an array, or any pytree of them.
        args: Further arguments for `fun`. Tables and lists of numbers become arrays.
        method: `"lbfgs"`, `"gd"`, or any optax transformation.
        learning_rate: For `"gd"`: a number or an optax schedule gives the textbook step
            `x - rate * grad`, and `None` a line search.
        tol: Stop once every gradient has fallen to `tol` times its peak, and the minimum is an
            estimated `tol` times the size of x away. By default 1e-7 in float64 and 1e-5 in
            float32. With 0, all `maxiter` steps are taken unless the run fails.
        fatol: In place of `tol`: stop once a step changes the loss by less than this.
        maxiter: The most steps to take; 10,000 by default.
        has_aux: Whether `fun` returns `(loss, aux)`.
        history: Whether to record the run in `result.history`.
        progress: Whether to show a progress bar.

    Returns:
        A `Result`. Its `x` is finite and no worse than `x0`; check `success` or `message`.

    >>> import jaxgd
    >>> result = jaxgd.minimize(lambda p: (p["a"] - 3) ** 2 + (p["b"] + 2) ** 2, {"a": 0, "b": 0})
    >>> print(f"{result.x['a']:.3f} {result.x['b']:.3f} {result.success}")
    3.000 -2.000 True
    """
    return _descend(
        1, fun, x0, args, method, learning_rate, tol, fatol, maxiter, has_aux, history, progress
    )


def maximize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    method: Any = "lbfgs",
    learning_rate: Any = None,
    tol: Any = None,
    fatol: Any = None,
    maxiter: Any = None,
    has_aux: bool = False,
    history: bool = False,
    progress: bool = False,
) -> Result:
    """Find a local maximum of `fun`. The arguments are those of `minimize`.

    The result's `fun`, `jac` and `history` are those of `fun` itself, not of its negative.

    >>> import jaxgd
    >>> result = jaxgd.maximize(lambda x: 5 - (x - 1) ** 2, 0.0)
    >>> print(f"{result.x:.3f} {result.fun:.3f}")
    1.000 5.000
    """
    return _descend(
        -1, fun, x0, args, method, learning_rate, tol, fatol, maxiter, has_aux, history, progress
    )


def _descend(
    sign: int,
    fun: Callable[..., Any],
    x0: Any,
    args: Any,
    method: Any,
    rate: Any,
    tol: Any,
    fatol: Any,
    maxiter: Any,
    has_aux: bool,
    history: bool,
    progress: bool,
) -> Result:
    arguments.check_method(method, rate)
    leaves, tree = arguments.parameters(x0)
    loss = checked(fun, arguments.data(args), has_aux, sign)
    objective, staged, x, aux = stage_loss(loss, leaves, tree)
    limits = arguments.limits(tol, fatol, maxiter, rate, objective.dtype, objective.eps)

    if rate is not None:
        method = optax.sgd(rate)
    rule: tuple[Staged, ...] = ()
    if not isinstance(method, str):
        method, rule = "rule", stage_rule(method, lambda x: loss(x)[0], x)

    operands = tuple(part.operands for part in rule)
    inputs = Inputs(leaves, staged.operands, operands, limits, np.array(sign, objective.dtype))
    traced = is_tracing(inputs)
    programs = tuple(part.program for part in rule)
    rows = rows_for(limits.maxiter, exact=traced) if history else 0
    structure = Structure(objective, method, programs, rows)
    solver = cache.compiled(Solver, structure, [objective.program, *programs])
    result = (solver.run_traced if traced else solver.run_directly)(inputs, bool(progress))

    if result.history and result.history.x is not None:
        result = result._replace(
            history=result.history._replace(x=tree.unflatten(result.history.x))
        )
    return result._replace(
        x=tree.unflatten(result.x),
        jac=tree.unflatten(result.jac),
        aux=jax.tree.unflatten(jax.tree.structure(aux), result.aux),
    )
