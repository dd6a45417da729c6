"""The speed targets of the linear models: whole fits from NumPy arrays, first calls and memory."""

from collections.abc import Callable
from functools import cache, partial
from math import inf
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxgd
from benchmarks import fresh, timing
from benchmarks.linear import data, fits
from benchmarks.linear.problem import GAP, solved

SHAPE, SMALL = (1_000_000, 100), (5000, 20)
SOLVERS = "auto", "batch", "sgd"
SLOW = 1.0  # seconds of one entrant's fits, after which repeats are not worth the wait
TOLERANCES = [scale * 10.0**-power for power in range(1, 9) for scale in (3, 1)]


class Case(NamedTuple):
    """An entrant maps a problem to a model."""

    loss: str
    ours: dict[str, Callable]
    rivals: Callable  # problem -> [(peers by name, the target against the fastest of them)]
    must_arrive: bool = False  # or jaxgd gets no ratio
    steps: int | None = None  # if the target is for one step
    dtype: Any = np.float32
    shape: tuple[int, int] = SHAPE


class Fresh(NamedTuple):
    """A default fit under squared loss, for a new process to make."""

    solver: str
    shape: tuple[int, int]

    def prepared(self):
        X, y = data.synthetic(*self.shape, "squared_error")
        model = jaxgd.LinearRegressor(solver=self.solver, random_state=0)
        return partial(model.fit, X, y), X.nbytes + y.nbytes


def batch_squared(steps=100):
    loop = {"NumPy": partial(fits.numpy_batch, steps=steps)}
    gram = {"NumPy, Gram": partial(fits.numpy_gram, steps=steps)}
    ours = {"Gram": partial(fits.jaxgd_passes, passes=steps)}
    return Case("squared_error", ours, lambda _: [(loop, 10), (gram, None)])


def batch_logistic(steps=50):
    loop = {"NumPy": partial(fits.numpy_batch, steps=steps)}
    ours = {"same rate": partial(fits.jaxgd_passes, passes=steps)}
    return Case("log_loss", ours, lambda _: [(loop, 1)], steps=steps)


def epoch(size):
    fit = partial(fits.jaxgd_passes, passes=1, batch_size=size)
    loop = {"NumPy": lambda p: fits.numpy_sgd(p, fits.steps_per_epoch(p, size), size)}
    compiled = {"SGDRegressor": partial(fits.sklearn_passes, passes=1)}
    rivals = [(loop, 7), (compiled, 1.3)] if size == 1 else [(loop, 2)]
    ours = {"same rate": fit, "no rate": partial(fit, textbook=False)}
    return Case("squared_error", ours, lambda _: rivals)


def to_the_optimum(loss, solver, rivals, dtype):
    fit = partial(fits.with_jaxgd, solver=solver)
    ours = {"default tol": fit, f"tol={GAP:g}": partial(fit, tol=GAP)}
    return Case(loss, ours, rivals, must_arrive=True, dtype=dtype)


def logistic_solvers(problem):
    """Each at the loosest tolerance that arrives, less those too slow to be worth timing again."""
    found, too_slow = {}, inf
    for solver in fits.LOGISTIC_SOLVERS:
        for tol in TOLERANCES:
            fit = partial(fits.logistic_regression, solver=solver, tol=tol)
            seconds, model = timing.once(partial(fit, problem))
            if problem.excess(model) <= GAP:
                found[f"LogisticRegression, {solver}, tol={tol:g}"] = fit, seconds
                too_slow = min(too_slow, 2 * seconds)
                break
            if seconds > too_slow:
                break
    return [({name: fit for name, (fit, seconds) in found.items() if seconds <= too_slow}, 2)]


_TO_THE_OPTIMUM = {
    # The target names SGDRegressor's default fit, so that counts even if it does not arrive.
    "sgd, squared": ("squared_error", "sgd", lambda _: [({"SGDRegressor": fits.sklearn_sgd}, 5)]),
    "auto, logistic": ("log_loss", "auto", logistic_solvers),
    "auto, squared": ("squared_error", "auto", lambda _: [({"Ridge": fits.ridge}, 1)]),
}
PROBLEMS = {
    "batch, squared, 100 steps": batch_squared,
    "batch, logistic, 50 steps": batch_logistic,
    **{f"sgd epoch, batches of {size}": partial(epoch, size) for size in (1, 32, 256)},
    **{
        f"{name}, to {GAP:.1%}, {dtype}": partial(to_the_optimum, *parts, dtype)
        for name, parts in _TO_THE_OPTIMUM.items()
        for dtype in ("float32", "float64")
    },
    "small logistic fit": lambda: to_the_optimum(
        *_TO_THE_OPTIMUM["auto, logistic"], "float32"
    )._replace(shape=SMALL),
}
FIRST = {f"{solver}, 1000 × 10": partial(Fresh, solver, (1000, 10)) for solver in SOLVERS}
MEMORY = {f"{solver}, 1,000,000 × 100": partial(Fresh, solver, SHAPE) for solver in SOLVERS}
MEMORY["small auto fit"] = partial(Fresh, "auto", (50_000, 100))


@cache
def _problem(shape, loss, correlated):
    return solved(*data.synthetic(*shape, loss, correlated), loss)


@cache
def _rivals(rivals, *problem):
    """float64 holds the same values, so the tolerances found in float32 serve it too."""
    return rivals(_problem(*problem))


def run(case, pace):
    timing.forget_compiled()
    results = {}
    for kind, correlated in {"independent": False, "correlated": True}.items():
        key = case.shape, case.loss, correlated
        problem, rivals = _problem(*key).astype(case.dtype), _rivals(case.rivals, *key)
        peers = {name: fit for group, _ in rivals for name, fit in group.items()}
        figures = _measure(problem, case.ours | peers, pace)
        for name in case.ours:
            figures[name]["missed"] = case.must_arrive and not figures[name]["excess"] <= GAP
        results[kind] = {
            "jaxgd": {name: figures[name] for name in case.ours},
            "rivals": [
                {"target": target, "peers": {name: figures[name] for name in group}}
                for group, target in rivals
                if group
            ],
        }
    return {"shape": case.shape, "steps": case.steps, "features": results}


def _measure(problem, entrants, pace):
    runs = {name: partial(fit, problem) for name, fit in entrants.items()}
    figures, taken = {}, {}
    for name, fit in runs.items():
        seconds, model, compiled = timing.watched(fit)
        figures[name] = {"first": seconds if compiled else None, "excess": problem.excess(model)}
        taken[name] = [] if compiled else [seconds]
    warm = timing.warm(runs, pace.seconds, SLOW, taken)
    return {name: figures[name] | {"warm": warm[name]} for name in runs}


def first_call(case):
    return fresh.call(_first_call, case)


def _first_call(case):
    """All that follows the imports, the start of JAX's backend included."""
    return timing.once(case.prepared()[0])[0]


def memory(case):
    return fresh.call(_memory, case)


def _memory(case):
    """The peak beyond the input, as a multiple of it. The first fit's includes the compiler's."""
    fit, size = case.prepared()
    jax.devices()
    peaks = {call: fresh.peak_memory(fit) for call in ("first", "warm")}
    return {call: peak and peak / size for call, peak in peaks.items()}
