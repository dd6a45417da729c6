"""The loop and its review, fed from an iterable of batches.

JAX returns from a step before the device has done it. So the next batch is read and sent while
that step runs, with no thread. The host then waits, which keeps it from running far ahead.
"""

import copy
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

import jax
import numpy as np

from jaxgd.descent.result import Result
from jaxgd.descent.stochastic import intake, loop
from jaxgd.descent.stochastic.intake import Table
from jaxgd.descent.stochastic.loop import TRAINING, Plan
from jaxgd.descent.stochastic.passes import Job
from jaxgd.descent.stochastic.review import REVIEW
from jaxgd.descent.stochastic.solver import Inputs, Solver, Structure, solver_for
from jaxgd.descent.stochastic.step import Operands, Stager
from jaxgd.runtime import meshes
from jaxgd.runtime.progress import Bar
from jaxgd.runtime.staging import is_tracing

_SAMPLE = 256  # the last rows, kept to review a run whose data cannot be read again
_ONE_SHOT = (
    "data can be read only once, as a generator can, which is not enough for several epochs. Pass "
    "a list, or an object whose __iter__ starts afresh."
)


class Stream:
    def __init__(
        self, data: Iterable[Any], batch_size: int | None, stager: Stager, history_rows: int
    ) -> None:
        self.data, self.batch_size = data, batch_size
        self.stager, self.history_rows = stager, history_rows
        self.solvers: dict[Any, tuple[Solver, Operands]] = {}
        self.recent: deque[Table] = deque()
        self.recent_rows = 0
        # A loader written in Python may be its own iterator, and yet rewind in __iter__.
        rewinds = hasattr(type(data).__iter__, "__code__") if isinstance(data, Iterator) else True
        self.is_one_shot = not rewinds

    def run(self, earlier: loop.State | None, plan: Plan, progress: bool) -> Result:
        _refuse_tracers(self.stager.x0, earlier, plan)
        if self.is_one_shot and plan.epochs > 1:
            raise ValueError(_ONE_SHOT)
        first, batches = _peek(self._read())
        if first is None:
            raise ValueError("data is empty: it yields no batch. A generator can be read once.")
        solver, operands = self._solver(first)
        del first
        state = self._call(solver.start, Inputs(self.stager.x0, earlier, plan, (operands,), []))

        bar, began = Bar() if progress else None, int(state.walk.nit)
        total = (
            int(plan.epochs) * len(self.data) if progress and isinstance(self.data, Sized) else 0
        )
        running, epochs = plan.epochs > 0 and not state.failed, 0
        try:
            while running:
                if epochs and (batches := _peek(self._read())[1]) is None:
                    raise ValueError(_ONE_SHOT)
                for walk in self._walk(TRAINING, state.walk, batches):
                    if bar and walk.tally.batches:
                        bar.report(int(walk.nit) - began, total, walk.tally.mean, True)
                state, running = self._call(solver.close[TRAINING], state._replace(walk=walk))
                epochs += 1
        finally:
            if bar:
                bar.close()

        verdict, running = self._call(solver.start_review, state), True
        while running:
            batches = None if self.is_one_shot else _peek(self._read())[1]
            verdict = verdict._replace(sampled=np.bool_(batches is None))
            (walk,) = deque(self._walk(REVIEW, verdict.walk, batches or self.recent), maxlen=1)
            verdict, running = self._call(solver.close[REVIEW], verdict._replace(walk=walk))
        return self._call(solver.finish, state, verdict)

    def _call(self, fun: Callable[..., Any], *inputs: Any) -> Any:
        """The user's loader runs between these calls, and must see the user's own mesh."""
        return meshes.call(self.stager.mesh, fun, *inputs)

    def _walk(self, job: Job, walk: Any, batches: Any) -> Iterator[Any]:
        """The walk before each batch and after the last; each once the next step is under way."""
        was_sound = True
        for batch in batches:
            solver, operands = self._solver(batch)
            before = walk
            walk, is_sound = self._call(solver.take[job], operands, walk, batch.arrays)
            if not was_sound:  # this waits for the step before
                break
            was_sound = is_sound
            yield before
        yield walk

    def _read(self) -> Iterator[Table]:
        for number, given in enumerate(self.data):
            batch = intake.table(jax.tree.map(_copied, given), f"batch {number}")
            if self.batch_size is not None and batch.rows > self.batch_size:
                raise ValueError(
                    f"batch {number} has {batch.rows} rows, but batch_size is {self.batch_size}. "
                    "An iterable's batches are taken as they come, so leave batch_size out."
                )
            self.recent.append(batch)
            self.recent_rows += batch.rows
            while self.recent_rows - self.recent[0].rows >= _SAMPLE:
                self.recent_rows -= self.recent.popleft().rows
            yield batch

    def _solver(self, batch: Table) -> tuple[Solver, Operands]:
        kind = batch.structure, tuple((array.shape, array.dtype) for array in batch.arrays)
        if kind not in self.solvers:
            step, operands = self.stager(batch, batch.rows)
            _refuse_tracers(operands, batch.arrays)
            structure = Structure((step,), (batch.rows,), False, self.history_rows)
            self.solvers[kind] = solver_for(structure, self.stager.mesh), operands
        return self.solvers[kind]


def _peek(batches: Iterator[Table]) -> tuple[Table | None, Iterator[Table] | None]:
    """The first batch and all of them, or None twice."""
    first = next(batches, None)
    return first, first and itertools.chain([first], batches)


def _copied(leaf: Any) -> Any:
    # A loader may refill its buffer at once, while JAX still reads from it.
    is_buffer = hasattr(leaf, "__array__") and not isinstance(leaf, jax.Array)
    return copy.deepcopy(leaf) if is_buffer else leaf


def _refuse_tracers(*trees: Any) -> None:
    if is_tracing(trees):
        raise TypeError(
            "An iterable of batches is read by Python as the run goes, so it cannot be used under "
            "jit, vmap or grad. Call minimize_stochastic directly, or pass the data as arrays."
        )
