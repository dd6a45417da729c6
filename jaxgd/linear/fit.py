"""`fit`, `path` and `update`."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxgd.descent.arguments import as_scalar, working_dtype
from jaxgd.linear import intake, online, plan, solver
from jaxgd.linear.assembly import Problem
from jaxgd.linear.intake import Data, Task
from jaxgd.linear.methods import textbook
from jaxgd.linear.model import Fit, Memory, Model
from jaxgd.linear.plan import Settings
from jaxgd.runtime import cache
from jaxgd.runtime.intake import as_array, as_key
from jaxgd.runtime.progress import Bar
from jaxgd.runtime.staging import is_tracing


def fit(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    start: Model | None = None,
    validation: Data | None = None,
    **settings: Any,
) -> Fit:
    """Fit a linear model. Works when called directly and inside `jit` and `vmap`.

    Args:
        X: (rows, columns): an array, a memory-mapped array or a SciPy sparse matrix.
        y: (rows,) or (rows, targets). With `n_classes`, each row's class, counted from 0.
        sample_weight: (rows,). Only their ratios matter.
        offset: Added to the scores, such as the logarithm of an exposure.
        start: A model to start from.
        validation: Rows on which to stop early, after `patience` steps without a new low.
        **settings: `n_classes`, `patience`, `key`, `dtype`, `history` and `progress`; and, as for
            `jaxgd.LinearRegressor`: `loss`, `solver`, `alpha`, `l1_ratio`, `fit_intercept`,
            `standardize`, `learning_rate`, `optimizer`, `batch_size`, `shuffle`, `max_iter`, `tol`.

    >>> import jax, jax.numpy as jnp, jaxgd.linear
    >>> X, y = jnp.array([[-1.0], [1.0]]), jnp.array([-2.0, 2.0])
    >>> fits = jax.vmap(lambda alpha: jaxgd.linear.fit(X, y, alpha=alpha))(jnp.array([0.0, 1.0]))
    >>> print(fits.model.coef.round(3).ravel(), fits.success)
    [2. 1.] [ True  True]
    """
    chosen = Settings(**settings)
    alphas = as_scalar(chosen.alpha, "alpha")[None]
    fits = _fit(Data(X, y, sample_weight, offset), alphas, start, validation, chosen)
    return jax.tree.map(lambda leaf: leaf[0], fits)


def path(
    X: Any,
    y: Any,
    alphas: Any,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    start: Model | None = None,
    validation: Data | None = None,
    **settings: Any,
) -> Fit:
    """`fit` for each of `alphas`, from the largest down, each starting where the last ended.

    Every field of the result has a leading axis, in the order of `alphas`.

    >>> import jaxgd.linear
    >>> fits = jaxgd.linear.path([[-1], [1]], [-2, 2], [0.5, 1, 3], l1_ratio=1)
    >>> print(fits.model.coef.round(3).ravel())
    [1.5 1.  0. ]
    """
    alphas = as_array(alphas, "alphas")
    if alphas.ndim != 1 or not alphas.size:
        raise ValueError(f"alphas must be a list of numbers, but has shape {alphas.shape}.")
    order = (-alphas.astype(float)).argsort()
    fits = _fit(
        Data(X, y, sample_weight, offset), alphas[order], start, validation, Settings(**settings)
    )
    return jax.tree.map(lambda leaf: leaf[order.argsort()], fits)


def update(
    earlier: Fit | None,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    **settings: Any,
) -> Fit:
    """Take one epoch of stochastic descent over these rows, on from an `earlier` fit if any.

    The arguments are those of `fit`, whatever `solver` says. Not for use under `jit`.

    >>> import jaxgd.linear
    >>> fit = None
    >>> for x in [0, 1, 2, 3] * 50:
    ...     fit = jaxgd.linear.update(fit, [[x]], [2 * x + 1])
    >>> print(fit.model.coef.round(2))
    [2.]
    """
    chosen = Settings(**settings)._replace(solver="sgd", history=False)
    alphas, start = as_scalar(chosen.alpha, "alpha")[None], earlier and earlier.model
    with contextlib.ExitStack() as held:
        problem, task, _ = pose(
            Data(X, y, sample_weight, offset), alphas, start, None, chosen, held
        )

        def advance(problem: Problem, memory: Memory | None) -> Fit:
            has_link = np.array(task.link != "identity", problem.l2.dtype)
            fitted = cache.call(online.advance, problem, online.recall(problem, memory), has_link)
            return jax.tree.map(lambda leaf: np.asarray(leaf)[None], fitted)

        fits = _in_parts(advance, problem, task, earlier and earlier.memory)
    return jax.tree.map(lambda leaf: leaf[0], fits)


def _fit(
    data: Data, alphas: Any, start: Model | None, validation: Data | None, settings: Settings
) -> Fit:
    bar = Bar() if settings.progress else None
    with contextlib.ExitStack() as held:
        if bar:
            held.callback(bar.close)
        problem, task, ratio = pose(data, alphas, start, validation, settings, held)

        def along_the_path(problem: Problem, _: None) -> Fit:
            def one(earlier: tuple[Model, Any], alpha: Any) -> tuple[tuple[Model, Any], Fit]:
                l1 = None if problem.l1 is None else alpha * ratio
                posed = problem._replace(
                    l2=alpha * (1 - ratio), l1=l1, start=earlier[0], is_warm=earlier[1]
                )
                fitted = solver.solve(posed, bar)
                # Textbook steps begin where they would if each were fitted alone.
                return (fitted.model, fitted.success) if problem.rule is None else earlier, fitted

            first = problem.start, problem.is_warm
            return _scan(one, first, alphas.astype(ratio.dtype), problem.plan.is_traced)

        return _balanced(_in_parts(along_the_path, problem, task, None), task, alphas)


def _in_parts(
    solve: Callable[[Problem, Any], Fit], problem: Problem, task: Task, extra: Any
) -> Fit:
    """`solve(problem, extra)`, for each score alone if the loss does not tie them together."""
    if task.parts is None:
        return solve(problem, extra)

    def one(_: None, inputs: tuple[Any, Model, Any]) -> tuple[None, Fit]:
        number, start, extra = inputs
        held_out = problem.validation and intake.part(problem.validation, task, number)
        table = intake.part(problem.table, task, number)
        return None, solve(problem._replace(table=table, validation=held_out, start=start), extra)

    numbers = np.arange(task.parts, dtype=np.int32)
    return _joined(_scan(one, None, (numbers, problem.start, extra), problem.plan.is_traced))


def pose(
    data: Data,
    alphas: Any,
    start: Model | None,
    validation: Data | None,
    settings: Settings,
    held: contextlib.ExitStack,
) -> tuple[Problem, Task, Any]:
    """The problem for the first of `alphas`, its task, and `l1_ratio`."""
    settings, valid = plan.checked(settings)
    shown = alphas if len(alphas) > 1 else alphas[0]
    valid &= plan.enforce(
        [(shown, (alphas >= 0) & (alphas < np.inf), "alpha must be at least 0 and finite")]
    )
    shares_features = validation is not None and validation.X is data.X
    data = intake.arrays(data)
    (rows, columns), dtype = data.X.shape, working_dtype(np.dtype(settings.dtype or data.X.dtype))
    task = intake.task(settings, data.y, dtype)
    table, is_sound = intake.table(data, task, dtype, held)
    held_out = None
    if validation is not None:
        validation = intake.arrays(
            Data(*validation)._replace(**({"X": data.X} if shares_features else {}))
        )
        if (validation.X.shape[1], validation.y.shape[1:]) != (columns, data.y.shape[1:]):
            raise ValueError(
                "The validation rows must have the same columns and targets as X and y."
            )
        held_out, also = intake.table(
            validation, task, dtype, held, table.features if shares_features else None
        )
        is_sound &= also

    model = Model(np.zeros((*task.scores, columns), dtype), np.zeros(task.scores, dtype))
    if start is not None:
        if tuple(map(np.shape, start)) != tuple(map(np.shape, model)):
            raise ValueError(
                f"The model to start from has coefficients of shape {np.shape(start.coef)}, but this fit needs {model.coef.shape}."
            )
        model = Model(*(as_array(part, "start").astype(dtype) for part in start))
    rule = None
    if settings.has_rule:
        shape = columns + 1, *task.loss.shape
        rule = textbook.stage(
            settings.learning_rate, settings.optimizer, settings.has_l1, shape, dtype
        )
    seed = None
    if settings.solver == "sgd" and settings.shuffle:
        seed = jax.random.key_data(as_key(settings.key)).ravel()[-2:]

    numbers = settings.l1_ratio, settings.max_iter, settings.tol, settings.patience, alphas
    traced = is_tracing(table, held_out, task.loss, rule, model, seed, numbers)
    chosen = plan.choose(settings, table.features, rows, task.loss, traced)
    is_sampled = plan.is_sampled(table.features)
    ratio, alpha = settings.l1_ratio.astype(dtype), alphas[0].astype(dtype)
    tol, kink_tol = plan.tolerances(settings, chosen, is_sampled, dtype)
    problem = Problem(
        plan=chosen,
        table=table,
        weight=(
            np.array(rows) if data.sample_weight is None else data.sample_weight.astype(dtype).sum()
        ).astype(dtype),
        validation=held_out,
        loss=task.loss,
        rule=rule,
        has_intercept=np.array(bool(settings.fit_intercept), dtype),
        l2=alpha * (1 - ratio),
        l1=alpha * ratio if settings.has_l1 else None,
        start=model,
        is_warm=np.bool_(start is not None),
        stride=np.int32(max(rows // plan.sample_rows(columns), 1)) if is_sampled else None,
        tol=tol,
        kink_tol=kink_tol,
        maxiter=settings.max_iter.astype(np.int32),
        patience=settings.patience.astype(np.int32),
        seed=seed,
        is_valid=valid & is_sound,
    )
    return problem, task, ratio


def _scan(body: Callable[..., Any], carry: Any, inputs: Any, traced: bool) -> Any:
    """`lax.scan`'s outputs. A direct call loops in Python, which compiles the same for any length."""
    if traced:
        return lax.scan(body, carry, inputs)[1]
    outputs = []
    for number in range(len(jax.tree.leaves(inputs)[0])):
        carry, output = body(carry, jax.tree.map(lambda leaf, i=number: leaf[i], inputs))
        outputs.append(output)
    return jax.tree.map(lambda *leaves: np.stack(leaves), *outputs)


def _balanced(fits: Fit, task: Task, alphas: Any) -> Fit:
    """Softmax ignores what all classes share. Take that out, unless a penalty has settled it."""
    if task.link != "logit" or task.classes is None or task.parts or not task.loss.shape:
        return fits
    coef, intercept = fits.model
    shared = coef.mean(axis=1, keepdims=True) * (alphas == 0)[:, None, None]
    return fits._replace(
        model=Model(coef - shared, intercept - intercept.mean(axis=1, keepdims=True))
    )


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
    curves = total(parts.curve), total(parts.validation_curve)
    memory = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), parts.memory)
    return Fit(model, parts.fun.sum(axis=0), nit, status, success, *curves, memory)
