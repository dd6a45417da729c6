"""The command line. What can be wrong with it is refused before any slow run."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from benchmarks.linear.problem import LOSSES

_DEFAULTS = {
    "rows": [10**3, 10**4, 10**5, 10**6],
    "features": 100,
    "batch_sizes": [1, 32, 256],
    "budget": 5.0,
}
_QUICK = {"rows": [2000], "features": 10, "batch_sizes": [1, 32], "budget": 0.2}


def count(text):
    """A whole number from 1 up, which may be written as 1e6."""
    number = float(text)
    if not (number >= 1 and number.is_integer()):
        raise ValueError(text)
    return int(number)


def seconds(text):
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def parse(description, arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.linear", description=description)
    add, counts = parser.add_argument, {"type": count, "nargs": "+", "metavar": "N"}
    add("--rows", **counts, help="default: 1e3 1e4 1e5 1e6, or all of --data")
    add("--features", type=count, metavar="N", help="default: 100")
    add("--batch-sizes", **counts, help="default: 1 32 256")
    add("--loss", choices=list(LOSSES), default="squared_error")
    add("--correlated", action="store_true", help="correlate each feature with its neighbours")
    add("--dtype", choices=["float32", "float64"], default="float32")
    add("--data", type=Path, metavar="FILE.npz", help="your own arrays, named X and y")
    add(
        "--budget",
        type=seconds,
        metavar="SECONDS",
        help="cut a run short once its next fit would take longer (default: 5); "
        "an estimator always gets one epoch",
    )
    add("--plot", type=Path, metavar="FILE.png", help="draw excess loss against wall time")
    add("--output", type=Path, metavar="FILE.json", help="write every figure and curve")
    add("--quick", action="store_true", help="a trial: small defaults and a short budget")
    options = parser.parse_args(arguments)

    if options.data and (options.features or options.correlated):
        parser.error("--features and --correlated describe made-up data, and not --data.")
    for path in filter(None, [options.plot, options.output]):
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"Cannot write {path}: it must be a file in a folder that exists.")
    if options.plot and options.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        parser.error("--plot must end in .png, .svg or .pdf.")
    if options.plot and not find_spec("matplotlib"):
        parser.error("--plot needs matplotlib: pip install matplotlib")
    for name, default in (_QUICK if options.quick else _DEFAULTS).items():
        if getattr(options, name) is None and not (options.data and name in ("rows", "features")):
            setattr(options, name, default)
    return options
