"""Loss against wall time, from whole fits of growing length. The loss is found off the clock."""

from functools import partial
from math import inf
from typing import NamedTuple

from benchmarks import timing
from benchmarks.linear.problem import GAP

FLOOR = 1e-7  # an excess that float32 can hardly tell from none
_BEYOND = 2  # fits past the one that arrives, to show where the curve goes
_RESOLUTION = 0.1  # of the length that just arrives


class Point(NamedTuple):
    count: int
    seconds: float
    excess: float


def trace(entrant, problem, budget):
    """One entrant's row of results. No fit but the first is begun that should outlast `budget`."""
    timing.forget_compiled()
    first = []

    def median(run, enough):
        return timing.warm({"fit": run}, budget / 200, enough)["fit"]

    def measure(count):
        run = partial(_unless_diverged, entrant.fit, problem, count)
        seconds, model, compiled = timing.watched(run)
        first.append(seconds)
        # A longer fit may need other code, so any of them may have compiled.
        if compiled or seconds < budget / 30:
            seconds = median(run, enough=budget / 10)
        return Point(count, seconds, inf if model is None else problem.excess(model))

    points, ending = _lengthen(measure, entrant, problem, budget)
    arrival = _first_arrival(measure, points)
    if arrival:  # the figure that matters most, so it is worth a median even if slow
        run = partial(entrant.fit, problem, arrival.count)
        arrival = arrival._replace(seconds=median(run, enough=budget))
        points = sorted([point for point in points if point.count != arrival.count] + [arrival])
    longest = points[-1] if points else None
    rows = longest and entrant.rows_per_count and longest.count * entrant.rows_per_count
    return {
        "method": entrant.method,
        "name": entrant.name,
        "rate": entrant.rate,
        "first": first[0],
        "arrival": arrival and arrival.seconds,
        "ending": ending,
        "passes": rows and rows / len(problem.X),
        "rows per second": rows and rows / longest.seconds,
        "excess": longest and longest.excess,
        "curve": [point._asdict() for point in points],
    }


def _lengthen(measure, entrant, problem, budget):
    """Double the length until there is no more to see. Returns the points, and why they end."""
    points, count = [], entrant.first
    while True:
        point = measure(count)
        # Early steps may overshoot, but not by this much.
        if not point.excess < 1e3 * problem.at_zero / problem.least:
            return points, "diverged"
        points.append(point)
        if point.excess <= FLOOR or sum(p.excess <= GAP for p in points) > _BEYOND:
            return points, "done"
        if 2 * count > entrant.last:
            return points, "ended"
        # What a fit costs whatever its length, such as the copy to the device, does not double.
        growth = point.seconds - points[-2].seconds if len(points) > 1 else 0
        if point.seconds + 2 * max(growth, 0) > budget:
            return points, "cut short"
        count *= 2


def _first_arrival(measure, points):
    """Bisect, since doubling alone could overstate the time twofold."""
    high = next((point for point in points if point.excess <= GAP), None)
    if high is None or high is points[0]:
        return high
    low = high.count // 2
    while high.count - low > max(_RESOLUTION * high.count, 1):
        middle = measure((low + high.count) // 2)
        low, high = (low, middle) if middle.excess <= GAP else (middle.count, high)
    return high


def _unless_diverged(fit, problem, count):
    try:
        return fit(problem, count)
    except ValueError as error:
        if "diverged" in str(error) or "overflow" in str(error):  # jaxgd's word, and scikit-learn's
            return None
        raise
