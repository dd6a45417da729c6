"""Deal a table's rows out to devices, a stretch to each. One device is a case of this."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding

from jaxgd.runtime import devices, meshes, processes
from jaxgd.runtime.intake import is_traced


class Shares(NamedTuple):
    rows: int  # of all processes
    first: int  # among those, of this process
    longest: int  # the rows of any device
    own: list[range]  # the rows of this process, for each of its devices

    @classmethod
    def of(cls, rows: int, mesh: Mesh | None) -> "Shares":
        """For a process that has so many `rows`."""
        count, each = 1 if mesh is None else len(mesh.local_devices), processes.gathered(rows)
        share = -(-rows // count)
        own = [range(rows)[place * share : (place + 1) * share] for place in range(count)]
        return cls(sum(each), sum(each[: processes.index()]), -(-max(each) // count), own)


def deal[Tree](build: Callable[[int], Tree], mesh: Mesh | None, axis: int = 0) -> Tree:
    """`build(place)` for each of this process's devices, joined along an `axis` of its arrays."""
    if mesh is None:
        return build(0)
    parts = []
    for place, device in enumerate(mesh.local_devices):
        with jax.default_device(device):
            parts.append(jax.device_put(build(place), device))

    def join(*pieces: jax.Array) -> jax.Array:
        shape = list(pieces[0].shape)
        shape[axis] *= mesh.size
        sharding = NamedSharding(mesh, devices.along(axis))
        return jax.make_array_from_single_device_arrays(tuple(shape), sharding, pieces)

    return jax.tree.map(join, *parts)


def stretch(table: Any, rows: range) -> Any:
    """These rows of any kind of table, in one place."""
    if len(rows) < table.shape[0]:
        is_on_device = isinstance(table, jax.Array)
        cut = slice(rows.start, rows.stop)
        table = lax.slice_in_dim(table, rows.start, rows.stop) if is_on_device else table[cut]
    return jax.device_put(table, jax.device_put(False).device) if _is_spread(table) else table


def held(array: jax.Array, axis: int = 0) -> np.ndarray:
    """What this process's devices hold of an array that was dealt."""
    return np.concatenate([shard.data for shard in array.addressable_shards], axis)


def sliceable(array: Any, name: str) -> Any:
    """On a mesh with explicit axes, JAX refuses to take rows from a sharded array."""
    if not _is_spread(array):
        return array
    if not array.is_fully_addressable:
        raise ValueError(f"{name} spans several processes. Pass each process its own rows.")
    return meshes.to_twin(array)


def _is_spread(array: Any) -> bool:
    return isinstance(array, jax.Array) and not is_traced(array) and array.sharding.num_devices > 1
