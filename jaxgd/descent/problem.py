"""One call, from the user's arguments to the user's result."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxgd.descent import arguments, assembly, bounds, implicit, penalties, resuming
from jaxgd.descent.arguments import Options
from jaxgd.descent.history import rows_for
from jaxgd.descent.methods import pattern
from jaxgd.descent.methods.newton import stage_hessian
from jaxgd.descent.methods.proximal import trace_schedule
from jaxgd.descent.methods.update_rule import stage_rule
from jaxgd.descent.objective import Derivatives, Loss, stage_loss
from jaxgd.descent.result import Result
from jaxgd.descent.solver import Inputs, Solver, Structure
from jaxgd.runtime import cache
from jaxgd.runtime.intake import is_traced
from jaxgd.runtime.staging import Staged, is_tracing, stage


class Problem:
    """A loss and its options, checked and staged, with the solver for them."""

    def __init__(
        self,
        function: Callable[[Any], tuple[Array, Any]],
        derivatives: Derivatives,
        x0: Any,
        options: Options,
        sign: int = 1,
        batched: bool = False,
    ) -> None:
        x0, saved = arguments.origin(x0, resuming.Saved)
        leaves, self.tree = arguments.parameters(x0)
        self.loss = loss = stage_loss(function, leaves, self.tree, derivatives)
        objective = loss.objective
        if options.method == "pattern":
            pattern.check_size(objective.size)
        limits = arguments.limits(options, objective.size, objective.dtype, objective.eps)
        box = None
        if options.bounds is not None:
            box, is_valid = bounds.box(options.bounds, loss.x)
            limits = limits._replace(valid=limits.valid & is_valid)

        self.written = {"loss": loss.written}
        if options.prox is not None:
            options = options._replace(prox=penalties.as_penalty(options.prox))
            self.written |= penalties.traced(options.prox, loss.x, box is not None)
        # Held here for as long as the run, which keeps their callbacks alive.
        name, self.parts = _stage_method(options, function, loss, box, self.written)

        operands = {key: part.operands for key, part in self.parts.items()}
        signed = np.array(sign, objective.dtype)
        self.inputs = Inputs(leaves, loss.staged.operands, operands, box, limits, signed, saved)
        self.is_traced = is_tracing(self.inputs)
        programs = {key: part.program for key, part in self.parts.items()}
        rows = rows_for(limits.maxiter, exact=self.is_traced or batched) if options.history else 0
        keeps_state = bool(options.keep_state) or saved is not None
        structure = Structure(objective, name, tuple(programs.items()), rows, keeps_state)
        self.solver = cache.compiled(Solver, structure, [objective.program, *programs.values()])

    def solve(self, progress: bool) -> Result:
        if not self.is_traced:
            result = self.solver.run_directly(self.inputs, bool(progress))
            jax.block_until_ready(result.stderr)  # it may call back, and callbacks end with this
            return self.present(result)
        result = self.solver.run_traced(held_still(self.inputs), bool(progress))
        return self.present(self.differentiable(result))

    def differentiable(self, result: Result) -> Result:
        """The solver's `result`, with the derivatives that the conditions of optimality imply."""
        inputs = self.inputs
        others = [leaf for leaf in jax.tree.leaves(inputs) if is_traced(leaf)]
        return implicit.attach(result, self.written, inputs.box, inputs.sign, inputs.limits, others)

    def present(self, result: Result) -> Result:
        """The solver's `result`, with the user's trees in place of lists of leaves."""

        def like_x(leaves: Any) -> Any:
            return None if leaves is None else self.tree.unflatten(leaves)

        history = result.history
        return result._replace(
            x=like_x(result.x),
            jac=like_x(result.jac),
            aux=jax.tree.unflatten(jax.tree.structure(self.loss.aux), result.aux),
            history=history and history._replace(x=like_x(history.x)),
            stderr=like_x(result.stderr),
        )


def held_still(inputs: Inputs) -> Inputs:
    """Differentiating the steps taken would give a plausible wrong answer."""
    return jax.tree.map(lambda leaf: lax.stop_gradient(leaf) if is_traced(leaf) else leaf, inputs)


def _stage_method(
    options: Options, function: Any, loss: Loss, box: bounds.Box | None, written: dict[str, Any]
) -> tuple[str, dict[str, Staged]]:
    """The method's name in `assembly`, and the parts that it needs."""
    method, rate = options.method, options.learning_rate
    if options.prox is not None:
        parts = {key: stage(written[key]) for key in ("prox", "penalty")}
        if rate is not None:
            parts["schedule"] = stage(trace_schedule(rate, loss.objective.dtype))
        return "separable" if options.prox.separable else "proximal", parts
    if method == "newton":
        return method, {"hessian": stage_hessian(loss.written, jax.tree.leaves(loss.x))}
    if isinstance(method, str) and rate is None:
        return method, {}

    name = "rule"

    def value(x: Any) -> Array:
        nonlocal name
        name = "searching rule"
        if box:
            (flat, unravel), shapes = ravel_pytree(x), loss.objective.shapes
            x = unravel(assembly.constraints(box, {}, shapes).clip(flat))
        return function(x)[0]

    begin, advance = stage_rule(method if rate is None else optax.sgd(rate), value, loss.x)
    return name, {"begin": begin, "advance": advance}
