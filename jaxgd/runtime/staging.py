"""Split a traced function into a `Program` and the values that it closed over.

Arrays and numbers become operands at any depth of nesting. So two lambdas that differ only in
their data share one program, and a lambda whose data changed is never answered from the past.
"""

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from jaxgd.runtime import binding, manual, meshes, program
from jaxgd.runtime.binding import PLAIN_CALLS, number, replay
from jaxgd.runtime.program import Block, Fixed, Instruction, Operand, Program, Source

_CALLS_WITH_RULES = {
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "remat2": "jaxpr",
}
_INSIDE_JAX = str(Path(jax.__file__).parent / "_src")
_PLAIN_MODULES = "jax._src.numpy.ufuncs", "jax._src.prng", "jax._src.random"
_HOST_CALLS = {"pure_callback", "io_callback", "debug_callback"}

_callbacks: weakref.WeakValueDictionary[int, Callable[..., Any]] = weakref.WeakValueDictionary()
_handles = itertools.count()


class Staged(NamedTuple):
    program: Program
    operands: list[Any]
    lost_rules: bool  # the program computes the same values, but not the same derivatives
    callbacks: list[Callable[..., Any]]  # the program can call these while they are held here


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Function:
    """A staged function as a pytree, which `jit` takes as an argument: its data are the leaves."""

    operands: list[Any]
    program: Program = field(metadata={"static": True})
    outputs: Any = field(metadata={"static": True})  # their tree
    callbacks: Fixed = field(metadata={"static": True})  # held here to keep them alive

    @classmethod
    def of(cls, fun: Callable[..., Any], *examples: Any) -> "Function":
        jaxpr, outputs = trace(fun, *examples)
        staged, tree = stage(jaxpr), jax.tree.structure(outputs)
        handles = Fixed(tuple(map(id, staged.callbacks)), staged.callbacks)
        return cls(staged.operands, staged.program, tree, handles)

    def __call__(self, *inputs: Any) -> Any:
        return self.outputs.unflatten(self.program.block(self.operands, jax.tree.leaves(inputs)))


def is_tracing(*trees: Any) -> bool:
    """Whether `jit`, `vmap` or the like is recording this call, or what it does with `trees`."""
    leaves = [jax.device_put(False), *jax.tree.leaves(trees)]
    return any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)


def trace(fun: Callable[..., Any], *examples: Any) -> tuple[ClosedJaxpr, Any]:
    """Trace `fun` afresh; return its jaxpr and the shapes that it returns."""
    return _trace(manual.for_loops(fun), *examples)


def _trace(fun: Callable[..., Any], *examples: Any) -> tuple[ClosedJaxpr, Any]:
    # A GPU's default matrix product has three digits, which would stall a line search.
    chosen = jax.default_matmul_precision.value
    with jax.default_matmul_precision(chosen or "highest"):
        # JAX remembers traces by function; it has never seen this lambda.
        return jax.make_jaxpr(lambda *inputs: fun(*inputs), return_shape=True)(*examples)


def stage(jaxpr: ClosedJaxpr, *, differentiable: bool = False) -> Staged:
    """Take the data out of `jaxpr`. If `differentiable`, try to keep its first derivatives."""
    stager = _Stager(jaxpr.consts, differentiable)
    block = stager.block(jaxpr)
    types = tuple(map(jax.typeof, stager.operands))
    staged = Program(block, types, tuple(jaxpr.in_avals), stager.self_contained)
    return Staged(staged, stager.operands, stager.lost_rules, stager.callbacks)


def trace_around(outer: Callable[..., Any], jaxpr: ClosedJaxpr, copies: int = 1) -> ClosedJaxpr:
    """Trace `outer(function, *copies of its inputs)`: a derivative of `jaxpr`, for example."""
    with meshes.on_twin(meshes.find(jaxpr.consts, jaxpr.in_avals)):
        closed_over, inputs = meshes.to_twin((jaxpr.consts, list(jaxpr.in_avals)))
        function = functools.partial(replay, jaxpr.jaxpr, closed_over)
        return _trace(functools.partial(outer, function), *[inputs] * copies)[0]


def _call_by_handle(handle: Any, *inputs: Any) -> Any:
    return _callbacks[int(handle)](*inputs)


class _Scope:
    """The instructions of one block, while they are being collected."""

    def __init__(self, inputs: int) -> None:
        self.instructions: list[Instruction] = []
        self.values = inputs

    def emit(self, instruction: Instruction, outputs: int) -> range:
        self.instructions.append(instruction)
        self.values += outputs
        return range(self.values - outputs, self.values)


class _Stager:
    def __init__(self, closed_over: Sequence[Any], keeps_rules: bool) -> None:
        self.closed_over = closed_over
        self.keeps_rules = keeps_rules
        self.operands: list[Any] = []
        self.arrays: dict[int, Operand] = {}
        self.callbacks: list[Callable[..., Any]] = []
        self.self_contained = True
        self.lost_rules = False

    def block(self, jaxpr: Any) -> Block:
        count = len(jaxpr.invars)
        scope = _Scope(count)
        outputs = tuple(map(self.source, self.inline(jaxpr, range(count), scope)))
        return Block(tuple(scope.instructions), outputs)

    def inline(self, jaxpr: Any, inputs: Sequence[Any], scope: _Scope) -> list[Any]:
        """Add `jaxpr` to `scope`. Literals pass through, for each use to decide their fate."""
        known = dict(zip(jaxpr.invars, inputs, strict=True))
        for var, array in zip(jaxpr.constvars, getattr(jaxpr, "consts", ()), strict=True):
            if id(array) not in self.arrays:
                self.arrays[id(array)] = self.operand(array)
            known[var] = self.arrays[id(array)]

        def read(atoms: Sequence[Any]) -> list[Any]:
            return [atom if isinstance(atom, Literal) else known[atom] for atom in atoms]

        for eqn in jaxpr.eqns:
            known.update(zip(eqn.outvars, self.equation(eqn, read(eqn.invars), scope), strict=True))
        return read(jaxpr.outvars)

    def equation(self, eqn: JaxprEqn, inputs: Sequence[Any], scope: _Scope) -> Sequence[Any]:
        name, params = eqn.primitive.name, eqn.params
        if name in PLAIN_CALLS:
            return self.inline(params[PLAIN_CALLS[name]], inputs, scope)
        if name == "custom_jvp_call" and self.keeps_rules and (kept := self.rule(eqn, inputs)):
            return scope.emit(kept, 1)
        if name in _CALLS_WITH_RULES:
            self.lost_rules |= self.keeps_rules
            if params.get("differentiated") and params["prevent_cse"]:
                # Without a barrier, XLA would undo the recomputation that a checkpoint asks for.
                held = Instruction(program.barrier, (), tuple(map(self.source, inputs)))
                inputs = scope.emit(held, len(inputs))
            return self.inline(params[_CALLS_WITH_RULES[name]], inputs, scope)
        instruction = self.control_flow(name, params, inputs) or self.primitive(eqn, inputs)
        return scope.emit(instruction, len(eqn.outvars))

    def rule(self, eqn: Any, inputs: Sequence[Any]) -> Instruction | None:
        """A function such as `relu` or `logaddexp`, with the derivative that JAX gave it."""
        params, rule = eqn.params, eqn.params["jvp_jaxpr_fun"]
        is_plain = len(eqn.outvars) == 1 and not (params["num_consts"] or params["symbolic_zeros"])
        on_floats = all(jnp.issubdtype(atom.aval.dtype, jnp.floating) for atom in eqn.invars)
        # A user's rule may raise, or close over a tracer, and must run only when it is needed.
        if not (is_plain and on_floats and _INSIDE_JAX in rule.debug_info.func_src_info):
            return None
        jvp, constants, (is_zero,) = rule.call_wrapped(*[False] * len(inputs))
        if constants or is_zero:
            return None
        inner = _Stager((), keeps_rules=False)  # rules in there serve only higher derivatives
        blocks = inner.block(params["call_jaxpr"]), inner.block(jvp)
        if inner.arrays:
            return None
        details = *blocks, tuple(map(_fix, inner.operands))
        return Instruction(program.custom_jvp, details, tuple(map(self.source, inputs)))

    def control_flow(self, name: str, params: Any, inputs: Sequence[Any]) -> Instruction | None:
        def rebuilt(operation: Callable[..., Any], *details: Any) -> Instruction:
            return Instruction(operation, details, tuple(map(self.source, inputs)))

        if name == "cond" and not params.get("branches_platforms"):
            return rebuilt(program.switch, *map(self.block, params["branches"]))
        if name == "while":
            blocks = self.block(params["cond_jaxpr"]), self.block(params["body_jaxpr"])
            return rebuilt(
                program.while_loop, *blocks, params["cond_nconsts"], params["body_nconsts"]
            )
        if name == "scan":
            shared, carried, _ = map(len, params["ft_in"].unpack())
            options = tuple((key, params[key]) for key in ("length", "reverse", "unroll"))
            return rebuilt(program.scan, self.block(params["jaxpr"]), shared, carried, options)
        return None

    def primitive(self, eqn: JaxprEqn, inputs: Sequence[Any]) -> Instruction:
        name, params = eqn.primitive.name, eqn.params
        sources = [
            _fix(number(value)) if _shapes_the_code(name, place, value) else self.source(value)
            for place, value in enumerate(inputs)
        ]
        # A traced call outlives this one, so its program has to hold the callback itself.
        if name in _HOST_CALLS and not is_tracing(self.closed_over):
            handle = next(_handles) % 2**31
            _callbacks[handle] = params["callback"]
            self.callbacks.append(params["callback"])
            sources.insert(0, self.operand(np.int32(handle)))
            params = {**params, "callback": _call_by_handle}
        if name == "reduce":  # its jaxpr says all that the function does, and holds nothing
            params = {**params, "computation": None}
        key = tuple((label, self.key(value)) for label, value in params.items())
        return binding.instruction(eqn, Fixed(key, params), sources)

    def key(self, param: Any) -> Any:
        """What tells this parameter of a primitive from any other."""
        if isinstance(param, Jaxpr | ClosedJaxpr):
            # The primitive keeps this jaxpr as it is, so its numbers belong in the key.
            inner = _Stager(self.closed_over, self.keeps_rules)
            block = inner.block(param)
            self.lost_rules |= inner.lost_rules
            if inner.arrays or inner.callbacks or not inner.self_contained:
                self.self_contained = False
                return id(param)
            return block, tuple(map(_fix, inner.operands))
        if isinstance(param, tuple | list):
            return tuple(map(self.key, param))
        if callable(param) and not _holds_nothing(param):
            self.self_contained = False
        return param

    def source(self, value: Any) -> Source:
        return self.operand(number(value)) if isinstance(value, Literal) else value

    def operand(self, value: Any) -> Operand:
        self.operands.append(value)
        return Operand(len(self.operands) - 1)


def _holds_nothing(function: Any) -> bool:
    """Whether `function` is sure to keep nothing of the user's alive."""
    is_local = "<locals>" in getattr(function, "__qualname__", "")
    is_plain = str(getattr(function, "__module__", "")).startswith(_PLAIN_MODULES) and not is_local
    return is_plain or isinstance(function, type) or function is _call_by_handle


def _shapes_the_code(primitive: str, place: int, value: Any) -> bool:
    """Whether `value` is a literal that XLA has to see, as in `x ** 2.0`, to emit fast code."""
    if not isinstance(value, Literal):
        return False
    if primitive == "pow":
        return place == 1 and number(value) in (-2, -1, -0.5, 0.5, 1, 2, 3, 4)
    return primitive in ("pad", "reduce", "reduce_window") and place > 0


def _fix(value: np.ndarray) -> Fixed:
    return Fixed((value.dtype, value.tobytes()), value)
