"""Run the loop: whole under a trace, and otherwise in slices that let Ctrl-C and a bar in."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgd.boosting import rounds
from jaxgd.boosting.rounds import Log, Problem, Start, State
from jaxgd.runtime import cache, devices
from jaxgd.runtime.looping import batchable, without_derivatives
from jaxgd.runtime.progress import Bar
from jaxgd.runtime.slices import run_in_slices

# Each device has the scores of its own rows, and a learner's memory of them.
_STATE: Any = State(*[devices.SAME] * len(State._fields))  # type: ignore[arg-type]
_STATE = _STATE._replace(scores=devices.along(1), memory=devices.along(0))


def at_once(problem: Problem, start: Start, count: int, bar: Bar | None) -> tuple[State, Log]:
    inputs = dataclasses.replace(problem, room=count + 1), start
    state, log = without_derivatives(batchable(_whole, _whole), "boosting.fit")(inputs)
    if bar:
        loss = jnp.nanmin(log.losses[:, 0])
        bar.report_from_device(state.watch.round - 1, problem.schedule.last, loss, jnp.bool(False))
    return state, log


def in_slices(problem: Problem, start: Start, bar: Bar | None) -> tuple[State, Log]:
    begin, advance = (cache.jitted(f, problem) for f in (_begin, _advance))
    begin.compile_beside(advance, (problem, start), np.int32(0))
    (state,), logs = begin.run((problem, start)), []

    def run(count: np.int32) -> bool:
        nonlocal state
        before = int(state.watch.round)
        state, log = advance.run((problem, start), state, count)
        done, is_running = int(state.watch.round), bool(state.watch.is_running)
        logs.append(jax.tree.map(lambda part: np.asarray(part)[: done - before].copy(), log))
        if bar:
            loss = logs[-1].losses[-1, 0]
            bar.report(done - (not is_running), problem.schedule.last, loss, is_running)
        return is_running

    try:
        run_in_slices(run, most=problem.room)
    finally:
        if bar:
            bar.close()
    return state, jax.tree.map(lambda *parts: np.concatenate(parts), *logs)


def _whole(inputs: tuple[Problem, Start]) -> tuple[State, Log]:
    return cache.call(_advance, inputs, *cache.call(_begin, inputs), inputs[0].room)


@functools.partial(devices.on_each, outputs=(_STATE,))
def _begin(inputs: tuple[Problem, Start]) -> tuple[State]:
    return (rounds.begin(*inputs),)


@functools.partial(devices.on_each, outputs=(_STATE, devices.SAME))
def _advance(inputs: tuple[Problem, Start], state: State, count: Any) -> tuple[State, Log]:
    return rounds.advance(inputs[0], state, count)
