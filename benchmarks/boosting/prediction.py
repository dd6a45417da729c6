"""Predictions of many rows and of one, by the models that the other sections fitted."""

from functools import partial
from typing import NamedTuple

import pandas as pd

from benchmarks.boosting import fits, race
from benchmarks.boosting.race import STUMPS, TREES, Case
from benchmarks.boosting.synthetic import Synthetic
from benchmarks.boosting.tabular import TABLES

ONE_ROW = 1e-3  # seconds


class Framed(NamedTuple):
    """The same numbers in a DataFrame."""

    source: Synthetic

    def load(self):
        task = self.source.load()
        X, X_test = (pd.DataFrame(X).add_prefix("x") for X in (task.X, task.X_test))
        return task._replace(X=X, X_test=X_test)


def _all_rows(*case):
    return Case(*case), None


def _one_row(*case):
    return Case(*case), 1


PROBLEMS = {
    "stumps, squared": partial(_all_rows, fits.SQUARED, STUMPS, 3),
    "trees, logistic": partial(_all_rows, fits.LOGISTIC, TREES, 1),
    "one row, stumps, array": partial(_one_row, fits.SQUARED, STUMPS),
    "one row, trees, array": partial(_one_row, fits.LOGISTIC, TREES),
    "one row, trees, DataFrame": partial(_one_row, Framed(fits.SMALL), TREES),
    "one row, trees, DataFrame with text (adult)": partial(_one_row, TABLES["adult"], TREES),
    "small trees": partial(_all_rows, fits.SMALL, fits.SMALL_TREES),
    "one row, small trees": partial(_one_row, Framed(fits.SMALL), fits.SMALL_TREES),
}


def run(problem, pace):
    case, rows = problem
    task, runs = case.source.load(), {}
    for name, entrant in case.entrants().items():
        prepared = entrant.prepared(task)
        runs[name] = partial(task.predict, race.model(case, name, prepared), prepared.X[:rows])
    runs["jaxgd"]()  # which compiles
    figures = {name: {"seconds": seconds} for name, seconds in race.in_turns(runs, pace).items()}
    described = case.described(task._replace(X=task.X[:rows]))
    return described | {"limit": ONE_ROW if rows == 1 else None, "figures": figures}
