"""A search by comparison alone, along directions that turn to follow the progress (Rosenbrock).

Each direction is probed in turn. A probe that helps is kept, and its stride grows; otherwise the
stride is reversed and shrinks. Once every direction has both helped and failed, they are turned
so that the first points along the way just gone. A round ends when all strides are negligible.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.method import Method, Move, Point, Trial, first_step
from jaxgd.descent.vectors import largest, noise, once, product, scalar, select
from jaxgd.runtime.looping import when

_MOST_PARAMETERS = 2000  # it keeps a square matrix of directions
_QUIET_ROUNDS = 3  # each from long strides, in other directions, that must all gain nothing
_MOST_PROBES = 200  # for each direction before they turn, whatever came of them

UNTRIED, HELPED, BRACKETED = range(3)


class Stage(NamedTuple):
    directions: Array  # orthonormal rows: (n, n)
    strides: Array
    gone: Array  # along each direction
    marks: Array  # UNTRIED, HELPED or BRACKETED
    probes: Array


class Round(NamedTuple):
    x: Array  # where it began
    fun: Array
    quiet: Array  # rounds in a row, before this one, that gained nothing
    reach: Array  # of the first strides, as a multiple of the usual
    is_flat: Array  # a long stride has left the loss exactly as it was
    number: Array
    sweeps: Array


class State(NamedTuple):
    stage: Stage
    round: Round
    floor: Array  # the size that a parameter near zero counts as


@dataclass
class Pattern(Method):
    tol: Array
    eps: float
    uses_gradient = False

    def init(self, x0: Array) -> State:
        zero, none, (size,) = scalar(0, x0.dtype), scalar(0, np.int32), largest(abs(x0))
        first = Round(x0, zero + np.inf, none, zero + 1, scalar(False, bool), none, none)
        return State(_begin(first), first, 1e-3 * select((size > 0) & (size < 1), size, 1))

    def propose(self, state: State, x: Array) -> Array:
        stage = state.stage
        turn = stage.probes % x.size
        return x + stage.strides[turn] * stage.directions[turn]

    def update(self, state: State, point: Point, trial: Trial) -> tuple[State, Move]:
        new, (stage, round_, floor) = trial.point, state
        helped = once(trial.is_proposal & trial.finite & (new.fun < point.fun))
        x, fun = select(helped, (new.x, new.fun), (point.x, point.fun))
        is_tie = (new.fun == point.fun) & (trial.sizes.step > 1e-3 * jnp.maximum(trial.sizes.x, 1))
        round_ = round_._replace(is_flat=round_.is_flat | (trial.is_proposal & is_tie))

        # Among plateaus, both ways are tried for each halving, lest a narrow one be stepped over.
        shrink = select(round_.is_flat, scalar(-0.75, x.dtype), -0.5)
        own = trial.is_proposal & (lax.iota(np.int32, x.size) == stage.probes % x.size)
        marks = jnp.maximum(stage.marks, select(helped, HELPED, 2 * jnp.minimum(stage.marks, 1)))
        stage = Stage(
            stage.directions,
            select(own, stage.strides * select(helped, 3, shrink), stage.strides),
            select(own & helped, stage.gone + stage.strides, stage.gone),
            select(own, marks, stage.marks),
            stage.probes + trial.is_proposal.astype(np.int32),
        )

        def assess(both: tuple[Stage, Round]) -> tuple[Stage, Round]:
            stage, round_ = both
            slack = jnp.maximum(self.tol, self.eps) * (abs(x) + floor)
            is_spent = abs(stage.strides) * jnp.max(abs(stage.directions) / slack[None, :], 1) < 1
            is_due = (is_spent | (stage.marks == BRACKETED)).all()
            # A ridge leaves only a narrow way down, so every other round keeps trying new ones.
            shuffles = (round_.number % 2 == 1) & (stage.gone == 0).all() & ~is_spent.all()
            gone = select(shuffles, noise(x, round_.number + 64 * round_.sweeps), stage.gone)
            is_due |= shuffles | (stage.probes >= _MOST_PROBES * x.size)
            turned = when(is_due, _turn, stage._replace(gone=gone))
            stage = turned._replace(strides=select(shuffles, stage.strides, turned.strides))
            round_ = round_._replace(sweeps=round_.sweeps + 1)

            stayed = (abs(x - round_.x) <= 100 * slack).all()
            is_quiet = stayed | (round_.fun - fun <= 16 * self.eps * abs(fun))
            quiet = select(is_quiet, round_.quiet + 1, 0)
            reach = select(is_quiet & round_.is_flat, 8 * round_.reach, 1)
            following = Round(
                x, fun, quiet, reach, round_.is_flat, round_.number + 1, round_.sweeps
            )
            return when(is_spent.all(), lambda _: (_begin(following), following), (stage, round_))

        swept = trial.is_proposal & (stage.probes % x.size == 0)
        stage, round_ = when(swept, assess, (stage, round_))
        round_ = round_._replace(fun=select(trial.is_start, new.fun, round_.fun))
        settled = trial.is_proposal & (round_.quiet >= _QUIET_ROUNDS)
        return State(stage, round_, floor), Move(helped, scalar(False, bool), settled=settled)


def usual_steps(size: int) -> int:
    """The default of `maxiter`. It grows, since a step moves along just one direction."""
    return 2000 * (size + 4)


def check_size(size: int) -> None:
    if size > _MOST_PARAMETERS:
        raise ValueError(
            f"method='pattern' takes at most {_MOST_PARAMETERS:,} parameters, not {size:,}. So "
            "many need a gradient."
        )


def _begin(round_: Round) -> Stage:
    """Long strides: along the axes in every other round, and otherwise in random directions."""
    x, number = round_.x, round_.number
    marks, probes = jnp.zeros(x.size, np.int32), scalar(0, np.int32)
    chance = noise(x, number)
    gone = select(number % 2 == 1, chance, 0)
    stage = _turn(Stage(jnp.eye(x.size, dtype=x.dtype), x, gone, marks, probes))
    sizes = product(abs(stage.directions), first_step(abs(x)))
    return stage._replace(strides=round_.reach * sizes * (1 + select(number > 0, chance / 2, 0)))


def _turn(stage: Stage) -> Stage:
    """Gram-Schmidt on the sums of the moves from each direction on, in Palmer's closed form."""
    (size,) = largest(abs(stage.gone))
    gone = stage.gone / select(size > 0, size, 1)

    def add(tail: tuple[Array, Array], row: tuple[Array, Array]) -> tuple[tuple, tuple]:
        (way, squared), (direction, share) = tail, row
        longer = squared + share * share
        after = (share * way - squared * direction) * (lax.rsqrt(squared) * lax.rsqrt(longer))
        return (way + share * direction, longer), (after, squared)

    def in_turn(directions: Array, gone: Array) -> tuple[tuple, tuple]:
        start = jnp.zeros_like(gone), scalar(0, gone.dtype)
        whole, (after, squares) = lax.scan(add, start, (directions, gone), reverse=True)
        return whole, (after[:-1], squares[:-1])

    def at_once(directions: Array, gone: Array) -> tuple[tuple, tuple]:
        """A loop would cost a GPU several kernels for each direction."""
        ways, squares = (lax.cumsum(a, reverse=True) for a in (gone[:, None] * directions, gone**2))
        _, rest = jax.vmap(add)((ways[1:], squares[1:]), (directions[:-1], gone[:-1]))
        return (ways[0], squares[0]), rest

    (way, squared), rest = lax.platform_dependent(
        stage.directions, gone, cpu=in_turn, default=at_once
    )
    turned = lax.concatenate([(way * lax.rsqrt(squared))[None], rest[0]], 0)
    tails = lax.concatenate([squared[None], rest[1]], 0)
    directions = jnp.where(tails[:, None] > 0, turned, stage.directions)
    strides = select(tails > 0, 0.5 * size * lax.sqrt(tails), stage.strides)
    return Stage(directions, strides, 0 * gone, 0 * stage.marks, 0 * stage.probes)
