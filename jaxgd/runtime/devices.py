"""Deal rows out to several devices, each of which then runs the same program on its own."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

AXIS = "jaxgd"
SAME = PartitionSpec()  # on every device


def mesh(devices: Any) -> Mesh | None:
    """For a count of devices or `"all"`; None for one. Every process gives as many."""
    most, processes = jax.device_count(), jax.process_count()
    count = (
        1 if devices is None else most if isinstance(devices, str) and devices == "all" else devices
    )
    if not isinstance(count, numbers.Integral) or isinstance(count, bool) or int(count) < 1:
        raise ValueError(f"devices must be a count from 1 up, 'all' or None, not {devices!r}.")
    if count == 1:
        return None
    if int(count) > most:
        raise ValueError(f"devices is {count}, but JAX sees only {most}.")
    each = [jax.local_devices(process)[: int(count) // processes] for process in range(processes)]
    if sum(map(len, each)) != count:
        raise ValueError(f"devices is {count}, which {processes} processes cannot share equally.")
    return Mesh(np.ravel(each), (AXIS,), (AxisType.Explicit,))


def along(axis: int) -> PartitionSpec:
    return PartitionSpec(*[None] * axis, AXIS)


def joined[Tree](parts: Sequence[Tree], mesh: Mesh | None, axis: int = 0) -> Tree:
    """One tree of arrays, from a like one for each of this process's devices."""
    if mesh is None:
        return parts[0]

    def join(*pieces: Any) -> jax.Array:
        shape = list(pieces[0].shape)
        shape[axis] *= mesh.size
        placed = list(map(jax.device_put, pieces, mesh.local_devices))
        sharding = NamedSharding(mesh, along(axis))
        return jax.make_array_from_single_device_arrays(tuple(shape), sharding, placed)

    return jax.tree.map(join, *parts)


def on_each(fun: Callable[..., Any], outputs: Any = SAME) -> Callable[..., Any]:
    """`fun`, run by each device on its part of any inputs that were `joined`.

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
