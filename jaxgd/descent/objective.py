"""The user's loss, checked and staged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr

from jaxgd.descent.arguments import working_dtype
from jaxgd.descent.layout import Layout
from jaxgd.descent.method import Point
from jaxgd.runtime import meshes
from jaxgd.runtime.intake import is_real
from jaxgd.runtime.program import Program
from jaxgd.runtime.staging import Staged, stage, trace, trace_around

Function = Callable[[list[Array]], list[Array]]  # x's leaves -> the loss and aux's leaves


class Derivatives(Protocol):
    """What an evaluation takes from the loss besides its value. Hashable."""

    def extend(self, loss: Function, written: Any = None) -> Function:
        """`loss` with derivatives after its outputs. `written` is its jaxpr, if it has rules."""

    def point(self, x: Array, outputs: list[Array], layout: Layout) -> Point: ...


@dataclass(frozen=True)
class Gradient:
    def extend(self, loss: Function, written: Any = None) -> Function:
        def split(leaves: list[Array]) -> tuple[Array, list[Array]]:
            fun, *aux = loss(leaves)
            return fun, aux

        def extended(leaves: list[Array]) -> list[Array]:
            (fun, aux), jac = jax.value_and_grad(split, has_aux=True)(leaves)
            return [fun, *aux, *jac]

        return extended

    def point(self, x: Array, outputs: list[Array], layout: Layout) -> Point:
        leaves = len(layout.shapes)
        jac = layout.flatten(outputs[-leaves:])
        return Point(x, outputs[0].astype(x.dtype), jac, outputs[1:-leaves])


@dataclass(frozen=True)
class NoDerivatives:
    def extend(self, loss: Function, written: Any = None) -> Function:
        return loss

    def point(self, x: Array, outputs: list[Array], layout: Layout) -> Point:
        # A slope that never falls passes none of the loop's tests, and leaves them to the method.
        return Point(x, outputs[0].astype(x.dtype), jnp.ones_like(x), outputs[1:])


class Objective(NamedTuple):
    """A loss without its data, as a function of one flat vector."""

    program: Program
    derivatives: Derivatives
    is_extended: bool  # the program computes the derivatives too
    layout: Layout
    dtype: np.dtype
    eps: float  # the relative precision of the loss

    @property
    def size(self) -> int:
        return self.layout.size

    def outputs(self, operands: list[Array], x: list[Array], *batch: Array) -> list[Array]:
        """The loss, aux's leaves and the derivatives."""

        def run(x: list[Array]) -> list[Array]:
            return self.program.block(operands, [*x, *batch])

        return (run if self.is_extended else self.derivatives.extend(run))(x)

    def evaluate(self, operands: list[Array], x: Array) -> Point:
        outputs = self.outputs(operands, self.layout.unflatten(x))
        return self.derivatives.point(x, outputs, self.layout)


class Loss(NamedTuple):
    """A loss as it was traced for one call."""

    objective: Objective
    staged: Staged
    written: ClosedJaxpr  # with all its derivative rules
    x: Any  # the shapes of x and aux, as the user sees them
    aux: Any


def checked(
    fun: Callable[..., Any], args: tuple[Any, ...], has_aux: bool, sign: int, counts: bool = False
) -> Callable[[Any], tuple[Array, Any]]:
    """`fun` as a function of x alone that returns the loss to minimise, and aux.

    With `counts`, for a method that only compares, the loss may be a whole number.
    """
    if not callable(fun):
        raise TypeError(f"fun must be a function that returns the loss, not {type(fun).__name__}.")

    def loss(x: Any) -> tuple[Array, Any]:
        value, aux = split_aux(fun(x, *args), has_aux)
        if not isinstance(value, Array | np.ndarray | np.generic | float | int):
            advice = (
                " For (loss, aux), pass has_aux=True." if _is_pair(value) and not has_aux else ""
            )
            raise TypeError(f"The loss must be a scalar, not {type(value).__name__}.{advice}")
        value = jnp.asarray(value)
        if value.shape:
            raise TypeError(
                f"The loss must be a scalar, but has shape {value.shape}. Take its sum or mean."
            )
        if counts and is_real(value.dtype):
            value = value.astype(jnp.result_type(value, float))
        if not jnp.issubdtype(value.dtype, jnp.floating):
            raise TypeError(f"The loss must be a real floating-point number, not {value.dtype}.")
        return (value if sign > 0 else -value), aux

    return loss


def split_aux(output: Any, has_aux: bool) -> tuple[Any, Any]:
    if has_aux and not _is_pair(output):
        raise TypeError("With has_aux=True, the function must return a pair: (loss, aux).")
    return output if has_aux else (output, None)


def _is_pair(output: Any) -> bool:
    return isinstance(output, tuple | list) and len(output) == 2


def stage_loss(
    loss: Callable[..., tuple[Array, Any]],
    leaves: list[Any],
    tree: Any,
    derivatives: Derivatives,
    *batch: Any,
) -> Loss:
    """Stage `loss(x, *batch)`, for x like these `leaves` but in the dtype that the run needs."""
    if derivatives != Gradient():  # these methods hold dense matrices, so x is small
        leaves = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]

    def trace_in(dtype: np.dtype) -> tuple[Any, Any, Any]:
        x = tree.unflatten([meshes.like(leaf, leaf.shape, dtype) for leaf in leaves])
        return x, *trace(loss, x, *batch)

    def extended(written: Any, inputs: list[Array]) -> list[Array]:
        x, batch = inputs[: len(leaves)], inputs[len(leaves) :]
        return derivatives.extend(lambda x: written(*x, *batch), jaxpr)(x)

    dtype = working_dtype(*(leaf.dtype for leaf in leaves))
    x, jaxpr, (value, aux) = trace_in(dtype)
    if working_dtype(dtype, value.dtype) != dtype:  # float32 parameters met float64 data
        dtype = value.dtype
        x, jaxpr, (value, aux) = trace_in(dtype)

    # Tracing derivatives takes several times longer than the loss, so it is left to the first
    # compilation, unless the user's own derivative rules would be lost by then.
    staged = stage(jaxpr, differentiable=derivatives != NoDerivatives())
    if is_extended := staged.lost_rules:
        staged = stage(trace_around(extended, jaxpr))
    eps = float(max(jnp.finfo(dtype).eps, jnp.finfo(value.dtype).eps))
    objective = Objective(staged.program, derivatives, is_extended, Layout.of(leaves), dtype, eps)
    x = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, dtype), x)
    return Loss(objective, staged, jaxpr, x, aux)
