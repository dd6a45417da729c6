"""Check the data and the options, and bring them into the forms that the loop takes."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgd.descent import arguments
from jaxgd.descent.stochastic.loop import Plan, State
from jaxgd.runtime.intake import as_seed

MOST = 2**31 - 1  # rows, and steps: both are counted in int32


class Table(NamedTuple):
    """Arrays with the same number of rows, and the pytree that they came in."""

    arrays: list[Array]
    tree: Any

    @property
    def rows(self) -> int:
        return len(self.arrays[0])

    @property
    def structure(self) -> Any:
        """What tells apart trees that would put `arrays` in different places."""
        places, tree = jax.tree.flatten(self.like(list(range(len(self.arrays)))))
        return tree, tuple(places)

    def like(self, arrays: list[Any]) -> Any:
        remaining = iter(arrays)
        return _map_in_order(lambda _: next(remaining), self.tree)


def table(data: Any, name: str) -> Table:
    try:
        (tree,) = arguments.data((data,))
    except TypeError as error:
        raise TypeError(str(error).replace("args[0]", name, 1)) from None
    lengths = {}
    for path, leaf in jax.tree.leaves_with_path(tree, is_leaf=_is_sparse):
        label = name + jax.tree_util.keystr(path)
        if _is_sparse(leaf):
            raise TypeError(f"{label} is sparse. Pass an iterable of dense batches instead.")
        if not isinstance(leaf, Array) or not leaf.ndim:
            raise TypeError(
                f"{label} must be an array with an entry for each row, not {leaf!r:.60}. Let the "
                "loss close over what all rows share."
            )
        lengths[label] = len(leaf)
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{label} has {rows}" for label, rows in lengths.items())
        raise ValueError(f"All arrays must have the same number of rows, but {listed}.")
    if not any(lengths.values()):
        raise ValueError(f"{name} is empty: it has no rows.")
    if max(lengths.values()) > MOST:
        raise ValueError(f"{name} has over {MOST:,} rows. Pass an iterable of batches instead.")
    arrays: list[Array] = []
    _map_in_order(arrays.append, tree)
    return Table(arrays, tree)


def is_stream(data: Any, batch_size: Any) -> bool:
    """Whether `data` yields batches, rather than holding the rows in arrays."""
    if isinstance(data, list) and data:
        first = data[0]
        parts = jax.tree.leaves(first, lambda n: type(n) is list and type(first) is not list)
        if not any(map(np.ndim, parts)):  # numbers, or rows of them
            return False
        return batch_size is None or isinstance(first, tuple | list | dict)
    is_single = isinstance(data, list | tuple | Mapping | str | bytes) or _is_sparse(data)
    return isinstance(data, Iterable) and not (is_single or hasattr(data, "__array__"))


def check_functions(loss: Any, optimizer: Any) -> None:
    if not callable(loss):
        raise TypeError(f"loss must be a function of x and a batch, not {type(loss).__name__}.")
    if not all(callable(getattr(optimizer, part, None)) for part in ("init", "update")):
        raise TypeError(
            f"optimizer must be an optax transformation like optax.adam(0.01), not {optimizer!r}."
        )


def plan(epochs: Any, average: Any, burn_in: Any, key: Any, earlier: State | None) -> Plan:
    if not isinstance(average, bool | np.bool_):
        raise TypeError(f"average must be True or False, not {average!r}. See also burn_in.")
    if burn_in is not None and not average:
        raise ValueError("burn_in says when averaging begins, so it needs average=True.")
    if earlier and average != bool(earlier.walk.average):
        raise ValueError(f"The earlier run had average={not average}. Resume it with the same.")
    if average:
        burn_in = _count(0 if burn_in is None else burn_in, "burn_in")
    seed = earlier.seed if earlier and key is None else as_seed(0 if key is None else key)
    return Plan(_count(epochs, "epochs"), burn_in, seed)


def whole(value: Any, name: str, least: int) -> int:
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} sets the shapes of arrays, so it cannot be traced.")
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= number.item() <= MOST or number % 1:
        raise ValueError(f"{name} must be a whole number from {least} to {MOST:,}, but is {value}.")
    return int(number)


def _count(value: Any, name: str) -> Any:
    if not isinstance(value, jax.core.Tracer):
        return np.int32(whole(value, name, 0))
    if value.ndim or not jnp.issubdtype(value.dtype, jnp.integer):
        raise TypeError(f"A traced {name} must be one integer, not {jax.typeof(value)}.")
    return value.astype(np.int32)


def _map_in_order(function: Callable[[Any], Any], tree: Any) -> Any:
    """`jax.tree.map`, which would sort a dict's keys, in the user's order."""

    def visit(node: Any) -> Any:
        if type(node) is dict:
            return {key: _map_in_order(function, value) for key, value in node.items()}
        return function(node)

    return jax.tree.map(visit, tree, is_leaf=lambda node: type(node) is dict)


def _is_sparse(value: Any) -> bool:
    return hasattr(type(value), "todense")
