"""The loop, compiled for one structure of problem, and run directly or under a trace."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent import history, loop
from jaxgd.descent.method import Method
from jaxgd.descent.methods.bfgs import BFGS
from jaxgd.descent.methods.lbfgs import LBFGS, memory_for
from jaxgd.descent.methods.line_search import LineSearch
from jaxgd.descent.methods.steepest import Steepest
from jaxgd.descent.methods.update_rule import UpdateRule
from jaxgd.descent.objective import Objective
from jaxgd.descent.result import History, Result, Status
from jaxgd.descent.stopping import Limits
from jaxgd.descent.vectors import flatten, unflatten
from jaxgd.runtime import compiler, one_kernel, survey
from jaxgd.runtime.looping import batchable
from jaxgd.runtime.program import Program
from jaxgd.runtime.progress import Bar
from jaxgd.runtime.slices import run_in_slices

# Dense BFGS has the cheaper step, and L-BFGS the fewer steps once the loss is what costs.
_DENSE_SIZE, _DENSE_WORK = 20, 5000
_WORK_PER_REPORT = 10**8
_LEAST_WORK = 10**4  # what a step costs however small the problem
_PASSES_OVER_X = 50  # roughly, by the loop itself in one step


class Structure(NamedTuple):
    """All that the compiled code depends on. It holds no data, and is the cache's key."""

    objective: Objective
    method: str
    rule: tuple[Program, ...]  # empty for a line search
    history_rows: int


class Inputs(NamedTuple):
    x0: list[Array]
    objective: list[Array]  # the operands of the programs
    rule: tuple[list[Array], ...]
    limits: Limits
    sign: Any  # -1 when maximising


class Solver:
    """Its results hold lists of leaves in place of x, jac and aux."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        objective = structure.objective
        self.size = sum(map(math.prod, objective.shapes))
        self.evaluate = jax.jit(objective.evaluate)
        x = jax.ShapeDtypeStruct((self.size,), objective.dtype)
        evaluation = self.evaluate.trace(list(objective.program.operand_types), x)
        jaxprs = [evaluation.jaxpr, *(program.jaxpr() for program in structure.rule[1:])]
        self.aux = evaluation.out_info.aux
        self.loss_work = sum(map(survey.work, jaxprs))
        self.work = self.loss_work + _PASSES_OVER_X * self.size
        self.joins_lanes = any(map(survey.names_an_axis, jaxprs))
        self.is_small = self.size < one_kernel.LIBRARY_SIZE and all(map(one_kernel.fits, jaxprs))

        options = compiler.quick_options(jaxprs, self.work)
        self.start = jax.jit(self._whole(self._start), compiler_options=options)
        self.slice = jax.jit(self._whole(self._slice), donate_argnums=1, compiler_options=options)
        self.read_history = jax.jit(self._read_history)
        self.run_traced = jax.jit(self._run_traced, static_argnums=1)

    def run_directly(self, inputs: Inputs, progress: bool) -> Result:
        state, bar = self.start(inputs), Bar()
        result: Any = None

        def advance(passes: np.int32) -> bool:
            nonlocal state, result
            state, result, running = self.slice(inputs, state, passes)
            if progress:
                bar.report(result.nit, inputs.limits.maxiter, result.fun, running)
            return bool(running)

        try:
            run_in_slices(advance)
        finally:
            bar.close()
        if state.history is None:
            return result
        return result._replace(history=history.trim(self.read_history(inputs, state)))

    def _run_traced(self, inputs: Inputs, progress: bool) -> Result:
        def solve(advance: Callable[..., loop.State], inputs: Inputs) -> Result:
            state = advance(inputs, self._start(inputs), None)
            return self._finish(inputs, state)._replace(history=self._read_history(inputs, state))

        run: Callable[[Inputs], Result]
        if progress:
            run = functools.partial(solve, self._advance_with_bar)
        else:
            plain = jax.jit(functools.partial(solve, self._advance))
            run = plain if self.joins_lanes else batchable(self._whole(plain), plain)
        guarded = jax.custom_jvp(run)
        guarded.defjvp(_refuse_derivatives)
        return guarded(inputs)

    def _descent(self, inputs: Inputs) -> loop.Descent:
        objective, name, rule, _ = self.structure
        method: Method
        if rule:
            method = UpdateRule(rule, inputs.rule, objective.shapes)
        elif name == "lbfgs" and self.size <= _DENSE_SIZE and self.loss_work <= _DENSE_WORK:
            method = LineSearch(BFGS(), objective.eps)
        elif name == "lbfgs":
            method = LineSearch(LBFGS(memory_for(self.size, self.loss_work)), objective.eps)
        else:
            method = LineSearch(Steepest(), objective.eps)
        evaluate = functools.partial(self.evaluate, inputs.objective)
        return loop.Descent(evaluate, method, inputs.limits, objective.eps, self.work)

    def _start(self, inputs: Inputs) -> loop.State:
        x0 = flatten([leaf.astype(self.structure.objective.dtype) for leaf in inputs.x0])
        aux = [jnp.zeros(leaf.shape, leaf.dtype) for leaf in self.aux]
        return self._descent(inputs).start(x0, aux, self.structure.history_rows)

    def _advance(self, inputs: Inputs, state: loop.State, passes: Any) -> loop.State:
        return self._descent(inputs).advance(state, passes)

    def _whole(self, fun: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(one_kernel.call, fun) if self.is_small else fun

    def _advance_with_bar(self, inputs: Inputs, state: loop.State, _: Array) -> loop.State:
        bar, passes = Bar(), np.int32(max(_WORK_PER_REPORT // (self.work + _LEAST_WORK), 1))

        def report(state: loop.State) -> loop.State:
            state = self._advance(inputs, state, passes)
            fun = inputs.sign * state.point.fun
            bar.report_from_device(state.nit, inputs.limits.maxiter, fun, loop.is_running(state))
            return state

        return lax.while_loop(loop.is_running, report, state)

    def _slice(self, inputs: Inputs, state: loop.State, passes: Array) -> tuple[Any, ...]:
        state = self._advance(inputs, state, passes)
        return state, self._finish(inputs, state), loop.is_running(state)

    def _finish(self, inputs: Inputs, state: loop.State) -> Result:
        """The result but for its history, which would cost too much after every slice."""
        point, sign, shapes = state.point, inputs.sign, self.structure.objective.shapes
        return Result(
            x=unflatten(point.x, shapes),
            fun=sign * point.fun,
            jac=unflatten(sign * point.jac, shapes),
            nit=state.nit,
            nfev=state.nfev,
            status=state.status,
            success=state.status <= int(Status.PRECISION_LIMIT),
            aux=point.aux,
            history=None,
        )

    def _read_history(self, inputs: Inputs, state: loop.State) -> History | None:
        shapes, rows = self.structure.objective.shapes, self.structure.history_rows
        return state.history and history.read(state.history, state.nit, shapes, inputs.sign, rows)


def _refuse_derivatives(*_: Any) -> Any:
    # Forward mode would differentiate the steps taken, and give a plausible wrong answer.
    raise NotImplementedError(
        "The result of jaxgd.minimize cannot be differentiated. To treat it as a constant, apply "
        "jax.lax.stop_gradient to what the call depends on, before the call."
    )
