"""Eight public tables, and the test loss of each library's defaults on them."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import problems, timing
from benchmarks.boosting.entrants import OURS, PEERS, present
from benchmarks.boosting.task import Task

TEST_SHARE = 0.25


class Table(NamedTuple):
    file: str
    target: str
    loss: str
    dropped: tuple[str, ...] = ()  # leaks, ids and constants
    exposure: str | None = None

    def load(self, seed=0):
        """A `Task` whose test rows are drawn at random. Text stays as pandas reads it."""
        path = problems.data_folder(f"tabular/{self.file}") / "tabular" / self.file
        if not path.exists():
            raise problems.MissingDataError(f"there is no {path}")
        X = pd.read_csv(path, na_values="?").drop(columns=list(self.dropped))
        X = X.dropna(subset=self.target)
        y = X.pop(self.target)
        y = pd.factorize(y, sort=True)[0] if self.loss == "log_loss" else y.to_numpy(float)
        exposure = X.pop(self.exposure).to_numpy() if self.exposure else None
        order = np.random.default_rng(seed).permutation(len(y))
        test, train = np.split(order, [round(TEST_SHARE * len(y))])
        exposures = () if exposure is None else (exposure[train], exposure[test])
        return Task(self.loss, X.iloc[train], y[train], X.iloc[test], y[test], *exposures)


TABLES = {
    "boston": Table("boston.csv", "MEDV", "squared_error"),
    "california": Table("california_housing.csv.gz", "median_house_value", "squared_error"),
    "adult": Table("adult.csv.gz", "income", "log_loss"),
    "bike sharing": Table(
        "bike_sharing_hourly.csv.gz",
        "cnt",
        "poisson",
        ("casual", "registered", "instant", "dteday"),
    ),
    "letter": Table("letter_recognition.csv.gz", "letter", "log_loss"),
    "spambase": Table("spambase.csv.gz", "spam", "log_loss"),
    "insurance": Table(
        "insurance_car_claims.csv.gz",
        "numclaims",
        "poisson",
        ("clm", "claimcst0", "X_OBSTAT_"),
        exposure="exposure",
    ),
    "flights": Table(  # as known before departure
        "nyc_flights_2013.csv.gz",
        "arr_delay",
        "squared_error",
        ("arr_time", "air_time", "dep_time", "dep_delay", "year"),
    ),
}
PROBLEMS = {name: table.load for name, table in TABLES.items()}


def load(name, seed=0):
    return TABLES[name].load(seed)


def default_fit(task, library="jaxgd", **options):
    """The test loss and seconds of one fit. Those of jaxgd include whatever it compiles."""
    entrant = (OURS | PEERS)[library]
    task = entrant.prepared(task)
    seconds, model = timing.once(partial(task.fit, entrant.build(task.loss, None, **options)))
    return {"loss": task.test_loss(model), "seconds": seconds}


def defaults(task):
    """`default_fit` by jaxgd and by each peer that is installed."""
    return {library: default_fit(task, library) for library in present(OURS | PEERS)}


def run(task):
    return {"shape": task.X.shape, "loss": task.loss, "figures": defaults(task)}
