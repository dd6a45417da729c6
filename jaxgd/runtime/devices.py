"""Several devices, each of which runs the same program on rows of its own."""

import contextlib
import functools
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxgd.runtime import processes
from jaxgd.runtime.staging import is_tracing

AXIS = "jaxgd"
SAME = PartitionSpec()  # on every device


def mesh(devices: Any) -> Mesh | None:
    """For a count of devices or `"all"`; None for one. Every process gives as many."""
    most, hosts = jax.device_count(), jax.process_count()
    count = 1 if devices is None else devices
    if isinstance(count, str) and count == "all":
        count = most
    if not isinstance(count, numbers.Integral) or isinstance(count, bool) or int(count) < 1:
        raise ValueError(f"devices must be a count from 1 up, 'all' or None, not {devices!r}.")
    if count == 1:
        return None
    if int(count) > most:
        raise ValueError(f"devices is {count}, but JAX sees only {most}.")
    each = [jax.local_devices(process)[: int(count) // hosts] for process in range(hosts)]
    if sum(map(len, each)) != count:
        raise ValueError(f"devices is {count}, which {hosts} processes cannot share equally.")
    return Mesh(np.ravel(each), (AXIS,), (AxisType.Explicit,))


@contextlib.contextmanager
def using(devices: Any) -> Iterator[Mesh | None]:
    """The `mesh` for a fit, whose processes work together within this."""
    with off_the_users_mesh(), processes.together(chosen := mesh(devices)):
        yield chosen


@contextlib.contextmanager
def off_the_users_mesh() -> Iterator[None]:
    """Within `jax.set_mesh`, every computation would have to span just those devices."""
    is_set = not jax.sharding.get_abstract_mesh().empty and not is_tracing()
    with jax.set_mesh(None) if is_set else contextlib.nullcontext():
        yield


def require_a_direct_call(traced: bool) -> None:
    if traced:
        raise ValueError("A fit on several devices must be called directly, not under jit or vmap.")


def is_dealt(leaf: Any) -> bool:
    return AXIS in jax.typeof(leaf).sharding.spec


def unplaced[Tree](tree: Tree) -> Tree:
    """With all but the dealt arrays on the host, from where each device can be given a copy."""
    return jax.tree.map(lambda leaf: leaf if is_dealt(leaf) else jax.device_get(leaf), tree)


def beside(shapes: Any, arrays: Any) -> Any:
    """`shapes` from `eval_shape`, on the very devices of any dealt `arrays`."""
    if not (dealt := [leaf for leaf in jax.tree.leaves(arrays) if is_dealt(leaf)]):
        return shapes
    placed = functools.partial(NamedSharding, dealt[0].sharding.mesh)
    return jax.tree.map(lambda shape: shape.update(sharding=placed(shape.sharding.spec)), shapes)


def along(axis: int) -> PartitionSpec:
    return PartitionSpec(*[None] * axis, AXIS)


def on_each(fun: Callable[..., Any], outputs: Any = SAME) -> Callable[..., Any]:
    """`fun`, run by each device on its part of any inputs that were dealt.

    `outputs` says which of its results are the `SAME`, and which lie `along` an axis.
    """

    @functools.wraps(fun)
    def run(*inputs: Any) -> Any:
        shardings = jax.tree.map(lambda leaf: jax.typeof(leaf).sharding, inputs)
        meshes = [s.mesh for s in jax.tree.leaves(shardings) if AXIS in s.spec]
        if not meshes:
            return fun(*inputs)
        specs = jax.tree.map(lambda sharding: sharding.spec, shardings)
        options: Any = {"mesh": meshes[0], "in_specs": specs, "out_specs": outputs}
        return jax.shard_map(fun, **options, check_vma=False)(*inputs)

    return run
