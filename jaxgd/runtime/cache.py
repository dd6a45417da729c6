"""The one compile cache. Its keys are programs without data, so it keeps no data alive."""

import functools
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from jaxgd.runtime import devices
from jaxgd.runtime.program import Program
from jaxgd.runtime.staging import Function, is_tracing, stage, trace

CAPACITY = 64


def compiled[Compiled](
    build: Callable[[Any], Compiled], structure: Any, programs: Iterable[Program]
) -> Compiled:
    """`build(structure)`, remembered unless one of the `programs` in it holds on to something."""
    if all(program.self_contained for program in programs):
        return _remembered(build, structure)
    return build(structure)


class Jitted:
    """`jit(fun)`, for inputs of one structure."""

    def __init__(self, key: tuple[Any, ...]) -> None:
        fun, _ = key
        # A new wrapper, so that JAX forgets what it compiled when this cache does.
        wrapper = functools.wraps(fun)(lambda *inputs: fun(*inputs))
        self.run = jax.jit(wrapper)
        self.shapes: set[Any] = set()

    def compile_beside(self, then: "Jitted", given: Any, *rest: Any) -> None:
        """Compile `run(given)` and `then.run(given, *outputs, *rest)` at once, if need be."""
        leaves = jax.tree.leaves(given)
        shapes = tuple((leaf.shape, leaf.dtype, getattr(leaf, "sharding", None)) for leaf in leaves)
        if shapes not in self.shapes:
            with ThreadPoolExecutor(1) as pool:
                first = pool.submit(self.run.lower(given).compile)
                outputs = devices.beside(self.run.eval_shape(given), given)
                then.run.lower(given, *outputs, *rest).compile()
                first.result()
            self.shapes.add(shapes)


def jitted(fun: Callable[..., Any], inputs: Any) -> Jitted:
    """`inputs` may hold a `Function`."""
    nodes = jax.tree.leaves(inputs, is_leaf=lambda node: isinstance(node, Function))
    programs = [node.program for node in nodes if isinstance(node, Function)]
    return compiled(Jitted, (fun, jax.tree.structure(inputs)), programs)


def call(fun: Callable[..., Any], *inputs: Any) -> Any:
    return jitted(fun, inputs).run(*inputs)


def call_compiled(fun: Callable[..., Any], point: Any, change: Any) -> Any:
    """`fun(point, change)`, which is linear in `change`, by way of the cache.

    Outside `jit`, JAX would compile each loop in it anew on every call.
    """
    inputs = point, change
    if is_tracing():
        return fun(*inputs)
    jaxpr, outputs = trace(fun, *inputs)
    staged = stage(jaxpr, differentiable=is_tracing(point))
    if staged.lost_rules or staged.callbacks:
        return fun(*inputs)
    run = compiled(_jitted, staged.program, [staged.program])
    return jax.tree.unflatten(
        jax.tree.structure(outputs), run(staged.operands, jax.tree.leaves(inputs))
    )


def _jitted(program: Program) -> Callable[..., Any]:
    return jax.jit(lambda operands, inputs: program.block(operands, inputs))


def clear_cache() -> None:
    """Forget all the loops that jaxgd has compiled, and free their memory.

    >>> import jaxgd
    >>> jaxgd.clear_cache()
    """
    _remembered.cache_clear()


@functools.lru_cache(maxsize=CAPACITY)
def _remembered(build: Callable[[Any], Any], structure: Hashable) -> Any:
    return build(structure)
