"""Run within the user's `shard_map`, where each device may have a problem of its own.

There a value's type says along which axes it differs among devices, and a loop's state may never
change its type. To one device, though, its own problem is like any other. So along those axes the
marks are taken off as values enter our loops, and are put back wherever the user's code sees them.
"""

import contextvars
from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxgd.runtime.intake import is_traced

Axes = frozenset[str]

_apart: contextvars.ContextVar[Axes] = contextvars.ContextVar("apart", default=frozenset())

# Unlike `lax.pcast`, this can take marks off, and its transpose sums nothing.
_mark = Primitive("mark_varying")
mlir.register_lowering(_mark, lambda context, x, **_: [x])
batching.defvectorized(_mark)
ad.deflinear2(_mark, lambda change, x, *, axes, before: [_marked(change, before)])


@_mark.def_abstract_eval
def _(x: Any, *, axes: Axes, before: Axes) -> Any:
    sharding = x.sharding.update(mesh=jax.sharding.get_abstract_mesh())  # a constant has none
    return x.update(sharding=sharding, manual_axis_type=x.manual_axis_type.update(varying=axes))


def varying(*trees: Any) -> Axes:
    """The axes along which any of these values, or types, may differ among devices."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return Axes()
    types = (jax.typeof(leaf) if is_traced(leaf) else leaf for leaf in jax.tree.leaves(trees))
    marks = (getattr(kind, "manual_axis_type", None) for kind in types)
    return Axes().union(*(mark.varying for mark in marks if mark))


def marked[Tree](tree: Tree, axes: Axes) -> Tree:
    return jax.tree.map(lambda v: _marked(v, varying(v) | axes), tree) if axes else tree


def unmarked[Tree](tree: Tree, axes: Axes) -> Tree:
    def unmark(value: Any) -> Any:
        if not is_traced(value):
            return value
        # The derivative by what the devices share is the sum of theirs.
        value = lax.pcast(value, tuple(axes - varying(value)), to="varying")
        return _marked(value, varying(value) - axes)

    return jax.tree.map(unmark, tree) if axes else tree


def settle(stage: Callable[[], Any], known: Any) -> Axes:
    """The axes along which devices have separate problems.

    `stage` traces the user's functions, and returns what else tells the problems apart, beside
    `known`. It is run again whenever that adds an axis.
    """
    axes = varying(known)
    token = _apart.set(axes)
    try:
        while found := varying(stage()) - axes:
            _apart.set(axes := axes | found)
        return axes
    finally:
        _apart.reset(token)


def for_loops(fun: Callable[..., Any]) -> Callable[..., Any]:
    """The user's `fun`, as it must be traced within `settle`."""
    axes = _apart.get()
    return lambda *inputs: unmarked(fun(*marked(inputs, axes)), axes)


def with_data_unmarked(fun: Callable[[Any], Any], example: Any) -> Callable[[Any], Any]:
    """`fun`, from one array to another, closing over nothing that is marked."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return fun
    jaxpr = jax.make_jaxpr(fun)(example)
    data = [(_marked(value, Axes()), varying(value)) for value in jaxpr.consts]
    return lambda x: jax.core.eval_jaxpr(jaxpr.jaxpr, [_marked(*pair) for pair in data], x)[0]


def _marked(value: Any, axes: Axes) -> Any:
    before = varying(value)
    return value if before == axes else _mark.bind(value, axes=axes, before=before)
