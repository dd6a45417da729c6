"""Apply a traced equation again: on the mesh of this call, not the one that it was traced for."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxprs_in_params
from jax.sharding import NamedSharding, PartitionSpec

from jaxgd.runtime import meshes, precision
from jaxgd.runtime.program import Fixed, Instruction, Source, Values

# Calls that are replaced by their body, and the parameter that holds it.
PLAIN_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr"}


def instruction(eqn: JaxprEqn, params: Fixed, sources: Sequence[Source]) -> Instruction:
    details = eqn.primitive, params, eqn.ctx
    if eqn.primitive.name == "device_put" or any(jaxprs_in_params(eqn.params)):
        types = tuple(atom.aval for atom in [*eqn.invars, *eqn.outvars])
        if meshes.is_explicit(types):
            return Instruction(_bind_explicit, (*details, types), tuple(sources))
    return Instruction(_bind, details, tuple(sources))


def replay(jaxpr: Any, closed_over: Values, *inputs: Any) -> list[Any]:
    """`eval_jaxpr`. Unlike a `Program`, this keeps all derivative rules."""
    if jax.sharding.get_abstract_mesh().empty:
        return jax.core.eval_jaxpr(jaxpr, closed_over, *inputs)
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed_over, *inputs], strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [number(atom) if isinstance(atom, Literal) else known[atom] for atom in atoms]

    for eqn in jaxpr.eqns:
        if eqn.primitive.name in PLAIN_CALLS:
            body = eqn.params[PLAIN_CALLS[eqn.primitive.name]]
            outputs: Values = replay(body, meshes.to_twin(body.consts), *read(eqn.invars))
        else:
            operation, details, _ = instruction(eqn, Fixed(None, eqn.params), ())
            outputs = operation((), read(eqn.invars), *details)
        known.update(zip(eqn.outvars, outputs, strict=True))
    return read(jaxpr.outvars)


def number(literal: Any) -> np.ndarray:
    return np.array(literal.val, literal.aval.dtype)


def _bind(_: Values, inputs: Values, primitive: Any, params: Fixed, context: Any) -> Values:
    mesh, settings = jax.sharding.get_abstract_mesh(), params.value
    if primitive.name != "sharding_constraint":
        settings = {name: _on(mesh, value) for name, value in settings.items()}
    with context.manager, meshes.on(mesh):
        return _apply(primitive, settings, inputs)


def _bind_explicit(
    _: Values, inputs: Values, primitive: Any, params: Fixed, context: Any, types: Values
) -> Values:
    """For a primitive with code of its own, whose types name explicit axes."""
    if jax.sharding.get_abstract_mesh().manual_axes:  # there is no way back to those from here
        settings = {name: _traced_again(value) for name, value in params.value.items()}
        return _bind(_, inputs, primitive, Fixed(None, settings), context)
    if not meshes.is_automatic():
        return _bind(_, inputs, primitive, params, context)
    mesh = meshes.find(types)
    specs = (kind.sharding.spec for kind in types)
    inputs = [meshes.placed(value, mesh, next(specs)) for value in inputs]
    with context.manager, meshes.on(mesh):
        outputs = _apply(primitive, params.value, inputs)
    return meshes.to_twin(list(outputs))


def _apply(primitive: Any, settings: dict[str, Any], inputs: Values) -> Values:
    apply = functools.partial(primitive.bind, **primitive.get_bind_params(settings))
    if primitive.name == "dot_general" and settings["precision"] == precision.FULL:
        return [precision.in_full(apply, *inputs)]
    outputs = apply(*inputs)
    return outputs if primitive.multiple_results else [outputs]


def _on(mesh: Any, setting: Any) -> Any:
    if type(setting) is tuple and setting and isinstance(setting[0], jax.core.ShapedArray):
        return tuple(kind.update(sharding=_on(mesh, kind.sharding)) for kind in setting)
    is_foreign = isinstance(setting, NamedSharding) and setting.mesh != mesh
    if is_foreign and (meshes.is_automatic() or not any(setting.spec)):
        return NamedSharding(mesh, PartitionSpec(*[None] * len(setting.spec)))
    return setting


def _traced_again(setting: Any) -> Any:
    def trace(code: Any) -> Any:
        if not isinstance(code, Jaxpr | ClosedJaxpr):
            return code
        types: Any = [var.aval for var in code.invars]
        inputs = [jax.ShapeDtypeStruct(kind.shape, kind.dtype) for kind in types]
        closed = jax.make_jaxpr(functools.partial(replay, code, code.consts))(*inputs)
        return closed if isinstance(code, ClosedJaxpr) else closed.jaxpr

    return jax.tree.map(trace, setting) if any(jaxprs_in_params({"": setting})) else setting
