"""Where each leaf of the parameters lies in the loop's one flat vector.

On one device the leaves lie end to end. If they are sharded, that would move most entries to
another device at every step. So each device lays its own parts of them end to end instead, and a
leaf that does not divide evenly is padded with parameters that the loss ignores.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import PartitionSpec

from jaxgd.descent.vectors import Shapes, flatten, unflatten
from jaxgd.runtime import meshes
from jaxgd.runtime.intake import is_traced

_WORTH_SHARDING = 2**10  # numbers in a leaf


class Layout(NamedTuple):
    shapes: Shapes
    specs: tuple[PartitionSpec, ...] = ()  # of the leaves, if any is sharded
    shards: int = 1

    @classmethod
    def of(cls, leaves: Sequence[Any]) -> "Layout":
        shapes, specs = tuple(leaf.shape for leaf in leaves), tuple(map(meshes.spec_of, leaves))
        names, mesh = meshes.axes_of(leaves), meshes.find(leaves)
        if mesh and not names and len(leaves) > 1:
            # Under jit, automatic axes are hidden. This suits leaves divided by their first axis.
            is_large = any(is_traced(leaf) and leaf.size >= _WORTH_SHARDING for leaf in leaves)
            names = mesh.auto_axes if is_large else ()
        return cls(shapes, specs, meshes.shards(mesh, names)) if names else cls(shapes)

    @property
    def size(self) -> int:
        return self.shards * sum(self._widths)

    def flatten(self, leaves: Sequence[Array]) -> Array:
        if not self.specs:
            return flatten(leaves)

        def rows(leaf: Array, spec: PartitionSpec) -> Array:
            entries = leaf.transpose(_order(spec, leaf.ndim)).reshape(-1)
            return jnp.pad(entries, (0, -leaf.size % self.shards)).reshape(self.shards, -1)

        return self._held(lax.concatenate(list(map(rows, leaves, self.specs)), 1).reshape(-1))

    def unflatten(self, vectors: Array) -> list[Array]:
        """Cut the last axis of `vectors` into the leaves."""
        if not self.specs:
            return unflatten(vectors, self.shapes)
        if vectors.ndim > 1:
            return jax.vmap(self.unflatten)(vectors)

        def leaf(rows: Array, shape: tuple[int, ...], spec: PartitionSpec) -> Array:
            order = _order(spec, len(shape))
            turned = rows.reshape(-1)[: math.prod(shape)].reshape([shape[i] for i in order])
            return meshes.held(turned.transpose([order.index(i) for i in range(len(shape))]), spec)

        parts = lax.split(vectors.reshape(self.shards, -1), self._widths, 1)
        return list(map(leaf, parts, self.shapes, self.specs))

    def hold[State](self, state: State) -> State:
        """Shard all in `state` that is shaped like a leaf, or holds flat vectors, as they are."""
        specs = dict(zip(self.shapes, self.specs, strict=False))

        def hold(array: Any) -> Any:
            if array.shape[-1:] == (self.size,):
                return self._held(array)
            return meshes.held(array, specs.get(array.shape, PartitionSpec()))

        return jax.tree.map(hold, state) if self.specs else state

    @property
    def _widths(self) -> list[int]:
        return [-(-math.prod(shape) // self.shards) for shape in self.shapes]

    def _held(self, vectors: Array) -> Array:
        names = meshes.axes(*(entry for spec in self.specs for entry in spec))
        return meshes.held(vectors, PartitionSpec(*[None] * (vectors.ndim - 1), names))


def _order(spec: PartitionSpec, dimensions: int) -> list[int]:
    """A leaf's axes, with the sharded ones first."""
    return sorted(range(dimensions), key=lambda axis: axis >= len(spec) or not spec[axis])
