"""Compiled passes over rows that are held in arrays.

A pass is cut into legs: scans of a fixed length, in which a GPU never waits for the host. Between
two legs a run can pause. What the legs leave over, and the ragged last batch, end the pass.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax

from jaxgd.descent.stochastic.shuffle import shuffled
from jaxgd.runtime import meshes, one_kernel
from jaxgd.runtime.looping import CHEAP_STEP

_SHORTEST_LEG, _LONGEST_LEG = 8, 1024  # batches; a costly one is a leg by itself
_WORK_PER_LEG = 10**8  # as `survey.work` counts it
_BLOCK = 2**18  # numbers fetched ahead; they should stay in a CPU's cache


class Batches(NamedTuple):
    """Some batches of one size. A batch is a pytree of arrays."""

    tickets: Any  # arrays of shape (count, ...)
    fetch: Callable[[Any], Any]  # a ticket -> its batch
    size: int
    as_kernel: bool = False

    def scan(self, body: Callable[..., Any], shared: Any, carry: Any) -> tuple[Any, Any]:
        """`lax.scan` of `body(shared, carry, batch)`, which must close over no array."""
        if not self.as_kernel:
            return lax.scan(lambda c, t: body(shared, c, self.fetch(t)), carry, self.tickets)

        def over(shared: Any, carry: Any, block: list[Array]) -> Any:
            return lax.scan(functools.partial(body, shared), carry, block)

        # Fetched together, scattered rows arrive from memory side by side.
        return one_kernel.call(over, shared, carry, jax.vmap(self.fetch)(self.tickets))


class Job(NamedTuple):
    """Work that reads all the rows, pass after pass. Batches change only its state's `walk`."""

    take: Callable[[Any, Any, Batches], Any]  # (step, walk, batches) -> walk
    is_sound: Callable[[Any], Any]  # of a walk; if not, the pass ends early
    close: Callable[[Any], Any]  # the state after a pass
    is_running: Callable[[Any], Array]  # of a state


class Rows(NamedTuple):
    data: list[Array]  # (rows, ...) each
    steps: dict[int, Any]  # for each of `batch_sizes`: a pytree that the job can call
    work: int  # the cost of a step
    as_kernel: bool  # the steps pass `one_kernel.fits`
    seed: Array | None  # (2,) uint32; None keeps the rows in order

    def one_pass(self, job: Job, state: Any) -> Any:
        walk, _ = self._legs(job, state.walk, np.int32(0), self._layout()[0])
        return self._end(job, state._replace(walk=walk))

    def advance(self, job: Job, state: Any, leg: Array, budget: Array) -> tuple[Any, Array]:
        """Go on from `leg` of a pass for `budget` legs, or to the job's end. Not for `vmap`."""
        legs, _ = self._layout()

        def cycle(carry: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
            state, first, budget = carry
            walk, leg = self._legs(job, state.walk, first, lax.min(first + budget, np.int32(legs)))
            ends = (leg == legs) | ~job.is_sound(walk)
            end = functools.partial(self._end, job)
            state = lax.cond(ends, end, lambda state: state, state._replace(walk=walk))
            return state, lax.select(ends, np.int32(0), leg), budget - (leg - first)

        def goes_on(carry: tuple[Any, Array, Array]) -> Array:
            return job.is_running(carry[0]) & (carry[2] > 0)

        return lax.while_loop(goes_on, cycle, (state, leg, budget))[:2]

    def _layout(self) -> tuple[int, int]:
        """The legs in a pass, and the batches in a leg."""
        size = max(self.steps)
        batches = len(self.data[0]) // size
        least = min(batches, _SHORTEST_LEG) if self.work <= CHEAP_STEP else 1
        most = min(batches, _LONGEST_LEG, _WORK_PER_LEG // (self.work + 1) + 1)
        if self.as_kernel:
            most = min(most, _BLOCK // sum(size * a.size // len(a) + 1 for a in self.data) + 1)
        # Batches that are left over need a loop of their own, which takes time to compile.
        lengths = range(max(most, least), max(most // 2, least - 1), -1)
        length = min(lengths, key=lambda length: batches % length)
        return batches // length, length

    def _legs(self, job: Job, walk: Any, first: Any, last: Any) -> tuple[Any, Array]:
        size, (_, length) = max(self.steps), self._layout()

        def one_leg(carry: tuple[Any, Array]) -> tuple[Any, Array]:
            walk, leg = carry
            return self._take(job, walk, leg * length * size, length, size), leg + 1

        return lax.while_loop(lambda c: job.is_sound(c[0]) & (c[1] < last), one_leg, (walk, first))

    def _end(self, job: Job, state: Any) -> Any:
        rows, size, (legs, length) = len(self.data[0]), max(self.steps), self._layout()
        walk = state.walk
        if spare := rows // size - legs * length:
            walk = self._take(job, walk, legs * length * size, spare, size)
        if ragged := rows % size:
            walk = self._take(job, walk, rows - ragged, 1, ragged)
        return job.close(state._replace(walk=walk))

    def _take(self, job: Job, walk: Any, first: Any, count: int, size: int) -> Any:
        def cut(ticket: Array) -> list[Array]:
            return [lax.dynamic_slice_in_dim(array, ticket, size) for array in self.data]

        def gather(ticket: Array) -> list[Array]:
            options: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
            return [array.at[ticket].get(**options) for array in self.data]

        # To cut from sharded rows, the compiler would gather them all.
        if self.seed is None and not meshes.is_automatic():
            tickets, fetch = first + size * lax.iota(np.int32, count), cut
        else:
            order = first + lax.iota(np.int32, count * size)
            if self.seed is not None:
                order = shuffled(order, len(self.data[0]), self.seed, walk.epoch)
            tickets, fetch = order.reshape(count, size), gather
        batches = Batches(tickets, fetch, size, self.as_kernel and count > 1)
        return job.take(self.steps[size], walk, batches)


def batch_sizes(rows: int, batch_size: int) -> list[int]:
    """The usual size of a batch and, if there is a ragged one, its size."""
    size = min(batch_size, rows)
    return [size, rows % size] if rows % size else [size]
