"""`minimize_stochastic`."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxgd.descent import arguments
from jaxgd.descent.history import rows_for, trim
from jaxgd.descent.placement import placed
from jaxgd.descent.result import Result
from jaxgd.descent.stochastic import intake
from jaxgd.descent.stochastic.intake import Table
from jaxgd.descent.stochastic.loop import Plan, State
from jaxgd.descent.stochastic.passes import batch_sizes
from jaxgd.descent.stochastic.solver import Inputs, Structure, solver_for
from jaxgd.descent.stochastic.step import Stager
from jaxgd.descent.stochastic.stream import Stream
from jaxgd.runtime import manual, meshes
from jaxgd.runtime.memory import advising
from jaxgd.runtime.staging import is_tracing


@advising("Lower batch_size, shard the data over several devices, or pass an iterable of batches.")
def minimize_stochastic(
    loss: Callable[[Any, Any], Any],
    x0: Any,
    data: Any,
    *,
    batch_size: Any = None,
    epochs: Any,
    optimizer: Any,
    key: Any = None,
    shuffle: bool | None = None,
    average: bool = False,
    burn_in: Any = None,
    has_aux: bool = False,
    history: bool = False,
    progress: bool = False,
    keep_state: bool = False,
) -> Result:
    """Descend `loss` batch by batch, using every row of `data` once in each epoch.

    With data in arrays it also works inside `jit` and `vmap`. A later call compiles nothing if
    only the data, the lambda, the key, the epochs or the optimizer's numbers have changed.

    Args:
        loss: `loss(x, batch)` returns a real scalar: the mean over the batch's rows.
        x0: A number, a list of numbers, an array, or any pytree of them. Or the `Result` of a
            call with `keep_state=True`, to resume that run.
        data: A pytree of arrays or tables with the same number of rows, or an iterable of such
            batches that can be read again and again.
        batch_size: The rows in a batch; the last may have fewer. An iterable needs none.
        epochs: How many passes to make over the data.
        optimizer: Any optax transformation.
        key: A JAX random key or an integer, which fixes the shuffles. By default 0, or the key of
            the run that is resumed.
        shuffle: Whether each epoch takes the rows in a new order, as it does for arrays by default.
        average: Whether the answer is the mean of the points after each step, not the last point.
        burn_in: How many epochs to leave out of that mean.
        has_aux: Whether `loss` returns `(loss, aux)`. The result has the mean of aux over the data.
        history: Whether to record each epoch in `result.history`.
        progress: Whether to show a progress bar.
        keep_state: Whether to keep what resuming needs in `result.state`.

    Returns:
        A `Result`, whose `fun` and `jac` come from one more pass over the data, at `x`. `success`
        means that all epochs ran and the run did not diverge; it does not mean that `x` is optimal.

    >>> import jaxgd, optax
    >>> def loss(w, batch):
    ...     t, y = batch
    ...     return ((w * t - y) ** 2).mean()
    >>> data = [1, 2, 3, 4, 5], [3, 6, 9, 12, 15]
    >>> result = jaxgd.minimize_stochastic(
    ...     loss, 0.0, data, batch_size=2, epochs=20, optimizer=optax.sgd(0.02), key=0
    ... )
    >>> print(f"{result.x:.3f} {result.nit} {result.success}")
    3.000 60 True
    """
    intake.check_functions(loss, optimizer)
    x0, earlier = arguments.origin(x0, State)
    leaves, tree = arguments.parameters(x0)
    plan = intake.plan(epochs, average, burn_in, key, earlier)
    stager = Stager(loss, has_aux, optimizer, leaves, tree)
    if batch_size is not None:
        batch_size = intake.whole(batch_size, "batch_size", 1)

    if intake.is_stream(data, batch_size):
        if shuffle:
            raise ValueError("An iterable's batches are taken as they come: shuffle them in it.")
        rows = _history_rows(plan, exact=False) if history else 0
        result = Stream(data, batch_size, stager, rows).run(earlier, plan, bool(progress))
    else:
        table, shuffle = intake.table(data, "data"), shuffle is None or bool(shuffle)
        result = _on_arrays(table, batch_size, shuffle, stager, earlier, plan, history, progress)

    result = placed(result, stager.mesh, leaves, [None] * len(result.aux))
    course = result.history
    if course and not is_tracing(course):
        course = trim(course)
    if course and course.x is not None:
        course = course._replace(x=tree.unflatten(course.x))
    return result._replace(
        x=tree.unflatten(result.x),
        jac=tree.unflatten(result.jac),
        aux=jax.tree.unflatten(jax.tree.structure(stager.aux), result.aux),
        history=course,
        state=result.state if keep_state or earlier else None,
    )


def _on_arrays(
    table: Table,
    batch_size: int | None,
    shuffle: bool,
    stager: Stager,
    earlier: State | None,
    plan: Plan,
    history: bool,
    progress: bool,
) -> Result:
    if batch_size is None:
        raise TypeError("Data in arrays needs a batch_size.")
    batches = -(-table.rows // batch_size)
    if not isinstance(plan.epochs, jax.core.Tracer) and int(plan.epochs) * batches > intake.MOST:
        raise ValueError(f"{plan.epochs} epochs of {batches} batches exceed {intake.MOST:,} steps.")
    sizes = batch_sizes(table.rows, batch_size)
    steps: Any = ()
    operands: Any = ()

    def stage_all() -> Any:
        nonlocal steps, operands
        stager.rule = None
        steps, operands = zip(*(stager(table, size) for size in sizes), strict=True)
        return stager.value, operands[0].init, operands[0].update

    apart = manual.settle(stage_all, (stager.x0, plan))
    inputs = Inputs(*manual.unmarked((stager.x0, earlier, plan), apart), operands, table.arrays)
    traced = is_tracing(inputs)
    rows = _history_rows(plan, exact=traced) if history else 0
    # To shuffle a single batch would only copy the data.
    solver = solver_for(Structure(steps, tuple(sizes), shuffle and batches > 1, rows), stager.mesh)
    run = solver.run_traced if traced else functools.partial(solver.run_directly, mesh=stager.mesh)
    return manual.marked(meshes.call(stager.mesh, run, inputs, bool(progress)), apart)


def _history_rows(plan: Plan, exact: bool) -> int:
    return max(rows_for(plan.epochs - 1, exact), 1)
