"""The batch-versus-SGD results as Markdown."""

from benchmarks.linear.problem import GAP
from benchmarks.tables import duration, excess, markdown

KEY = f"""\
Times are of whole warm fits from NumPy arrays, shuffling included. "First call" is the shortest
fit, with compilation. Rows per second, passes and excess loss (above the optimum, as a share of
it) are those of the longest fit. "To {GAP:.1%}" is the time of the shortest fit that comes so near.
Estimators run whole epochs, while a NumPy loop may stop within one. With no rate, each library
takes its own steps. Under squared loss, jaxgd's batch descent at a rate goes through a Gram matrix
when that pays, and reads the rows no more: "NumPy, Gram" does the same."""
_MISSES = {"diverged": "diverged", "ended": "never", "cut short": "not in the budget"}


def table(results):
    header = ["method", "run", "rate", "first call", "rows/s", f"to {GAP:.1%}", "passes", "excess"]
    return markdown(header, [_row(result) for result in results])


def _row(result):
    def cell(key, show):
        return "" if result[key] is None else show(result[key])

    passes = cell("passes", _rounded)
    return [
        result["method"],
        result["name"],
        cell("rate", "{:.2g}".format),
        duration(result["first"]),
        cell("rows per second", lambda rows: f"{_rounded(rows / 1e6)} M"),
        cell("arrival", duration) or _MISSES[result["ending"]],
        f"{passes} (cut short)".strip() if result["ending"] == "cut short" else passes,
        cell("excess", excess),
    ]


def _rounded(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
