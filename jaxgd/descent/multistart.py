"""`multistart`: many runs in one compiled call."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent import arguments
from jaxgd.descent.arguments import Options
from jaxgd.descent.bounds import sides
from jaxgd.descent.minimize import pose
from jaxgd.descent.problem import held_still
from jaxgd.descent.result import Result
from jaxgd.runtime.intake import as_key, is_list_of_numbers, is_traced
from jaxgd.runtime.staging import is_tracing


class Multistart(NamedTuple):
    """The best run, and all the runs as one `Result` with a leading axis.

    >>> import jaxgd
    >>> best, runs = jaxgd.multistart(lambda x: (x**2 - 1) ** 2 + x / 4, [-2, 2])
    >>> print(f"{best.x:.2f}", runs.success)
    -1.03 [ True  True]
    """

    best: Result
    runs: Result


def multistart(
    fun: Callable[..., Any],
    starts: Any,
    args: Any = (),
    *,
    key: Any = None,
    method: Any = "lbfgs",
    learning_rate: Any = None,
    bounds: Any = None,
    prox: Any = None,
    tol: Any = None,
    fatol: Any = None,
    maxiter: Any = None,
    has_aux: bool = False,
    history: bool = False,
) -> Multistart:
    """Minimise `fun` from many starts. The other arguments are those of `minimize`.

    Args:
        starts: A list of them; or like `x0`, with a leading axis on every leaf; or how many to
            draw, uniformly, within finite `bounds`. Then the bounds give x its shape.
        key: A `jax.random` key, or a seed, for that draw.

    Returns:
        `(best, runs)`. The best is the successful run with the least loss. If there is none, its
        `success` is false.

    >>> import jax.numpy as jnp, jaxgd
    >>> def ripples(x): return x**2 / 9 - jnp.cos(5 * x)
    >>> best, runs = jaxgd.multistart(ripples, 50, bounds=(-5, 5), key=0)
    >>> print(f"{best.fun:.3f}", runs.x.shape)
    -1.000 (50,)
    """
    if isinstance(starts, numbers.Integral):
        starts = _draw(int(starts), bounds, key)
    elif key is not None:
        raise ValueError("key is for drawing starts, but they are given. Pass a count, or no key.")
    leaves, tree = arguments.parameters(_stacked(starts), "starts")
    if len(counts := {leaf.shape[:1] for leaf in leaves}) > 1 or () in counts:
        shapes = ", ".join(str(leaf.shape) for leaf in leaves)
        raise ValueError(f"starts must have one leading axis of the same length, but has {shapes}.")

    options = Options(method, learning_rate, bounds, prox, tol, fatol, maxiter, history)
    example = tree.unflatten([np.zeros(leaf.shape[1:], leaf.dtype) for leaf in leaves])
    problem = pose(fun, example, args, has_aux, options, batched=True)
    problem.inputs = problem.inputs._replace(x0=leaves)
    runs = problem.solver.run_many(held_still(problem.inputs))
    best = _best(runs)
    if is_tracing(problem.inputs):
        # Apart, so that a failed run's NaN derivatives do not reach those of the best.
        best, runs = problem.differentiable(best), jax.vmap(problem.differentiable)(runs)
    else:
        jax.block_until_ready(runs)  # the problem's callbacks live only as long as it does
    return Multistart(problem.present(best), problem.present(runs))


@jax.jit
def _best(runs: Result) -> Result:
    counts = jnp.where(runs.success.any(), runs.success, ~jnp.isnan(runs.fun))
    winner = jnp.argmin(jnp.where(counts, runs.fun, np.inf))
    return jax.tree.map(lambda leaf: leaf[winner], runs)


def _stacked(starts: Any) -> Any:
    """A list of like things is a list of starts, not one pytree with a leading axis."""
    if not isinstance(starts, list) or not starts or is_list_of_numbers(starts):
        return starts
    each = [arguments.parameters(start, "starts") for start in starts]
    if len({(tree, tuple(leaf.shape for leaf in leaves)) for leaves, tree in each}) > 1:
        return starts
    columns = zip(*(leaves for leaves, _ in each), strict=True)
    return each[0][1].unflatten([(jnp if is_tracing(c) else np).stack(c) for c in columns])


def _draw(count: int, bounds: Any, key: Any) -> Any:
    if count < 1 or bounds is None or key is None:
        raise ValueError("To draw starts, give a count of at least 1, finite bounds and a key.")
    lower, upper = sides(bounds)
    try:  # either may be a scalar, or a branch, where the other has leaves
        upper = jax.tree.broadcast(upper, lower)
    except ValueError:
        lower = jax.tree.broadcast(lower, upper)
    (lows, tree), highs = jax.tree.flatten(lower), jax.tree.leaves(upper)
    if not all(is_traced(end) or np.isfinite(end).all() for end in [*lows, *highs]):
        raise ValueError("Starts can be drawn only within finite bounds. Give the starts instead.")
    return jax.tree.unflatten(tree, _uniform(as_key(key), count, lows, highs))


@jax.jit(static_argnums=1)
def _uniform(key: Array, count: int, lower: list[Array], upper: list[Array]) -> list[Array]:
    def draw(key: Array, low: Array, high: Array) -> Array:
        low, high = jnp.broadcast_arrays(low, high)
        dtype = arguments.working_dtype(low.dtype, high.dtype)
        return jax.random.uniform(key, (count, *low.shape), dtype, low[None], high[None])

    return list(map(draw, jax.random.split(key, len(lower)), lower, upper))
