"""The loop and its review, compiled for one structure of problem, and run on rows in arrays."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jaxgd.descent import history
from jaxgd.descent.layout import Layout
from jaxgd.descent.result import History, Result
from jaxgd.descent.stochastic import loop, review
from jaxgd.descent.stochastic.loop import TRAINING, Plan
from jaxgd.descent.stochastic.passes import Batches, Job, Rows
from jaxgd.descent.stochastic.review import REVIEW
from jaxgd.descent.stochastic.step import Operands, Step
from jaxgd.runtime import cache, meshes, one_kernel, survey
from jaxgd.runtime.looping import batchable, without_derivatives
from jaxgd.runtime.progress import Bar
from jaxgd.runtime.slices import run_in_slices


class Structure(NamedTuple):
    """All that the compiled code depends on, beside shapes. It is the cache's key."""

    steps: tuple[Step, ...]  # for the usual batch, and for a ragged one
    sizes: tuple[int, ...]
    shuffle: bool
    history_rows: int


class Inputs(NamedTuple):
    x0: list[Array]
    earlier: loop.State | None
    plan: Plan
    operands: tuple[Operands, ...]
    data: list[Array]


def solver_for(structure: Structure, mesh: Any) -> "Solver":
    programs = [part for step in structure.steps for part in step.programs]
    with meshes.on_twin(mesh):
        return cache.compiled(Solver, structure, programs)


class Solver:
    """Its results hold lists of leaves in place of x, jac and aux, and always hold the state."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        step = structure.steps[0]
        self.x, self.layout = list(step.init.input_types), step.objective.layout
        # Each is traced once, however many loops call it.
        self.functions = {
            TRAINING: [jax.jit(step.take) for step in structure.steps],
            REVIEW: [jax.jit(step.evaluate) for step in structure.steps],
        }
        operands = Operands(*(list(p.operand_types) for p in step.programs))
        batch = list(step.objective.program.input_types[len(self.x) :])
        optimizer = list(step.update.input_types[2 * len(self.x) + 1 : -len(batch)])
        types = meshes.to_twin((operands, self.x, optimizer, batch))
        jaxpr = jax.make_jaxpr(self.functions[TRAINING][0])(*types)
        self.work, self.is_small = survey.work(jaxpr), one_kernel.fits(jaxpr)
        self.joins_lanes = survey.names_an_axis(jaxpr)

        self.fresh, self.read_history = jax.jit(self._fresh), jax.jit(self._read_history)
        self.start_review = jax.jit(lambda run: self.layout.hold(review.start(run, step.aux)))
        self.slice = {job: jax.jit(functools.partial(self._slice, job)) for job in self.functions}
        self.take = {job: jax.jit(functools.partial(self._take, job)) for job in self.functions}
        self.close = {job: jax.jit(functools.partial(_close, job)) for job in self.functions}
        self.run_traced = jax.jit(self._run_traced, static_argnums=1)

    def start(self, inputs: Inputs) -> loop.State:
        state = self.fresh(inputs.x0, inputs.operands[0].init, inputs.plan)
        if inputs.earlier is None:
            return state
        if _types(inputs.earlier.walk[:2]) != _types(state.walk[:2]):
            raise ValueError(
                "The earlier run's state does not fit this call. Resume with the same kind of "
                "optimizer and the same precision, or pass result.x to start afresh."
            )
        return loop.resume(inputs.earlier, state)

    def finish(self, state: loop.State, verdict: review.State) -> Result:
        x, at_x = verdict.walk.x, verdict.walk.at_x
        return Result(
            x=x,
            fun=at_x.mean,
            jac=at_x.extras[-len(x) :],
            nit=state.walk.nit,
            nfev=verdict.nfev,
            status=verdict.status,
            success=verdict.success,
            aux=at_x.extras[: -len(x)],
            history=state.history and self.read_history(state),
            state=loop.keep(state),
        )

    def run_directly(self, inputs: Inputs, progress: bool, mesh: Any) -> Result:
        def run(job: Job, state: Any, report: Callable[..., None] | None) -> Any:
            leg = np.int32(0)

            def advance(legs: np.int32) -> bool:
                nonlocal state, leg
                state, leg, running = self.slice[job](
                    inputs.operands, inputs.data, state, leg, legs
                )
                if report:
                    report(state, running)
                return bool(running)

            run_in_slices(advance, mesh=mesh)
            return state

        inputs = inputs._replace(x0=meshes.shared(inputs.x0, mesh))  # so the state begins there
        state, bar = self.start(inputs), Bar()
        try:
            state = run(TRAINING, state, self._reporter(bar.report, inputs, state, progress))
        finally:
            bar.close()
        return self.finish(state, run(REVIEW, self.start_review(state), None))

    def _run_traced(self, inputs: Inputs, progress: bool) -> Result:
        def solve(as_kernel: bool, inputs: Inputs) -> Result:
            def run(job: Job, state: Any, report: Callable[..., None] | None) -> Any:
                rows = self._rows(job, inputs.operands, inputs.data, state, as_kernel)

                def one_pass(state: Any) -> Any:
                    state = rows.one_pass(job, state)
                    if report:
                        report(state, job.is_running(state))
                    return state

                return lax.while_loop(job.is_running, one_pass, state)

            state = self.start(inputs)
            report = self._reporter(Bar().report_from_device, inputs, state, progress)
            state = run(TRAINING, state, report)
            return self.finish(state, run(REVIEW, self.start_review(state), None))

        run: Callable[[Inputs], Result]
        run = plain = jax.jit(functools.partial(solve, False))
        if not (progress or self.joins_lanes):
            run = batchable(functools.partial(solve, True) if self.is_small else plain, plain)
        return without_derivatives(run, "jaxgd.minimize_stochastic")(inputs)

    def _fresh(self, x0: list[Array], operands: list[Array], plan: Plan) -> loop.State:
        x0 = [leaf.astype(self.x[0].dtype) for leaf in x0]
        optimizer = self.structure.steps[0].init.block(operands, x0)
        # A weak type would not survive a step, and the loop would be compiled again.
        optimizer = [jnp.asarray(leaf, leaf.dtype) for leaf in optimizer]
        state = loop.start(x0, optimizer, plan, self.structure.history_rows)
        return self.layout.hold(state)

    def _rows(self, job: Job, operands: Any, data: Any, state: Any, as_kernel: bool) -> Rows:
        steps = zip(self.structure.sizes, map(Partial, self.functions[job], operands), strict=True)
        seed = state.seed if job is TRAINING and self.structure.shuffle else None
        return Rows(data, dict(steps), self.work, as_kernel, seed)

    def _slice(self, job: Job, operands: Any, data: Any, state: Any, leg: Any, legs: Any) -> Any:
        rows = self._rows(job, operands, data, state, self.is_small)
        state, leg = rows.advance(job, state, leg, legs)
        return self.layout.hold(state), leg, job.is_running(state)

    def _take(self, job: Job, operands: Operands, walk: Any, batch: list[Array]) -> Any:
        """One batch of a stream."""
        batches = Batches(jnp.zeros(1), lambda _: batch, len(batch[0]))
        walk = job.take(Partial(self.functions[job][0], operands), walk, batches)
        return walk, job.is_sound(walk)

    def _reporter(self, report: Any, inputs: Inputs, first: loop.State, wanted: bool) -> Any:
        def send(state: loop.State, running: Array) -> None:
            total = first.epochs * -(-len(inputs.data[0]) // self.structure.sizes[0])
            report(state.walk.nit - first.walk.nit, total, loop.latest_loss(state), running)

        return send if wanted else None

    def _read_history(self, state: loop.State) -> History | None:
        def as_epochs(rows: Any) -> Any:
            first = state.walk.epoch - state.done + 1
            return None if rows is None else jnp.where(rows < 0, rows, rows + first)

        if state.history is None:
            return None
        shapes, rows = tuple(leaf.shape for leaf in self.x), self.structure.history_rows
        sign = jnp.ones((), self.x[0].dtype)
        course = history.read(state.history, state.done - 1, Layout(shapes), sign, rows)
        return course._replace(step=as_epochs(course.step), x_step=as_epochs(course.x_step))


def _close(job: Job, state: Any) -> tuple[Any, Array]:
    state = job.close(state)
    return state, job.is_running(state)


def _types(tree: Any) -> list[tuple[Any, Any]]:
    return [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(tree)]
