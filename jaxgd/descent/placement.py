"""Hand a result back on the user's mesh."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import PartitionSpec

from jaxgd.descent.result import Result
from jaxgd.runtime import meshes


def placed(result: Result, mesh: Any, x: Sequence[Any], aux: Sequence[Any], *runs: Any) -> Result:
    """A solver's `result`, sharded as the leaves `x` are, and as the loss returns `aux`.

    For many runs, `runs` is the entry of a spec for their leading axis. The state is ours alone,
    and stays as it is.
    """
    if mesh is None:
        return result

    def place(leaf: Any, like: Any = None, *steps: None) -> Any:
        if not isinstance(leaf, jax.Array):
            return leaf
        spec = PartitionSpec(*runs, *steps, *meshes.spec_of(like))
        return meshes.placed(leaf, mesh, meshes.fitted(spec, leaf.shape, mesh))

    def each(leaves: Any, likes: Sequence[Any], *steps: None) -> Any:
        return leaves and [place(*pair, *steps) for pair in zip(leaves, likes, strict=True)]

    known = {name: each(getattr(result, name), x) for name in ("x", "jac", "stderr")}
    if not mesh.explicit_axes:  # the compiler has chosen for the rest
        return result._replace(**known)
    known |= {"aux": each(result.aux, aux), "state": result.state}
    if course := result.history:
        figures = jax.tree.map(place, course._replace(x=None))
        known["history"] = figures._replace(x=each(course.x, x, None))
    rest = {name: part for name, part in result._asdict().items() if name not in known}
    return Result(**known, **jax.tree.map(place, rest))
