"""Excess loss against wall time, with a colour for each method and a style for each library."""

from math import ceil

from matplotlib.figure import Figure

from benchmarks.linear.curves import FLOOR
from benchmarks.linear.problem import GAP

_STYLES = {  # by the first of these that a run's name holds
    "jaxgd, no rate": {"linestyle": "-", "marker": "o", "markerfacecolor": "white"},
    "jaxgd": {"linestyle": "-", "marker": "o", "linewidth": 2.2},
    "Gram": {"linestyle": "--", "marker": "x"},
    "NumPy": {"linestyle": "--"},
    "no rate": {"linestyle": ":", "marker": "s", "markerfacecolor": "white"},
    "newton-cg": {"linestyle": ":", "marker": "^"},
    "newton-cholesky": {"linestyle": ":", "marker": "v"},
    "": {"linestyle": ":", "marker": "s"},
}


def draw(results, title, path):
    """`results` maps each count of rows to its runs."""
    columns = min(len(results), 2)
    lines = ceil(len(results) / columns)
    figure = Figure(figsize=(5.5 * columns + 3.5, 4.2 * lines + 0.8), layout="constrained")
    colours, legend = {}, {}
    for place, (rows, runs) in enumerate(results.items(), 1):
        axes = figure.add_subplot(lines, columns, place, xscale="log", yscale="log")
        for run in runs:
            label = f"{run['method']}: {run['name']}"
            style = next(style for part, style in _STYLES.items() if part in run["name"])
            (legend[label],) = axes.plot(
                [point["seconds"] for point in run["curve"]],
                [max(point["excess"], FLOOR) for point in run["curve"]],
                color=colours.setdefault(run["method"], f"C{len(colours)}"),
                **{"linewidth": 1.2, "markersize": 4.5} | style,
            )
        target = axes.axhline(GAP, color="black", linewidth=0.8)
        axes.tick_params(which="minor", labelbottom=False)  # they would overlap
        axes.set(title=f"{rows:,} rows", xlabel="seconds, whole warm fit", ylim=(FLOOR / 2, None))
        axes.set_ylabel(f"loss / optimum − 1, down to {FLOOR:g}")
        axes.grid(alpha=0.25)
    legend[f"within {GAP:.1%}"] = target
    figure.legend(legend.values(), legend, loc="outside right center", fontsize=9, handlelength=3.5)
    figure.suptitle(title, parse_math=False)  # a file's name may hold dollar signs
    figure.savefig(path, dpi=130)
