"""Read the user's `bounds`."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxgd.runtime.intake import as_array, is_list_of_numbers, is_real, is_traced, namespace, spread
from jaxgd.runtime.meshes import on_host


class Box(NamedTuple):
    lower: list[Any]  # for each leaf of x: a scalar, or an array of its shape
    upper: list[Any]


def sides(bounds: Any) -> tuple[Any, Any]:
    """The lower and the upper bound, each as a tree of arrays."""
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):  # SciPy's Bounds
        bounds = bounds.lb, bounds.ub
    if not isinstance(bounds, tuple | list | np.ndarray | jax.Array) or len(bounds) != 2:
        raise ValueError(f"bounds must be a pair: (lower, upper). {_FROM_PAIRS}")
    return _side(bounds[0], -np.inf), _side(bounds[1], np.inf)


def box(bounds: Any, x: Any) -> tuple[Box, Any]:
    """The box for parameters like `x`, and whether those bounds that are traced are valid."""
    trees = sides(bounds)
    if isinstance(x, jax.ShapeDtypeStruct):
        trees = tuple(as_array(side, "bounds") for side in trees)
    if _could_be_pairs(bounds, trees, x):
        raise ValueError(
            "With two parameters, these bounds could be (lower, upper) or a pair for each "
            "parameter. Write a tuple whose sides are shaped like x0, with lists for arrays: "
            "([low0, low1], [high0, high1])."
        )
    lower, upper = (
        jax.tree.leaves(spread(side, x, f"The {name} bound", _FROM_PAIRS))
        for side, name in zip(trees, ("lower", "upper"), strict=True)
    )
    valid: Any = np.True_
    for (path, leaf), low, high in zip(jax.tree.leaves_with_path(x), lower, upper, strict=True):
        if namespace(low, high) is np:
            low, high = np.broadcast_arrays(low, high)
        holds = (low <= high) & (low < np.inf) & (high > -np.inf)
        if is_traced(holds):
            valid = holds.all() & valid
        elif not holds.all():
            low, high, holds = np.broadcast_arrays(*map(on_host, (low, high, holds)))
            at = np.unravel_index(np.argmin(holds), holds.shape)
            name = "x0" + jax.tree_util.keystr(path) + "".join(f"[{i}]" for i in at[: leaf.ndim])
            raise ValueError(
                f"The bounds allow no value of {name}: the lower is {low[at]} and the upper "
                f"{high[at]}. For no bound, give None or an infinity."
            )
    dtype = jax.tree.leaves(x)[0].dtype
    with np.errstate(over="ignore"):  # a bound beyond float32 is as good as none
        return jax.tree.map(lambda bound: bound.astype(dtype), Box(lower, upper)), valid


_FROM_PAIRS = "For SciPy's list of (low, high) pairs, pass tuple(map(list, zip(*pairs)))."


def _side(side: Any, absent: float) -> Any:
    def fill(value: Any) -> Any:
        return absent if value is None else value

    def convert(leaf: Any) -> Any:
        array = as_array(leaf, "bounds")
        if not is_real(array.dtype):
            raise TypeError(f"bounds must hold real numbers, not {array.dtype}.")
        return array

    side = jax.tree.map(fill, side, is_leaf=lambda node: node is None)
    return jax.tree.map(convert, side, is_leaf=is_list_of_numbers)


def _could_be_pairs(bounds: Any, trees: Any, x: Any) -> bool:
    is_array = isinstance(x, jax.ShapeDtypeStruct)
    if hasattr(bounds, "lb") or not (is_array or type(x) in (tuple, list)):
        return False
    sizes = [sum(leaf.size for leaf in jax.tree.leaves(tree)) for tree in (x, *trees)]
    has_tuples = is_array and any(isinstance(side, tuple) for side in bounds)
    return sizes == [2, 2, 2] and (has_tuples or not isinstance(bounds, tuple))
