"""The sections that run without `--gpu`, on JAX's default device."""

import json
from functools import partial

import jax

from benchmarks import linear_tables, machine, problems, race, tables
from benchmarks.boosting import sections as boosting
from benchmarks.races import (
    bounds,
    implicit,
    lasso,
    least_squares,
    linear,
    minimize,
    multistart,
    newton,
    pattern,
    stochastic,
)

PACKAGES = "jax", "jaxlib", "numpy", "scipy", "optax", "optimistix", "jaxopt", "scikit-learn"
PACKAGES += "lightgbm", "xgboost-cpu", "xgboost"
QUICK_ONLY = boosting.QUICK_ONLY | {  # small stand-ins for slow problems
    "100 Rosenbrock starts",
    "100 decays",
    "small logistic fit",
    "small auto fit",
}
QUICK = QUICK_ONLY | {  # a name counts in every section that has it
    "Rosenbrock",
    "L-BFGS",
    "100,000 steps",
    "hs5",
    "correlated, 500 rows",
    "Misra1a",
    "ridge",
    "linear, batches of 1",
    "auto, 1000 × 10",
    "Styblinski-Tang, 256 starts",
    *boosting.QUICK,
}


def sections(pace, repeats):
    """Each section's title, problems, measurement and table."""

    def timed(run, share=1):
        return partial(run, pace=pace._replace(seconds=share * pace.seconds))

    briefly = partial(timed, share=0.2)  # for sections with many problems or many entrants
    return [
        ("one solve", problems.SINGLE, timed(minimize.single), tables.single),
        ("many solves", problems.MANY, timed(minimize.many), tables.twice),
        ("first call", problems.FIRST, partial(minimize.first_call, repeats=repeats), tables.first),
        ("repeated call", problems.REPEATED, timed(minimize.repeated), tables.calls),
        ("plain descent", problems.PLAIN, timed(minimize.plain), tables.plain),
        ("memory", problems.MEMORY, minimize.working_memory, tables.memory),
        ("bounds", bounds.PROBLEMS, briefly(bounds.run), tables.bounds),
        ("lasso", lasso.PROBLEMS, briefly(lasso.run), tables.lasso),
        ("newton", newton.PROBLEMS, briefly(newton.run), tables.untargeted),
        ("one fit", least_squares.SINGLE, briefly(least_squares.single), tables.twice),
        ("many fits", least_squares.MANY, briefly(least_squares.many), tables.twice),
        ("gradient of a solve", implicit.PROBLEMS, briefly(implicit.run), tables.untargeted),
        ("multistart", multistart.PROBLEMS, briefly(multistart.run), tables.untargeted),
        ("pattern search", pattern.PROBLEMS, briefly(pattern.run), tables.untargeted),
        ("minibatches", stochastic.PROBLEMS, timed(stochastic.run), tables.minibatches),
        ("linear models", linear.PROBLEMS, briefly(linear.run), linear_tables.fits),
        ("linear models: first call", linear.FIRST, linear.first_call, linear_tables.first),
        ("linear models: memory", linear.MEMORY, linear.memory, linear_tables.memory),
        *boosting.sections(pace._replace(seconds=0.3 * pace.seconds)),
    ]


def measure(makers, run):
    rows = {}
    for name, make in makers.items():
        try:
            rows[name] = run(make())
        except problems.MissingDataError as error:
            print(f"Skipped {name}: {error}.", flush=True)
    return rows


def main(options):
    jax.config.update("jax_enable_x64", True)
    seconds, repeats = (0.1, 1) if options.quick or options.brief else (1.0, 5)

    def chosen(title, makers):
        if not any(text.lower() in title for text in options.section or [""]):
            return {}
        return {
            name: make
            for name, make in makers.items()
            if options.only in name and (name in QUICK if options.quick else name not in QUICK_ONLY)
        }

    results = {"machine": machine.describe(PACKAGES)}
    print(machine.header(results["machine"]) + ", float64 unless stated")
    if options.quick:
        print("Only two peers enter each race, so the ratios may flatter jaxgd.")
    for title, makers, run, table in sections(race.Pace(seconds, not options.quick), repeats):
        if rows := measure(chosen(title, makers), run):
            results[title] = rows
            print(f"\n## {title.capitalize()}\n\n{table(rows)}", flush=True)
            options.output.write_text(json.dumps(results, indent=1))
