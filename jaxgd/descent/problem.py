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
from jaxgd.descent.layout import Layout
from jaxgd.descent.methods import pattern
from jaxgd.descent.methods.newton import stage_hessian
from jaxgd.descent.methods.proximal import trace_schedule
from jaxgd.descent.methods.update_rule import stage_rule
from jaxgd.descent.objective import Derivatives, Loss, NoDerivatives, stage_loss
from jaxgd.descent.placement import placed
from jaxgd.descent.result import Result
from jaxgd.descent.solver import Inputs, Solver, Structure
from jaxgd.runtime import cache, manual, meshes, survey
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

        def stage_all() -> Any:
            self.loss = stage_loss(function, leaves, self.tree, derivatives)
            if manual.varying(value := self.loss.written.out_avals[0]):
                return value
            self._stage_options(function, options, sign, leaves, saved)
            return self.inputs._replace(objective=[], saved=None)

        self.apart = manual.settle(stage_all, leaves)
        if derivatives != NoDerivatives():
            _check_sums(self.loss.written, self.apart)
        objective, limits = self.loss.objective, self.inputs.limits
        self.is_traced, self.mesh = is_tracing(self.inputs), meshes.find(self.inputs)
        programs = {key: part.program for key, part in self.parts.items()}
        rows = rows_for(limits.maxiter, exact=self.is_traced or batched) if options.history else 0
        keeps_state = bool(options.keep_state) or saved is not None
        structure = Structure(objective, self.name, tuple(programs.items()), rows, keeps_state)
        with meshes.on_twin(self.mesh):
            self.solver = cache.compiled(Solver, structure, [objective.program, *programs.values()])

    def _stage_options(
        self, function: Any, options: Options, sign: int, x0: list[Any], saved: Any
    ) -> None:
        loss, objective = self.loss, self.loss.objective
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
        self.name, self.parts = _stage_method(options, function, loss, box, self.written)

        operands = {key: part.operands for key, part in self.parts.items()}
        signed = np.array(sign, objective.dtype)
        self.inputs = Inputs(x0, loss.staged.operands, operands, box, limits, signed, saved)

    def enter[Output](self, run: Callable[[Inputs], Output], inputs: Inputs) -> Output:
        """`run(inputs)`, in the types that the loop takes. `present` undoes that."""
        own = manual.unmarked(inputs._replace(objective=[], parts={}), self.apart)
        inputs = own._replace(objective=inputs.objective, parts=inputs.parts)
        return meshes.call(self.mesh, run, inputs)

    def solve(self, progress: bool) -> Result:
        def run(inputs: Inputs) -> Result:
            if self.is_traced:
                result = self.solver.run_traced(held_still(inputs), bool(progress))
                return self.differentiable(inputs, result)
            result = self.solver.run_directly(inputs, bool(progress), self.mesh)
            jax.block_until_ready(result.stderr)  # it may call back, and callbacks end with this
            return result

        return self.present(self.enter(run, self.inputs))

    def differentiable(self, inputs: Inputs, result: Result) -> Result:
        """The solver's `result`, with the derivatives that the conditions of optimality imply."""
        others = [leaf for leaf in jax.tree.leaves(inputs) if is_traced(leaf)]
        settings = self.loss.objective.layout, inputs.box, inputs.sign, inputs.limits
        return implicit.attach(result, self.written, *settings, others)

    def present(self, result: Result, *runs: Any) -> Result:
        """The solver's `result`, with the user's trees in place of lists of leaves."""
        result = manual.marked(result, self.apart)
        result = placed(result, self.mesh, self.inputs.x0, self.loss.written.out_avals[1:], *runs)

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


def _check_sums(loss: Any, apart: manual.Axes) -> None:
    """Within `shard_map`, devices that sum a loss and yet step differently would wait for ever."""
    if not (axes := set(jax.sharding.get_abstract_mesh().manual_axes)):
        return
    if survey.sums_across(loss, checked=False) & axes:
        raise ValueError(
            "The loss sums across devices in a shard_map with check_vma=False, where JAX gives "
            "each device another gradient. Leave check_vma on."
        )
    if survey.sums_across(loss, checked=True) & apart:
        raise ValueError(
            "The loss sums across devices, but x0, the options or the loss itself differ among "
            "them. To shard the parameters, pass a sharded x0 outside shard_map."
        )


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
        return method, {"hessian": stage_hessian(loss.written)}
    if isinstance(method, str) and rate is None:
        return method, {}

    name = "rule"

    def value(x: Any) -> Array:
        nonlocal name
        name = "searching rule"
        if box:
            (flat, unravel), plain = ravel_pytree(x), Layout(loss.objective.layout.shapes)
            x = unravel(assembly.constraints(meshes.untyped(box), {}, plain).clip(flat))
        return function(x)[0]

    with meshes.on(meshes.find(loss.written.in_avals, loss.staged.operands)):
        begin, advance = stage_rule(method if rate is None else optax.sgd(rate), value, loss.x)
    return name, {"begin": begin, "advance": advance}
