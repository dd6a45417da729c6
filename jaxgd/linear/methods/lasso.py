"""The exact minimum of a parabola with an L1 term, by an active set.

Each round solves for the entries that are not zero, as if their signs were settled. If that would
change a sign it moves part of the way, and holds at zero the entries that got there. Otherwise it
frees all those whose slope outweighs their threshold, and ends when there are none.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxgd.descent.vectors import product, scalar, select

_SHARES = 0.5 ** np.arange(7)  # of a step, to try


class _State(NamedTuple):
    move: Array
    signs: Array  # zero for an entry that is held
    arrived: Array
    rounds: Array


def solve(hessian: Array, gradient: Array, x: Array, thresholds: Array) -> Array:
    """The `move` with least `gradient·move + move·hessian·move / 2 + thresholds·|x + move|`."""
    most = 2 * x.size + 20
    eps = float(np.finfo(x.dtype).eps)

    def one_round(state: _State) -> _State:
        here, slope = x + state.move, gradient + product(hessian, state.move)
        enters = state.arrived & (state.signs == 0) & (abs(slope) > thresholds * (1 + 16 * eps))
        is_done = state.arrived & ~enters.any() & (state.rounds > 0)
        signs = select(enters, -jnp.sign(slope), state.signs)
        is_free = signs != 0
        matrix = select(is_free & is_free[:, None], hessian, jnp.eye(x.size, dtype=x.dtype))
        step = -cho_solve(
            (jnp.linalg.cholesky(matrix), True), select(is_free, slope + thresholds * signs, 0)
        )

        is_returning = (step * signs < 0) & (thresholds > 0)
        crossing = select(is_returning, abs(here / step), np.inf)
        shares = jnp.append(_SHARES.astype(x.dtype), jnp.minimum(crossing.min(), 1))[:, None]
        stops = shares >= crossing
        steps = jnp.where(stops, -here, shares * step)
        rises = jnp.sum(steps * (slope + thresholds * signs + product(steps, hessian) / 2), axis=1)
        arrived = crossing.min() > 1
        best = select(arrived, 0, jnp.argmin(rises))
        move = select(stops[best], -x, state.move + steps[best])
        moved = _State(move, select(stops[best], 0, signs), arrived, state.rounds + 1)
        return select(
            is_done | ~jnp.isfinite(step).all(),
            moved._replace(rounds=scalar(most, np.int32)),
            moved,
        )

    start = _State(jnp.zeros_like(x), jnp.sign(x), scalar(True, bool), scalar(0, np.int32))
    return lax.while_loop(lambda state: state.rounds < most, one_round, start).move


def shrink(x: Array, thresholds: Array) -> Array:
    return x - jnp.clip(x, -thresholds, thresholds)
