"""Check what the user passed, and bring it into the forms that the loop takes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgd.descent.methods import pattern
from jaxgd.descent.result import Result
from jaxgd.descent.stopping import Limits
from jaxgd.runtime.intake import as_array, is_finite, is_list_of_numbers, is_real, is_traced

DEFAULT_MAXITER = 10_000
MOST_STEPS = 10**9
_METHODS = "lbfgs", "gd", "newton", "pattern"

Demand = tuple[Any, Any, str]  # a value, whether it is valid, and what it must be


class Options(NamedTuple):
    """As in `minimize`."""

    method: Any
    learning_rate: Any = None
    bounds: Any = None
    prox: Any = None
    tol: Any = None
    fatol: Any = None
    maxiter: Any = None
    history: bool = False
    keep_state: bool = False


def origin(x0: Any, kind: type) -> tuple[Any, Any]:
    """The start and, if `x0` is an earlier result, its state, which must be of this `kind`."""
    if not isinstance(x0, Result):
        return x0, None
    if x0.state is None:
        raise ValueError(
            "x0 is a Result without a state, so its run cannot be resumed. Make it with "
            "keep_state=True, or pass result.x to start afresh from there."
        )
    if not isinstance(x0.state, kind):
        raise ValueError("x0 is the Result of another function. Pass result.x to start from there.")
    return x0.x, x0.state


def parameters(x0: Any, called: str = "x0") -> tuple[list[Any], Any]:
    """The leaves of `x0` as real arrays, and its tree."""
    paths, tree = jax.tree.flatten_with_path(x0, is_leaf=is_list_of_numbers)
    leaves = []
    for path, leaf in paths:
        name = called + jax.tree_util.keystr(path)
        leaf = as_array(leaf, name)
        if jnp.issubdtype(leaf.dtype, jnp.complexfloating):
            raise TypeError(
                f"{name} is complex. Pass its real and imaginary parts as two real arrays, and "
                "join them in the loss."
            )
        if not is_real(leaf.dtype):
            raise TypeError(f"{name} must hold real numbers, not {leaf.dtype}.")
        if not is_finite(leaf):
            raise ValueError(f"{name} is not finite: it holds NaN, an infinity or an empty cell.")
        leaves.append(leaf)
    if not any(leaf.size for leaf in leaves):
        raise ValueError(f"{called} is empty: there is nothing to optimise.")
    return leaves, tree


def working_dtype(*dtypes: Any) -> np.dtype:
    """The one dtype of the whole run: the widest float among `dtypes`, float32 at least."""
    is_wide = [not jnp.issubdtype(d, jnp.floating) or d == np.float64 for d in dtypes]
    return jax.dtypes.canonicalize_dtype(np.float64 if any(is_wide) else np.float32)


def data(args: Any) -> tuple[Any, ...]:
    """`args` with each array, table or list of numbers as a JAX array, and the rest untouched."""
    return _converted(args if type(args) is tuple else (args,), "args")


def _converted(tree: Any, within: str) -> Any:
    def convert(path: Any, leaf: Any) -> Any:
        name = within + jax.tree_util.keystr(path)
        if type(leaf) is dict:  # JAX would sort its keys
            return {key: _converted(value, f"{name}[{key!r}]") for key, value in leaf.items()}
        if hasattr(leaf, "tocoo"):
            from jax.experimental.sparse import BCOO  # slow to import

            return BCOO.from_scipy_sparse(leaf)
        is_array = hasattr(leaf, "__array__") and not isinstance(leaf, np.generic | jax.Array)
        return (
            jax.device_put(as_array(leaf, name)) if is_array or is_list_of_numbers(leaf) else leaf
        )

    return jax.tree.map_with_path(
        convert, tree, is_leaf=lambda node: type(node) is dict or is_list_of_numbers(node)
    )


def limits(options: Options, size: int, dtype: np.dtype, eps: float) -> Limits:
    tol, fatol, maxiter, rate = options.tol, options.fatol, options.maxiter, options.learning_rate
    if tol is not None and fatol is not None:
        raise ValueError("fatol replaces the test that tol controls: pass one of them.")
    if tol is None:
        # Proximal steps are short beside the way that is left, so they need a stricter test.
        usual, strict = (1e-7, 1e-9) if eps < 1e-10 else (1e-5, 1e-6)
        tol = 0 if fatol is not None else usual if options.prox is None else strict
    if maxiter is None:
        maxiter = pattern.usual_steps(size) if options.method == "pattern" else DEFAULT_MAXITER
    tol, fatol = as_scalar(tol, "tol"), as_scalar(0 if fatol is None else fatol, "fatol")
    maxiter = as_scalar(maxiter, "maxiter")
    checks = [
        (tol, (tol >= 0) & (tol < 1), "tol must be at least 0 and below 1"),
        (fatol, fatol >= 0, "fatol must be at least 0"),
        (
            maxiter,
            (maxiter >= 0) & (maxiter <= MOST_STEPS) & (maxiter == maxiter.round()),
            f"maxiter must be a whole number from 0 to {MOST_STEPS:,}",
        ),
    ]
    if rate is not None and not callable(rate):
        rate = as_scalar(rate, "learning_rate")
        checks.append((rate, (rate > 0) & (rate < np.inf), "learning_rate must be positive"))
    valid = enforce(checks)
    return Limits(tol.astype(dtype), fatol.astype(dtype), maxiter.astype(np.int32), valid)


def enforce(demands: list[Demand]) -> Any:
    """Raise unless each holds. Returns whether those hold that are traced, and cannot raise."""
    valid: Any = np.True_
    for value, holds, demand in demands:
        if is_traced(holds):
            valid = holds.all() & valid
        elif not np.all(holds):
            raise ValueError(f"{demand}, but is {value}.")
    return valid


def is_rule(method: Any) -> bool:
    """Whether it is an optax transformation."""
    return callable(getattr(method, "init", None)) and callable(getattr(method, "update", None))


def check_method(method: Any, learning_rate: Any, prox: Any) -> None:
    if not is_rule(method) and not (isinstance(method, str) and method in _METHODS):
        raise ValueError(
            f"Unknown method {method!r}. Use {', '.join(map(repr, _METHODS))}, or an optax "
            "transformation such as optax.adam(0.01)."
        )
    if learning_rate is not None and method != "gd":
        advice = (
            "Give it to the optax transformation" if is_rule(method) else f"{method!r} needs none"
        )
        raise ValueError(f"learning_rate is for method='gd'. {advice}.")
    if prox is not None and (is_rule(method) or method not in ("lbfgs", "gd")):
        raise ValueError(
            "A proximal step needs a plain gradient step before it, which this method does not "
            "take. With prox, leave method out or use 'gd'."
        )


def as_scalar(value: Any, name: str) -> Any:
    array = value if is_traced(value) else np.asarray(value)
    if not is_real(array.dtype):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if array.ndim:
        raise ValueError(f"{name} must be one number, but has shape {array.shape}. Sweep by vmap.")
    return array
