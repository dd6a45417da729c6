"""Time jaxgd beside its peers, on JAX's default device. See docs/benchmarks.md for the method."""

import argparse
import sys
from pathlib import Path

from benchmarks.lazy import Module


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="large jobs, beside GPU libraries")
    parser.add_argument("--quick", action="store_true", help="a trial, which needs no GPU")
    parser.add_argument("--brief", action="store_true", help="all problems, timed briefly")
    parser.add_argument(
        "--only",
        default="",
        metavar="TEXT",
        help="problems with TEXT in the name; with --gpu, jobs, and commas separate several",
    )
    parser.add_argument(
        "--section",
        action="append",
        metavar="TEXT",
        help="sections with TEXT in the title; repeats",
    )
    parser.add_argument(
        "--deadline", type=float, default=470, metavar="SECONDS", help="at which --gpu stops"
    )
    parser.add_argument("--output", type=Path, default=Path("benchmark-results.json"))
    options = parser.parse_args()
    if options.gpu and (options.brief or options.section):
        parser.error("--gpu takes neither --brief nor --section. Choose jobs with --only.")
    return options


if __name__ == "__main__":
    options = parse_options()
    sys.exit(Module("benchmarks.gpu.command" if options.gpu else "benchmarks.suite").main(options))
