"""A traced function without its data: hashable, and equal for equal computations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
from jax import lax

from jaxgd.runtime import meshes

Values = Sequence[Any]


class Operand(NamedTuple):
    """An input that the function closed over, by its place among the operands."""

    place: int


@dataclass(frozen=True)
class Fixed:
    """Something that stays in the program, and is compared by `key`."""

    key: Any
    value: Any = field(compare=False)


# An int counts through a block's inputs and then the outputs of its instructions.
Source = int | Operand | Fixed


class Instruction(NamedTuple):
    operation: Callable[..., Values]  # (operands, inputs, *details) -> outputs
    details: tuple[Any, ...]
    inputs: tuple[Source, ...]


class Block(NamedTuple):
    instructions: tuple[Instruction, ...]
    outputs: tuple[Source, ...]

    def __call__(self, operands: Values, inputs: Values) -> list[Any]:
        values = list(inputs)

        def read(source: Source) -> Any:
            if isinstance(source, int):
                return values[source]
            return source.value if isinstance(source, Fixed) else operands[source.place]

        for operation, details, sources in self.instructions:
            values += operation(operands, [read(source) for source in sources], *details)
        return [read(source) for source in self.outputs]


class Program(NamedTuple):
    """`program.block(operands, inputs)` computes the leaves that the function returned."""

    block: Block
    operand_types: tuple[Any, ...]  # abstract values
    input_types: tuple[Any, ...]
    self_contained: bool  # holds nothing of the user's, so that a cache may keep it

    def given(self, operands: Values) -> Callable[[Values], list[Any]]:
        return lambda inputs: self.block(operands, inputs)

    def jaxpr(self) -> Any:
        types = meshes.to_twin((self.operand_types, self.input_types))
        return jax.make_jaxpr(lambda *v: self.block(*v))(*types)


def barrier(_: Values, inputs: Values) -> Values:
    return lax.optimization_barrier(inputs)


def custom_jvp(
    _: Values, inputs: Values, function: Block, rule: Block, numbers: Sequence[Fixed]
) -> Values:
    operands = [number.value for number in numbers]

    def derivative(inputs: Values, tangents: Values) -> tuple[Any, Any]:
        value, tangent = rule(operands, [*inputs, *tangents])
        return value, tangent

    wrapped = jax.custom_jvp(lambda *inputs: function(operands, inputs)[0])
    wrapped.defjvp(derivative)
    return [wrapped(*inputs)]


# Control flow is rebuilt around its blocks, which lets them read operands too.


def switch(operands: Values, inputs: Values, *branches: Block) -> Values:
    index, *rest = inputs
    return lax.switch(index, [lambda v, b=branch: b(operands, v) for branch in branches], rest)


def while_loop(
    operands: Values, inputs: Values, test: Block, body: Block, for_test: int, for_body: int
) -> Values:
    shared = for_test + for_body
    return lax.while_loop(
        lambda carry: test(operands, [*inputs[:for_test], *carry])[0],
        lambda carry: body(operands, [*inputs[for_test:shared], *carry]),
        list(inputs[shared:]),
    )


def scan(
    operands: Values, inputs: Values, body: Block, shared: int, carried: int, options: Any
) -> Values:
    def step(carry: list[Any], row: Values) -> tuple[list[Any], list[Any]]:
        outputs = body(operands, [*inputs[:shared], *carry, *row])
        return outputs[:carried], outputs[carried:]

    start, rows = inputs[shared : shared + carried], inputs[shared + carried :]
    carry, stacked = lax.scan(step, list(start), rows, **dict(options))
    return [*carry, *stacked]
