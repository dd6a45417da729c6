"""Fit a model's scores one by one, where the loss does not tie them together.

Each target, or each class against the rest, then has its own scale and its own test of optimality.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxgd.linear.data.table import Table
from jaxgd.linear.intake import Task
from jaxgd.linear.model import Fit, Model
from jaxgd.linear.problem import Problem
from jaxgd.runtime.gathering import entry


def each(solve: Callable[[Problem, Any], Fit], problem: Problem, task: Task, extra: Any) -> Fit:
    """`solve(problem, extra)`, which gives a fit for each alpha. `extra` is cut as the model is."""
    if task.parts is None:
        return solve(problem, extra)

    def one(_: None, inputs: tuple[Any, Model, Any]) -> tuple[None, Fit]:
        number, start, extra = inputs
        held_out = problem.validation and _part(problem.validation, task, number)
        table = _part(problem.table, task, number)
        return None, solve(problem._replace(table=table, validation=held_out, start=start), extra)

    numbers = np.arange(task.parts, dtype=np.int32)
    return _joined(scan(one, None, (numbers, problem.start, extra), problem.plan.is_traced))


def scan(body: Callable[..., Any], carry: Any, inputs: Any, traced: bool) -> Any:
    """`lax.scan`'s outputs. A direct call loops in Python, so that no length is compiled in."""
    if traced:
        return lax.scan(body, carry, inputs)[1]
    outputs = []
    for number in range(len(jax.tree.leaves(inputs)[0])):
        carry, output = body(carry, jax.tree.map(lambda leaf, i=number: leaf[i], inputs))
        outputs.append(output)
    return jax.tree.map(lambda *leaves: np.stack(leaves), *outputs)


def _part(table: Table, task: Task, number: Any) -> Table:
    """The table for one score of a model whose scores are fitted one by one."""
    if task.classes is None:
        targets = entry(table.targets, number, axis=1)
    else:
        targets = (table.targets == number).astype(table.targets.dtype)
    offsets = None if table.offsets is None else entry(table.offsets, number, axis=1)
    return table._replace(targets=targets, offsets=offsets)


def _joined(parts: Fit) -> Fit:
    """One fit for each alpha, from fields of shape (parts, alphas, ...)."""
    xp = parts.fun.__array_namespace__()
    nit = parts.nit.max(axis=0)

    def total(curves: Any) -> Any:
        if curves is None:
            return None
        steps = np.arange(curves.shape[-1])
        held = xp.take_along_axis(curves, xp.minimum(steps, parts.nit[..., None]), axis=-1)
        return xp.where(steps <= nit[:, None], held.sum(axis=0), np.nan)

    success = parts.success.all(axis=0)
    status = xp.where(parts.success & ~success, 0, parts.status).max(axis=0)
    model = Model(*(leaf.swapaxes(0, 1) for leaf in parts.model))
    curve, validation = total(parts.curve), total(parts.validation_curve)
    memory = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), parts.memory)
    return Fit(model, parts.fun.sum(axis=0), nit, status, success, curve, validation, memory)
