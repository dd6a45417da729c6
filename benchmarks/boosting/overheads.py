"""What compiling adds to a first fit, and the peak memory of a fit, in a fresh process."""

import jax

from benchmarks import fresh, timing
from benchmarks.boosting import fits
from benchmarks.boosting.entrants import with_jaxgd
from benchmarks.boosting.race import STUMPS, TREES

PROBLEMS = {
    "stumps, squared": lambda: (fits.SQUARED, STUMPS),
    "stumps, logistic": lambda: (fits.LOGISTIC, STUMPS),
    "trees, logistic": lambda: (fits.LOGISTIC, TREES),
    "small trees": lambda: (fits.SMALL, fits.SMALL_TREES),
}


def run(problem):
    return fresh.call(_measure, *problem)


def _measure(source, plan):
    task = source.load()
    jax.devices()

    def fit():
        return task.fit(with_jaxgd(task.loss, plan))

    # Timed apart from the warm peak, whose measurement makes the fit ask for its pages anew.
    first, warm = (timing.once(fit)[0] for _ in range(2))
    peak = fresh.peak_memory(fit)
    return {
        "shape": task.X.shape,
        "plan": plan._asdict(),
        "first": first,
        "warm": warm,
        "peak": peak,
    }
