"""Time batch, minibatch and single-row descent on a linear model, beside NumPy and scikit-learn.

jaxgd runs on JAX's default device, and the others on the host.
"""

import json
import sys

from tqdm import tqdm

from benchmarks import machine
from benchmarks.linear import curves, data, entrants, report
from benchmarks.linear.options import parse
from benchmarks.linear.problem import solved

PACKAGES = "jax", "jaxlib", "numpy", "scikit-learn"


def source(options):
    """The data's name, its counts of rows, and a function from one of those to X and y."""
    if options.data:
        X, y = data.load(options.data, options.loss, options.dtype)
        counts = options.rows or [len(X)]
        if max(counts) > len(X):
            raise data.DataError(f"--rows asks for {max(counts):,}, but X has only {len(X):,}.")
        name = f"{options.data.name}, {X.shape[1]} features"
        return name, counts, lambda rows: data.sample(X, y, rows)

    def make(rows):
        arrays = data.synthetic(rows, options.features, options.loss, options.correlated)
        return [array.astype(options.dtype, copy=False) for array in arrays]

    kind = "correlated" if options.correlated else "independent"
    return f"{options.features} {kind} features", options.rows, make


def measure(X, y, options):
    problem = solved(X, y, options.loss)
    lineup = list(entrants.lineup(problem, options.batch_sizes))
    bar = tqdm(lineup, f"{len(X):,} rows", leave=False, disable=None)
    return [curves.trace(entrant, problem, options.budget) for entrant in bar]


def run(options):
    name, counts, make = source(options)
    title, host = f"{name}, {options.loss}, {options.dtype}", machine.describe(PACKAGES)
    print(f"{machine.header(host)}\n\n# {title}\n\n{report.KEY}", flush=True)
    results = {}
    for rows in sorted(set(counts)):
        results[rows] = measure(*make(rows), options)
        print(f"\n## {rows:,} rows\n\n{report.table(results[rows])}", flush=True)
        # After each size, so that an interrupted run leaves what it has.
        if options.output:
            saved = {"machine": host, "data": title, "budget": options.budget, "rows": results}
            options.output.write_text(json.dumps(saved, indent=1))
        if options.plot:
            from benchmarks.linear import plot  # matplotlib is optional

            plot.draw(results, f"{title}\njaxgd on {host['device']}", options.plot)


def main(arguments=None):
    try:
        run(parse(__doc__, arguments))
    except data.DataError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
