"""Read a program that XLA has compiled for a GPU: its loops, kernels and arithmetic.

The GPU waits for the host at each `cond`, and at each check of a loop whose number of trips XLA
does not know. In the counts here such a loop takes one trip, and a `cond` its costliest branch.
"""

import functools
import math
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "add-dependency"}
_LIBRARY_PRODUCT = ("__cublas$gemm", "__cublas$lt", "__cudnn$conv")
_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", re.M | re.S)
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%(\S+) = (.*?) ([a-z][a-z0-9-]*)\((.*)$", re.M)
_LOCATION = re.compile(r"^(\d+) \{file_name_id=(\d+) function_name_id=(\d+) line=(\d+)", re.M)
_FRAME = re.compile(r"^(\d+) \{file_location_id=(\d+) parent_frame_id=(\d+)", re.M)


@dataclass(frozen=True)
class Operation:
    name: str
    shape: str
    kind: str
    text: str = field(repr=False)  # its operands and attributes
    stack: tuple[tuple[str, str, int], ...]  # (file, function, line), from the innermost call out

    def attribute(self, pattern):
        found = re.search(pattern, self.text)
        return found and found[1]

    def is_from(self, function):
        """Whether it was traced within a function or a method of this name."""
        return any(f".{name}".endswith(f".{function}") for _, name, _ in self.stack)

    @property
    def target(self):
        """The library function that it calls, if any."""
        return self.attribute(r'custom_call_target="(.*?)"') or ""

    @property
    def source(self):
        calls = (call for call in self.stack if not call[0].endswith(("looping.py", "packing.py")))
        file, function, line = next(calls, ("?", "", 0))
        return f"{Path(file).name}:{line} {function.replace('.<locals>', '')}"


@dataclass(frozen=True)
class Kernel:
    """Or a copy, or a call to a library."""

    operation: Operation
    kernels, waits, blocks = 1, 0, ()

    def __str__(self):
        operation = self.operation
        shape = re.sub(r"\{.*?\}|/\*.*?\*/", "", operation.shape)
        return f"{operation.target or operation.name} {shape:.60}"


@dataclass(frozen=True)
class Block:
    """What runs in sequence."""

    parts: tuple

    @property
    def kernels(self):
        return sum(part.kernels for part in self.parts)

    @property
    def waits(self):
        return sum(part.waits for part in self.parts)

    def walk(self):
        """Its parts at any depth."""
        for part in self.parts:
            yield part
            for block in part.blocks:
                yield from block.walk()

    def find(self, kind):
        return [part for part in self.walk() if isinstance(part, kind)]

    def made_by(self, function):
        """Its outermost parts that were traced within `function`."""
        parts = []
        for part in self.parts:
            is_made = part.operation.is_from(function)
            parts += (
                [part] if is_made else [p for b in part.blocks for p in b.made_by(function).parts]
            )
        return Block(tuple(parts))

    def outline(self, kernels=False):
        """A line for each loop and `cond`, indented by depth; and, if asked, for each kernel."""
        for part in self.parts:
            if kernels or part.blocks:
                yield f"{part}  [{part.operation.source}]"
            for block in part.blocks:
                yield from (f"    {line}" for line in block.outline(kernels))

    def __str__(self):
        return "\n".join([_costs(self), *self.outline()])


@dataclass(frozen=True)
class Loop:
    operation: Operation
    body: Block  # with the predicate, unless the trips are known
    trips: int | None

    @property
    def blocks(self):
        return (self.body,)

    @property
    def kernels(self):
        return (self.trips or 1) * self.body.kernels

    @property
    def waits(self):
        return self.trips * self.body.waits if self.trips else 1 + self.body.waits

    @property
    def waits_per_trip(self):
        return self.waits / (self.trips or 1)

    def __str__(self):
        head = f"{self.trips} times" if self.trips else "while"
        return f"{head}: {self.body.kernels} kernels and {self.waits_per_trip:g} waits a trip"


@dataclass(frozen=True)
class Cond:
    operation: Operation
    blocks: tuple[Block, ...]
    largest: int  # the numbers in the largest array that a branch touches

    @property
    def kernels(self):
        return max(block.kernels for block in self.blocks)

    @property
    def waits(self):
        return 1 + max(block.waits for block in self.blocks)

    def __str__(self):
        return "cond: " + ", or ".join(map(_costs, self.blocks))


class Program:
    def __init__(self, hlo, ptx, memory):
        self.hlo, self.ptx = hlo, ptx
        self.temporary_bytes = memory.temp_size_in_bytes
        self.input_bytes = memory.argument_size_in_bytes
        self._computations, stack = {}, _stacks(hlo)
        for is_entry, name, lines in _COMPUTATION.findall(hlo):
            self._computations["" if is_entry else name] = [
                Operation(*parts, stack(parts[-1])) for parts in _INSTRUCTION.findall(lines)
            ]
        self.main = self._block("")

    def loop_over(self, function):
        """The loop that calls `function` on each trip; of several, the one that runs it most."""

        def share(loop):
            own = [part for part in loop.body.parts if part.operation.is_from(function)]
            return Block(tuple(own)).kernels * (loop.trips or 1)

        loops = self.main.find(Loop)
        outside = [loop for loop in loops if not loop.operation.is_from(function) and share(loop)]
        if not outside:
            raise LookupError(f"No loop calls {function}:\n{self.main}")
        return max(outside, key=share)

    @property
    def tf32_products(self):
        """Those of float32 matrices that Triton, cuBLAS or cuDNN may round to three digits."""
        found = []
        for operations in self._computations.values():
            shapes = {operation.name: operation.shape for operation in operations}
            for operation in operations:
                if operation.kind != "dot" and not operation.target.startswith(_LIBRARY_PRODUCT):
                    continue
                is_float32 = shapes[operation.attribute(r"%([^,)]+)")].startswith("f32")
                is_full = operation.attribute(r"(?i)operand_precision\W+(highest\W+highest)")
                if is_float32 and not is_full:
                    found.append(operation.source)
        return found

    @property
    def compare_and_swaps(self):
        return self._kernels_with(r"\batom\.\S*cas\b")

    @property
    def float_atomics(self):
        return self._kernels_with(r"\b(atom|red)\.\S*f(16|32|64)")

    def _kernels_with(self, instruction):
        sources = defaultdict(str)
        for part in self.main.walk():
            sources[re.sub(r"\W", "_", part.operation.name)] = part.operation.source
        entries = re.findall(r"\.entry (\w+)(.*?)(?=\.entry |\Z)", self.ptx, re.S)
        return [f"{name} {sources[name]}" for name, code in entries if re.search(instruction, code)]

    def _block(self, *names):
        operations = (operation for name in names for operation in self._computations[name])
        return Block(tuple(part for operation in operations for part in self._parts(operation)))

    def _parts(self, operation):
        called = functools.partial(re.findall, string=operation.text.split("metadata=")[0])
        if operation.kind == "while":
            trips = operation.attribute(r'"known_trip_count":\{"n":"(\d+)"')
            names = called(r"body=%([^,\s]+)" if trips else r"(?:condition|body)=%([^,\s]+)")
            return [Loop(operation, self._block(*names), trips and int(trips))]
        if operation.kind == "conditional":
            names = [name for name in called(r"%([^,\s)}]+)") if name in self._computations]
            shapes = " ".join(each.shape for name in names for each in self._computations[name])
            sizes = (math.prod(map(int, s.split(","))) for s in re.findall(r"\[([\d,]+)\]", shapes))
            return [Cond(operation, tuple(map(self._block, names)), max(sizes, default=1))]
        if operation.kind == "call":
            return self._block(*called(r"to_apply=%([^,\s]+)")).parts
        if operation.kind == "fusion" and not operation.stack:
            fused = self._computations[called(r"calls=%([^,\s]+)")[0]]
            operation = replace(operation, stack=max((each.stack for each in fused), key=len))
        return [] if operation.kind in _FREE else [Kernel(operation)]


def _costs(block):
    return f"{block.kernels} kernels and {block.waits} waits"


def _stacks(hlo):
    """A function from an operation's text to the Python calls that traced it."""

    def names(table):
        lines = re.search(rf"^{table}\n(.*?)\n\n", hlo, re.M | re.S)
        return dict(re.findall(r'(\d+) "(.*)"', lines[1] if lines else ""))

    files, functions = names("FileNames"), names("FunctionNames")
    calls = {i: (files[f], functions[g], int(line)) for i, f, g, line in _LOCATION.findall(hlo)}
    stacks = {0: ()}
    for frame, location, parent in _FRAME.findall(hlo):
        stacks[int(frame)] = (calls[location], *stacks[int(parent) - 1])  # XLA prints one too many

    def stack(text):
        frame = re.search(r"stack_frame_id=(\d+)", text)
        return stacks[int(frame[1]) if frame else 0]

    return stack
