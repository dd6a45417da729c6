"""The loop, compiled for one structure of problem, and run directly or under a trace."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent import assembly, covariance, history, loop, resuming, triangular
from jaxgd.descent.bounds import Box
from jaxgd.descent.objective import Objective
from jaxgd.descent.residuals import Jacobian
from jaxgd.descent.result import Result, Status
from jaxgd.descent.stopping import Limits
from jaxgd.runtime import meshes, one_kernel, survey
from jaxgd.runtime.looping import batchable, in_batches
from jaxgd.runtime.program import Program
from jaxgd.runtime.progress import Bar
from jaxgd.runtime.slices import run_in_slices

_WORK_PER_REPORT = 10**8
_LEAST_WORK = 10**4  # what a step costs however small the problem
_PASSES_OVER_X = 50  # roughly, by the loop itself in one step
_WORK_OF_A_CALLBACK = 10**9  # unknown, so never spent on a spare step
_NUMBERS_PER_BATCH = 2**28
# For these methods, the most parameters whose algebra one kernel can take.
_ONE_KERNEL_SIZE = {"marquardt": triangular.MOST_BY_LOOP, "pattern": 60, "newton": 60}


class Structure(NamedTuple):
    """All that the compiled code depends on. It holds no data, and is the cache's key."""

    objective: Objective
    method: str
    parts: tuple[tuple[str, Program], ...]  # as in `assembly.Parts`
    history_rows: int
    keeps_state: bool


class Inputs(NamedTuple):
    x0: list[Array]
    objective: list[Array]  # the operands of the programs
    parts: dict[str, list[Array]]
    box: Box | None
    limits: Limits
    sign: Any  # -1 when maximising
    saved: resuming.Saved | None


class Solver:
    """Its results hold lists of leaves in place of x, jac and aux."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        objective = structure.objective
        self.evaluate = jax.jit(objective.evaluate)
        x = jax.ShapeDtypeStruct((objective.size,), objective.dtype)
        evaluation = self.evaluate.trace(meshes.to_twin(list(objective.program.operand_types)), x)
        in_a_step = (program.jaxpr() for name, program in structure.parts if name != "begin")
        jaxprs = [evaluation.jaxpr, *in_a_step]
        self.loss_work = sum(map(survey.work, jaxprs))
        self.work = self.loss_work + _PASSES_OVER_X * objective.size
        self.calls_the_host = any(map(survey.calls_the_host, jaxprs))
        self.work += _WORK_OF_A_CALLBACK * self.calls_the_host
        self.joins_lanes = any(map(survey.names_an_axis, jaxprs))
        largest = _ONE_KERNEL_SIZE.get(structure.method, one_kernel.LIBRARY_SIZE - 1)
        self.is_small = objective.size <= largest and all(map(one_kernel.fits, jaxprs))

        self.start = jax.jit(self._whole(self._start_slices))
        self.slice = jax.jit(self._whole(self._slice), donate_argnums=1)
        self.extras = jax.jit(self._extras)
        self.run_traced = jax.jit(self._run_traced, static_argnums=1)
        self.run_many = jax.jit(self._run_many, static_argnums=(1, 2))

    def run_directly(self, inputs: Inputs, progress: bool, mesh: Any) -> Result:
        inputs = inputs._replace(x0=meshes.shared(inputs.x0, mesh))  # so the state begins there
        state, bar = self.start(inputs), Bar()
        result: Any = None

        def advance(passes: np.int32) -> bool:
            nonlocal state, result
            state, result, running = self.slice(inputs, state, passes)
            if progress:
                bar.report(result.nit, _limits(inputs).maxiter, result.fun, running)
            return bool(running)

        try:
            run_in_slices(advance, mesh=mesh)
        finally:
            bar.close()
        if state.history or state.point.factor is not None:
            result = result._replace(**self.extras(inputs, state.point, state.history, result))
        if state.history:
            result = result._replace(history=history.trim(result.history))
        return result._replace(state=self._save(inputs, state))

    def _run_traced(self, inputs: Inputs, progress: bool) -> Result:
        def descend(advance: Callable[..., loop.State], inputs: Inputs) -> tuple[Any, ...]:
            state = advance(inputs, self._start(inputs), None)
            result = self._finish(inputs, state)._replace(state=self._save(inputs, state))
            point = state.point if state.point.factor is not None else None
            return point, state.history, result

        run: Callable[[Inputs], Any]
        if progress:
            run = functools.partial(descend, self._advance_with_bar)
        else:
            plain = jax.jit(functools.partial(descend, self._advance))
            in_lockstep = None if self.calls_the_host else plain
            # On a mesh, lanes may lie on different devices, and must not be taken in turn.
            is_joint = self.joins_lanes or (meshes.is_automatic() and in_lockstep)
            run = plain if is_joint else batchable(self._whole(plain), in_lockstep)
        point, recording, result = run(inputs)
        return result._replace(**self._extras(inputs, point, recording, result))

    def _run_many(self, inputs: Inputs, mesh: Any, names: tuple[str, ...]) -> Result:
        """A run from each start along the leading axis of `x0`, dealt out along these axes."""
        rest = inputs._replace(x0=[])
        return meshes.dealt_out(self._run_own, inputs.x0, rest, mesh, names)

    def _run_own(self, starts: list[Array], inputs: Inputs) -> Result:
        def run(x0: list[Array]) -> Result:
            return self.run_traced(inputs._replace(x0=x0), False)

        state = jax.eval_shape(self._start, inputs._replace(x0=[leaf[0] for leaf in starts]))
        numbers = self.loss_work + sum(leaf.size for leaf in jax.tree.leaves(state))
        return in_batches(run, starts, max(_NUMBERS_PER_BATCH // numbers, 1))

    def _descent(self, inputs: Inputs) -> loop.Descent:
        objective, name, programs, *_ = self.structure
        parts = {key: part.given(inputs.parts[key]) for key, part in programs}
        allowed, limits = assembly.constraints(inputs.box, parts, objective.layout), _limits(inputs)
        method = assembly.method(name, objective, self.loss_work, parts, allowed, limits.tol)
        evaluate = functools.partial(self.evaluate, inputs.objective)
        return loop.Descent(evaluate, method, allowed, limits, objective.eps, self.work)

    def _start(self, inputs: Inputs) -> loop.State:
        objective = self.structure.objective
        x0 = objective.layout.flatten([leaf.astype(objective.dtype) for leaf in inputs.x0])
        descent = self._descent(inputs)
        state = descent.start(x0, self.structure.history_rows)
        if inputs.saved:
            state = resuming.resume(descent, x0, inputs.box, state, inputs.saved)
        return objective.layout.hold(state)

    def _start_slices(self, inputs: Inputs) -> loop.State:
        state = self._start(inputs)
        if inputs.saved or not (
            meshes.is_automatic() and any(leaf.ndim for leaf in state.point.aux)
        ):
            return state
        # A blank aux would not be sharded as later ones are, and the loop would compile twice.
        aux = self.evaluate(inputs.objective, state.next_x).aux
        return state._replace(point=state.point._replace(aux=aux))

    def _advance(self, inputs: Inputs, state: loop.State, passes: Any) -> loop.State:
        return self.structure.objective.layout.hold(self._descent(inputs).advance(state, passes))

    def _whole(self, fun: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(one_kernel.call, fun) if self.is_small else fun

    def _advance_with_bar(self, inputs: Inputs, state: loop.State, _: Array) -> loop.State:
        bar, passes = Bar(), np.int32(max(_WORK_PER_REPORT // (self.work + _LEAST_WORK), 1))

        def report(state: loop.State) -> loop.State:
            state = self._advance(inputs, state, passes)
            fun = inputs.sign * state.point.fun
            bar.report_from_device(state.nit, _limits(inputs).maxiter, fun, loop.is_running(state))
            return state

        return lax.while_loop(loop.is_running, report, state)

    def _slice(self, inputs: Inputs, state: loop.State, passes: Array) -> tuple[Any, ...]:
        state = self._advance(inputs, state, passes)
        return state, self._finish(inputs, state), loop.is_running(state)

    def _finish(self, inputs: Inputs, state: loop.State) -> Result:
        """The result, but for what would cost too much after every slice."""
        point, sign, layout = state.point, inputs.sign, self.structure.objective.layout
        has_gradient = self.structure.method != "pattern"
        return Result(
            x=layout.unflatten(point.x),
            fun=sign * point.fun,
            jac=layout.unflatten(sign * point.gradient) if has_gradient else None,
            nit=state.nit,
            nfev=state.nfev,
            status=state.status,
            success=state.status <= int(Status.PRECISION_LIMIT),
            aux=point.aux,
            history=None,
        )

    def _extras(self, inputs: Inputs, point: Any, recording: Any, result: Result) -> dict[str, Any]:
        objective, extras = self.structure.objective, dict[str, Any]()
        if recording:
            rows = self.structure.history_rows
            read = history.read(recording, result.nit, objective.layout, inputs.sign, rows)
            has_gradient = result.jac is not None
            extras["history"] = read if has_gradient else read._replace(grad_norm=read.fun * np.nan)
        if isinstance(objective.derivatives, Jacobian):
            allowed = assembly.constraints(inputs.box, {}, objective.layout)
            if (loss := objective.derivatives.loss) != "linear":
                plain = objective._replace(derivatives=Jacobian("linear"))
                point = point._replace(factor=plain.evaluate(inputs.objective, point.x).factor)
            matrix = covariance.estimate(point, allowed, loss)
            matrix = extras["covariance"] = jnp.where(result.success, matrix, np.nan)
            extras["stderr"] = objective.layout.unflatten(jnp.sqrt(jnp.diag(matrix)))
        return extras

    def _save(self, inputs: Inputs, state: loop.State) -> resuming.Saved | None:
        if not self.structure.keeps_state:
            return None
        return resuming.Saved(state._replace(history=None), _limits(inputs), inputs.box)


def _limits(inputs: Inputs) -> Limits:
    """A resumed run counts on from its earlier steps, and `maxiter` is for this call alone."""
    if inputs.saved is None:
        return inputs.limits
    return inputs.limits._replace(maxiter=inputs.saved.state.nit + inputs.limits.maxiter)
