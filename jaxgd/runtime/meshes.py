"""Work on the user's sharded arrays, with the compiler to choose what is exchanged.

On explicit axes, JAX refuses any operation whose sharding is in doubt, such as a product of two
sharded vectors. So the user's functions are traced on the user's mesh, but loops run on its
automatic twin: the same devices, with every explicit axis made automatic.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from jaxgd.runtime.intake import is_traced

AnyMesh = Mesh | AbstractMesh


def find(*trees: Any) -> Any:
    """The mesh that these arrays lie on, or else that of the context, if it has axes to share."""
    current = jax.sharding.get_abstract_mesh()
    shardings = [] if current.manual_axes else map(_sharding, jax.tree.leaves(trees))
    found = [sharding.mesh for sharding in shardings if sharding]
    if current.axis_names and not (found or current.manual_axes):
        with contextlib.suppress(ValueError):  # under jit, JAX does not tell of the devices
            found = [mesh for mesh in [jax.sharding.get_mesh()] if not mesh.empty]
    mesh = max(found, key=lambda mesh: isinstance(mesh, Mesh), default=current)
    return mesh if len(mesh.manual_axes) < len(mesh.axis_names) else None


def twin(mesh: Any) -> Any:
    kinds = tuple(AxisType.Auto if k == AxisType.Explicit else k for k in mesh.axis_types)
    return mesh.update(axis_types=kinds)


def on(mesh: AnyMesh | None) -> Any:
    """The context in which what is traced lies on `mesh`."""
    if mesh is None:
        return contextlib.nullcontext()
    return jax.sharding.use_abstract_mesh(mesh.abstract_mesh)


def on_twin(mesh: AnyMesh | None) -> Any:
    return on(mesh and twin(mesh.abstract_mesh))


def call[Output](mesh: AnyMesh | None, fun: Callable[..., Output], *inputs: Any) -> Output:
    """`fun(*inputs)`, on the twin of `mesh`."""
    if mesh is None:
        return fun(*inputs)
    with on_twin(mesh):
        return fun(*to_twin(inputs))


def dealt_out(
    fun: Callable[[Any, Any], Any], lanes: Any, common: Any, mesh: Any, names: tuple[str, ...]
) -> Any:
    """`fun(lanes, common)`, with devices along these axes each taking some lanes, on their own."""
    if not names:
        if is_automatic():  # or the compiler might gather `common` to keep the lanes apart
            lanes = lax.with_sharding_constraint(lanes, PartitionSpec())
        return fun(lanes, common)
    count, apart = len(jax.tree.leaves(lanes)[0]), PartitionSpec(names)
    if spare := -count % shards(mesh, names):
        places = np.minimum(np.arange(count + spare), count - 1)
        lanes = jax.tree.map(lambda leaf: leaf[places], lanes)
    specs: Any = {"in_specs": (apart, PartitionSpec()), "out_specs": apart}
    own = jax.shard_map(fun, mesh=twin(mesh), axis_names=set(names), check_vma=False, **specs)
    return jax.tree.map(lambda leaf: leaf[:count], own(lanes, common))


def is_automatic() -> bool:
    """Whether the compiler chooses how what is traced now is sharded."""
    mesh = jax.sharding.get_abstract_mesh()
    return bool(mesh.auto_axes) and not mesh.explicit_axes


def is_explicit(tree: Any) -> bool:
    """Whether any of these arrays, or types of arrays, is on a mesh with explicit axes."""
    return any(s and s.mesh.explicit_axes for s in map(_sharding, jax.tree.leaves(tree)))


def like(array: Any, shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
    """An example to trace with: sharded as `array` is, where its shape allows."""
    if not any(spec := spec_of(array)):
        return jax.ShapeDtypeStruct(shape, dtype)
    mesh = find(array).abstract_mesh
    sharding = NamedSharding(mesh, fitted(spec, shape, mesh))
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)


def fitted(spec: PartitionSpec, shape: tuple[int, ...], mesh: Any) -> PartitionSpec:
    """`spec`, but for the axes of `shape` that it would not divide evenly."""
    return PartitionSpec(
        *(None if n % shards(mesh, e) else e for e, n in zip(spec, shape, strict=False))
    )


def to_twin[Tree](tree: Tree) -> Tree:
    """The same arrays, or types of arrays, with no explicit axes. Nothing is copied."""

    def convert(leaf: Any) -> Any:
        sharding = _sharding(leaf)
        if not (sharding and sharding.mesh.explicit_axes):
            return leaf
        mesh = twin(sharding.mesh)
        if isinstance(leaf, jax.core.ShapedArray):
            return leaf.update(sharding=NamedSharding(mesh, PartitionSpec()))
        return placed(leaf, mesh, PartitionSpec() if is_traced(leaf) else sharding.spec)

    return jax.tree.map(convert, tree)


def placed(array: Any, mesh: Any, spec: PartitionSpec) -> Any:
    """`array` on `mesh`. A traced one is held to `spec` only along the explicit axes."""
    if isinstance(array, jax.Array) and not is_traced(array) and (own := _sharding(array)):
        return jax.device_put(
            array, NamedSharding(own.mesh.update(axis_types=mesh.axis_types), spec)
        )
    if jax.typeof(array).sharding.mesh.explicit_axes or mesh.explicit_axes:
        entries = [tuple(a for a in axes(e) if a in mesh.explicit_axes) or None for e in spec]
        with on(mesh):
            return jax.sharding.reshard(array, PartitionSpec(*entries))
    return array


def shared[Tree](tree: Tree, mesh: AnyMesh) -> Tree:
    """The arrays, with a copy on all of the twin of `mesh` of any that lies on no mesh."""

    def share(leaf: Any) -> Any:
        if is_traced(leaf) or _sharding(leaf):
            return leaf
        return jax.device_put(leaf, NamedSharding(twin(mesh), PartitionSpec()))

    return jax.tree.map(share, tree) if isinstance(mesh, Mesh) else tree


def untyped[Tree](tree: Tree) -> Tree:
    """For our own code within a user's trace: the arrays, as if no explicit axis divided them.

    Staging drops such notes, so nothing is gathered.
    """

    def convert(leaf: Any) -> Any:
        sharding = jax.typeof(leaf).sharding
        if not any(sharding.spec):
            return leaf
        return jax.sharding.reshard(leaf, NamedSharding(sharding.mesh, PartitionSpec()))

    return jax.tree.map(convert, tree)


def held(array: Any, spec: PartitionSpec) -> Any:
    """Within a loop: `array`, which the compiler must shard like this."""
    return lax.with_sharding_constraint(array, spec) if any(spec) and is_automatic() else array


def on_host(array: Any) -> np.ndarray:
    """All of `array`, even if other processes hold parts of it."""
    if (sharding := _sharding(array)) and not sharding.is_fully_addressable:
        array = placed(array, sharding.mesh, PartitionSpec())
    return np.asarray(array)


def spec_of(array: Any) -> PartitionSpec:
    """How it is known to be sharded. A traced array does not tell of automatic axes."""
    sharding = _sharding(array)
    return sharding.spec if sharding else PartitionSpec()


def axes_of(*trees: Any) -> tuple[str, ...]:
    """The mesh axes that are known to divide any of these arrays."""
    return axes(*(entry for leaf in jax.tree.leaves(trees) for entry in spec_of(leaf)))


def axes(*entries: Any) -> tuple[str, ...]:
    """The mesh axes that these entries of specs name, each once."""
    names = (n for entry in entries if entry for n in (entry if type(entry) is tuple else [entry]))
    return tuple(dict.fromkeys(names))


def shards(mesh: Any, *entries: Any) -> int:
    return math.prod(mesh.shape[name] for name in axes(*entries))


def _sharding(leaf: Any) -> NamedSharding | None:
    sharding = jax.typeof(leaf).sharding if is_traced(leaf) else getattr(leaf, "sharding", None)
    return sharding if isinstance(sharding, NamedSharding) and not sharding.mesh.empty else None
