"""One epoch over rows that will not come again, as `partial_fit` needs.

Without the whole objective nothing can be checked or undone. So with no rate given, the steps are
scaled by running means of the columns' covariance and the loss's curvature, and shrink as 1 / rows.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxgd.descent.method import Point
from jaxgd.descent.result import Status
from jaxgd.descent.stopping import first_that_holds
from jaxgd.descent.vectors import scalar, select
from jaxgd.linear import frame, origin
from jaxgd.linear.data.features import Frame
from jaxgd.linear.data.table import Rows
from jaxgd.linear.methods import damped, epochs, textbook
from jaxgd.linear.methods.svrg import Stepper, inverse_root
from jaxgd.linear.model import Fit, Memory
from jaxgd.linear.objective import Objective
from jaxgd.linear.preparation import first_x
from jaxgd.linear.problem import Problem
from jaxgd.runtime import across

_HASTE = 4  # the rate is about this over the rows seen; more forgives a poorer scaling
_BLOW_UP = 1e6


def recall(problem: Problem, earlier: Memory | None) -> Memory:
    """The `earlier` memory in the form that this problem needs, or an empty one."""
    zeros, rule = np.zeros(problem.table.columns), problem.rule
    nothing: Any = 0, -np.inf, 0, 0, zeros, zeros, 0, 0, None
    memory: Any = earlier or Memory(*nothing)
    covariance, optimizer = memory.covariance, memory.optimizer
    if covariance.ndim != 1 + (problem.plan.whitens and rule is None):
        covariance = np.diag(covariance)
    types = rule.step.program.input_types[3:] if rule else ()
    if optimizer and [np.shape(leaf) for leaf in optimizer] == [t.shape for t in types]:
        optimizer = [np.asarray(leaf, t.dtype) for leaf, t in zip(optimizer, types, strict=True)]
    else:  # another optimizer starts afresh
        optimizer = None
    memory = memory._replace(covariance=covariance, optimizer=None)
    memory = jax.tree.map(lambda leaf: np.asarray(leaf, problem.dtype), memory)
    return memory._replace(epochs=memory.epochs.astype(np.int32), optimizer=optimizer)


def advance(problem: Problem, memory: Memory, has_link: Array) -> Fit:
    table, dtype = problem.table, problem.dtype
    began = origin.survey(table, problem.loss, problem.has_intercept)
    rows, log_weight = (
        memory.rows + table.size,
        jnp.logaddexp(memory.log_weight, problem.log_weight),
    )
    share = jnp.exp(problem.log_weight - log_weight)
    # Now the mean weight of all rows so far is 1.
    problem = problem._replace(
        table=table._replace(weights=table.weights * share * rows / table.size)
    )
    columns = None
    if problem.plan.standardizes:
        merged = _merge(problem, memory, share)
        # An optimizer's state belongs to one frame.
        is_kept = (memory.rows > 0) & (problem.rule is not None)
        centre, covariance = select(is_kept, (memory.centre, memory.covariance), merged)
        memory = memory._replace(centre=centre, covariance=covariance)
        variance = damped.diagonal(covariance)
        columns = Frame(
            centre, select(variance > (4 * np.finfo(dtype).eps * centre) ** 2, variance**-0.5, 0)
        )

    goal = problem.objective(columns)
    x0 = first_x(problem, goal, began)
    if problem.rule is None:
        x, memory = _scaled_epoch(problem, goal, x0, memory, share, has_link)
    else:
        mover = textbook.Epochs(goal, problem.rule, problem.epoch(columns))
        state = mover.init(x0)[1]
        if memory.optimizer is not None:
            state = jax.tree.unflatten(jax.tree.structure(state), memory.optimizer)
        (_, state), x = mover.move((memory.epochs, state), Point(x0, x0[0], x0, []), None)
        memory = memory._replace(optimizer=jax.tree.leaves(state))

    fun = goal.measure(x).fun + jnp.sum(goal.thresholds * abs(x))
    # One chunk says little: a sound model may do far worse on it than its own best constant.
    at_zero = goal.mean_loss(0 * x, table)
    has_blown_up = (
        ~(fun <= _BLOW_UP * (abs(at_zero) + began.stake + abs(memory.loss)))
        | ~jnp.isfinite(x).all()
    )
    verdicts = [(~jnp.isfinite(at_zero), Status.START_NOT_FINITE), (has_blown_up, Status.DIVERGED)]
    status = first_that_holds(verdicts, Status.COMPLETED)
    loss = jnp.maximum(memory.loss, abs(at_zero))
    memory = memory._replace(rows=rows, log_weight=log_weight, epochs=memory.epochs + 1, loss=loss)
    model = frame.out_of(columns, x.reshape(goal.shape))
    return Fit(
        model, fun, scalar(1, np.int32), status, status == int(Status.COMPLETED), None, None, memory
    )


def _merge(problem: Problem, memory: Memory, share: Array) -> tuple[Array, Array]:
    """The columns' mean and covariance, with this table counted in."""
    own = frame.measure(problem.table, problem.has_intercept, None)
    scale, shift = frame.scale(own), own.centre - memory.centre
    if memory.covariance.ndim == 1:
        covariance, between = scale**2, shift**2
    else:
        goal = problem.objective(own)
        correlation = problem.table.mean(lambda rows: goal.gram(rows, None, rows.weights), own)
        covariance, between = (
            correlation[:-1, :-1] * scale * scale[:, None],
            jnp.outer(shift, shift),
        )
    merged = (1 - share) * (memory.covariance + share * between) + share * covariance
    return memory.centre + share * shift, merged


def _scaled_epoch(
    problem: Problem, goal: Objective, x0: Array, memory: Memory, share: Array, has_link: Array
) -> tuple[Array, Memory]:
    loss, table, x = problem.loss, problem.table, x0.reshape(goal.shape)
    share = select(memory.curvature > 0, jnp.minimum(3 * share, 1), 1)  # early figures fade
    width = None
    if loss.can_be_smoothed:
        sums = table.mean(lambda rows: origin.distances(rows, rows.scores(x)), goal.frame)
        wanted = 2.5 * origin.typical(sums)
        width = select(memory.width > 0, memory.width * (wanted / memory.width) ** share, wanted)
        width = select(sums[1] > 0, width, memory.width)
        memory = memory._replace(width=width)

    def bends(rows: Rows) -> Array:
        scores = rows.scores(x)
        each = rows.weigh(loss.curvatures(scores, rows.targets, width))
        own = abs(jnp.trace(each.sum(axis=0))) / loss.shape[0] if loss.shape else each.sum()
        # Under a link, a row that is badly wrong has a slope and hardly any curvature.
        slopes = abs(rows.weigh(loss.slopes(scores, rows.targets)[1])).sum() / math.prod(loss.shape)
        return jnp.maximum(own, 0.3 * has_link * slopes)

    curvature = memory.curvature + share * (table.mean(bends, goal.frame) - memory.curvature)
    unit = select(curvature > 0, curvature, 1)
    root = goal.for_each_score((unit + goal.ridge) ** -0.5)
    if goal.frame is not None and memory.covariance.ndim == 2:
        gain, doubt = goal.frame.gain, 1e-8 + table.columns / (memory.rows + table.size)
        correlation = jnp.pad(memory.covariance * gain * gain[:, None], (0, 1)).at[-1, -1].set(1)
        identity = jnp.eye(len(correlation), dtype=x.dtype)
        root = inverse_root(unit * (correlation + doubt * identity) + jnp.diag(goal.ridge))

    stepper = Stepper(loss, textbook.Terms.of(goal), root, width)
    noise = jnp.asarray(stepper.noise(goal.for_each_score(goal.gains) > 0), x.dtype)
    epoch = problem.epoch(goal.frame)._replace(number=memory.epochs)
    x, _ = epoch.run(Partial(_step, stepper, noise, has_link), x, memory.rows)
    return x.ravel(), memory._replace(curvature=curvature)


def _step(
    stepper: Stepper, noise: Array, has_link: Array, x: Array, seen: Array, rows: Rows, count: Array
) -> Any:
    gradient = epochs.gradient(stepper.loss, x, rows) + stepper.terms.ridge * x
    rate = count / (count + noise + seen / _HASTE)
    moved = stepper.step(x, gradient, rows, rows.scores(x), rate)
    # An exponential's curvature says nothing of what lies more than a few units away.
    change = across.total(abs(rows.weigh(rows.scores(moved) - rows.scores(x))).sum())
    change *= has_link / math.prod(stepper.loss.shape)
    return select(change > 1, x + (moved - x) / change, moved), seen + count
