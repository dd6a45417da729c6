"""Time one entrant, and give a record of it: a dict for JSON.

An entrant is a function that prepares, untimed, and returns what is timed: a function without
arguments that waits for the device, or a `race.Stepped` one.
"""

import traceback

import numpy as np

from benchmarks import race, timing
from benchmarks.gpu import arrays

OPTIONAL = {"cupy", "lineax", "optimistix", "torch", "xgboost"}
SECONDS, ENOUGH = 0.15, 1.0  # of warm calls, at least; and after so many, no more are made
ROUNDING = 1.05  # an entrant's own measure of its score differs a little from the judge's


def contest(work, entrants, judge=None, target=None, **facts):
    """Records of jaxgd and its peers. "NumPy…" runs on the host, and the rest on the device."""
    for name, entrant in entrants.items():
        yield measure(work, name, entrant, judge, target, raced=True, **facts)


def measure(work, name, entrant, judge=None, target=None, **facts):
    """`judge` scores the output, untimed. The score must come down to `target`, if there is one."""
    try:
        figures = _timed(name, entrant(), judge, target)
    except Exception as error:
        figures = failure(error)
    return {"work": work, "entrant": name} | facts | figures


def failure(error):
    if isinstance(error, ModuleNotFoundError) and error.name in OPTIONAL:
        return {"absent": error.name}
    said = f"{type(error).__name__}: {error}".splitlines()[0]
    return {"error": said[:200], "traceback": "".join(traceback.format_exception(error))}


def _timed(name, entrant, judge, target):
    # In a batch, a peer may lose one lane in a hundred.
    figures, may_lose = {}, 0 if name.startswith("jaxgd") else 0.01

    def reached(output):
        """For each lane if each has its own count of steps, and otherwise for all."""
        arrived = np.asarray(judge(output)) <= target
        return arrived if np.ndim(entrant.at_least) else np.mean(~arrived) <= may_lose

    if isinstance(entrant, race.Stepped):
        steps, (run, first, output) = race.settle(entrant, reached)
        figures["steps"] = int(steps.max())
    else:
        run, first, output = race.first_call(entrant)
    if judge:
        scores = np.asarray(judge(output))
        figures["score"] = float(np.median(scores))
    if target is not None:
        lost = float(np.mean(~(scores <= ROUNDING * target)))
        figures |= {"target": target, "lost": lost, "missed": lost > may_lose}
    taken = {name: [first] if name.startswith("NumPy") else []}  # it has nothing to warm up
    pace = (SECONDS, ENOUGH) if arrays.platform() == "gpu" else (0, 1e-9)  # a trial needs one call
    return figures | {
        "first": first,
        "warm": timing.warm({name: run}, *pace, taken)[name],
    }
