"""`multistart`: many runs in one compiled call."""

import functools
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
from jaxgd.descent.solver import Inputs
from jaxgd.runtime import manual, meshes
from jaxgd.runtime.devices import mesh as device_mesh
from jaxgd.runtime.intake import as_key, is_finite, is_list_of_numbers, is_traced, namespace
from jaxgd.runtime.memory import advising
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


@advising("Pass fewer starts to a call, leave history off, or share the starts by devices=.")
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
    devices: Any = None,
) -> Multistart:
    """Minimise `fun` from many starts. The other arguments are those of `minimize`.

    Args:
        starts: A list of them; or like `x0`, with a leading axis on every leaf; or how many to
            draw, uniformly, within finite `bounds`. Then the bounds give x its shape.
        key: A `jax.random` key, or a seed, for that draw.
        devices: How many devices share the starts: a count or `"all"`. Starts that are sharded
            along their leading axis are shared without this.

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
    example = manual.marked(example, manual.varying(leaves))
    problem = pose(fun, example, args, has_aux, options, batched=True)
    inputs = problem.inputs._replace(x0=leaves)
    problem.mesh, names = _spread(inputs, devices)

    def run(inputs: Inputs) -> tuple[Result, Result]:
        runs = problem.solver.run_many(held_still(inputs), problem.mesh, names)
        if not is_tracing(inputs):
            jax.block_until_ready(runs)  # the problem's callbacks live only as long as it does
            return _best(runs), runs
        # Apart, so that a failed run's NaN derivatives do not reach those of the best.
        differentiable = functools.partial(problem.differentiable, inputs)
        return differentiable(_best(runs)), jax.vmap(differentiable)(runs)

    def freed(leaf: Any) -> Any:  # from the one device that it may be tied to
        is_tied = not is_traced(leaf) and getattr(leaf, "committed", False)
        return meshes.shared(leaf, problem.mesh) if is_tied else leaf

    if names:
        inputs = jax.tree.map(freed, inputs)
    best, runs = problem.enter(run, inputs)
    return Multistart(problem.present(best), problem.present(runs, _leading_axes(leaves) or None))


def _spread(inputs: Inputs, devices: Any) -> tuple[Any, tuple[str, ...]]:
    """The mesh to run on, and those of its axes along which to deal out the starts."""
    mesh, wanted = meshes.find(inputs), device_mesh(devices)
    if wanted and mesh and wanted.size != mesh.size:
        raise ValueError(
            f"devices is {wanted.size}, but this call is on a mesh of {mesh.size} already. Leave "
            "devices out, and shard the starts."
        )
    mesh = mesh or (wanted and meshes.twin(wanted))
    names = mesh.axis_names if mesh and wanted else _leading_axes(inputs.x0)
    taken = meshes.axes_of(inputs._replace(x0=[]))  # each run needs all of its data
    return mesh, tuple(name for name in names if name not in taken)


def _leading_axes(starts: list[Any]) -> tuple[str, ...]:
    return meshes.axes(*(entry for leaf in starts for entry in meshes.spec_of(leaf)[:1]))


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
    return each[0][1].unflatten([namespace(*c).stack(c) for c in columns])


def _draw(count: int, bounds: Any, key: Any) -> Any:
    if count < 1 or bounds is None or key is None:
        raise ValueError("To draw starts, give a count of at least 1, finite bounds and a key.")
    lower, upper = sides(bounds)
    try:  # either may be a scalar, or a branch, where the other has leaves
        upper = jax.tree.broadcast(upper, lower)
    except ValueError:
        lower = jax.tree.broadcast(lower, upper)
    (lows, tree), highs = jax.tree.flatten(lower), jax.tree.leaves(upper)
    if not all(map(is_finite, [*lows, *highs])):
        raise ValueError("Starts can be drawn only within finite bounds. Give the starts instead.")
    return jax.tree.unflatten(tree, _uniform(as_key(key), count, lows, highs))


@jax.jit(static_argnums=1)
def _uniform(key: Array, count: int, lower: list[Array], upper: list[Array]) -> list[Array]:
    def draw(key: Array, low: Array, high: Array) -> Array:
        low, high = jnp.broadcast_arrays(low, high)
        dtype = arguments.working_dtype(low.dtype, high.dtype)
        return jax.random.uniform(key, (count, *low.shape), dtype, low[None], high[None])

    return list(map(draw, jax.random.split(key, len(lower)), lower, upper))
