"""`fit`, `path` and `update`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxgd.descent.arguments import as_scalar
from jaxgd.descent.result import Status
from jaxgd.linear import online, parts, solver
from jaxgd.linear.intake import Task
from jaxgd.linear.model import Fit, Memory, Model
from jaxgd.linear.problem import Problem, pose
from jaxgd.linear.settings import Settings
from jaxgd.rows import Data
from jaxgd.runtime import cache, devices, memory
from jaxgd.runtime.intake import as_array
from jaxgd.runtime.progress import Bar

_IF_TOO_LARGE = (
    "Pass X as float32, share its rows with devices='all', or pass it as a numpy.memmap, which is "
    "read a block at a time."
)
_advance = devices.on_each(online.advance)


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
        validation: Rows on which to stop early.
        **settings: `n_classes`; `key`, which fixes the shuffles; `dtype`, by default that of X;
            `history`, for the curves; and those of `jaxgd.LinearRegressor` from `loss` to `tol`,
            with `n_iter_no_change`, `progress` and `devices`.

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
    with _posed(Data(X, y, sample_weight, offset), None, start, alphas, chosen) as (problem, task):

        def advance(problem: Problem, seen: Memory | None) -> Fit:
            has_link = np.array(task.link != "identity", problem.dtype)
            fitted = cache.call(_advance, problem, online.recall(problem, seen), has_link)
            return jax.tree.map(lambda leaf: np.asarray(leaf)[None], fitted)

        fits = parts.each(advance, problem, task, earlier and earlier.memory)
    return jax.tree.map(lambda leaf: leaf[0], fits)


@contextlib.contextmanager
def _posed(
    data: Data, validation: Data | None, start: Model | None, alphas: Any, settings: Settings
) -> Iterator[tuple[Problem, Task]]:
    with (
        memory.advising(_IF_TOO_LARGE),
        devices.using(settings.devices) as mesh,
        contextlib.ExitStack() as held,
    ):
        yield pose(data, validation, start, alphas, settings, mesh, held)


def _fit(
    data: Data, alphas: Any, start: Model | None, validation: Data | None, settings: Settings
) -> Fit:
    bar = Bar() if settings.progress else None
    closing = contextlib.closing(bar) if bar else contextlib.nullcontext()
    with closing, _posed(data, validation, start, alphas, settings) as (problem, task):

        def along_the_path(problem: Problem, _: None) -> Fit:
            def one(earlier: tuple[Model, Any], alpha: Any) -> tuple[tuple[Model, Any], Fit]:
                posed = problem._replace(alpha=alpha, start=earlier[0], is_warm=earlier[1])
                fitted = solver.solve(posed, bar)
                if not problem.plan.is_traced and posed.is_warm and _has_failed(fitted, problem):
                    fitted = solver.solve(posed._replace(is_warm=np.False_), bar)
                # Textbook steps begin where they would if each were fitted alone.
                return (fitted.model, fitted.success) if problem.rule is None else earlier, fitted

            first = problem.start, problem.is_warm
            return parts.scan(one, first, alphas.astype(problem.dtype), problem.plan.is_traced)

        return _balanced(parts.each(along_the_path, problem, task, None), task, alphas)


def _has_failed(fitted: Fit, problem: Problem) -> bool:
    """In a way that its start may have caused, as when an old model overflows on new data."""
    is_lost = not fitted.success and int(fitted.status) != Status.OUT_OF_STEPS
    return is_lost and problem.rule is None


def _balanced(fits: Fit, task: Task, alphas: Any) -> Fit:
    """Softmax ignores what all classes share. Take that out, unless a penalty has settled it."""
    if task.link != "logit" or task.classes is None or task.parts or not task.loss.shape:
        return fits
    coef, intercept = fits.model
    shared = coef.mean(axis=1, keepdims=True) * (alphas == 0)[:, None, None]
    return fits._replace(
        model=Model(coef - shared, intercept - intercept.mean(axis=1, keepdims=True))
    )
