"""Which whole fits are timed: those with a target, and other shapes."""

from functools import partial

from benchmarks.boosting.entrants import OURS, Entrant, Plan, with_lightgbm
from benchmarks.boosting.race import STUMPS, TREES, Case
from benchmarks.boosting.synthetic import Synthetic, classification, low_noise, regression
from benchmarks.boosting.tabular import TABLES

SQUARED, LOGISTIC = Synthetic(regression), Synthetic(classification)
SMALL = Synthetic(classification, 40_000, test_rows=10_000)
SMALL_TREES = Plan(10, 6)
EXACT = {"jaxgd": OURS["jaxgd"].given(splits="exact")}
BAGGING = {"LightGBM, bagging": Entrant(with_lightgbm).given(subsample=1 / 8, subsample_freq=1)}

TARGETS = {
    "stumps, squared": partial(Case, SQUARED, STUMPS, 6),
    "stumps, logistic": partial(Case, LOGISTIC, STUMPS, 3),
    "trees, logistic": partial(Case, LOGISTIC, TREES, 2),
    "trees, squared": partial(Case, SQUARED, TREES, 2),
    "trees, squared, low noise": partial(Case, Synthetic(low_noise), TREES, 2),
    "stumps, squared, float64": partial(Case, SQUARED._replace(dtype="float64"), STUMPS, 6),
    "trees, logistic, float64": partial(Case, LOGISTIC._replace(dtype="float64"), TREES, 2),
    "stumps, logistic, against bagging": partial(Case, LOGISTIC, STUMPS, peers=BAGGING),
    "trees, logistic, against bagging": partial(Case, LOGISTIC, TREES, peers=BAGGING),
    "stumps, logistic, exact, fewer rounds": partial(Case, LOGISTIC, Plan(150, 1), ours=EXACT),
    "trees, logistic, exact, fewer rounds": partial(Case, LOGISTIC, Plan(30, 6), ours=EXACT),
    "small trees": partial(Case, SMALL, SMALL_TREES),
}
SHAPES = {
    "flights, squared": partial(Case, TABLES["flights"], TREES),
    "adult, logistic": partial(Case, TABLES["adult"], TREES),
    "letter, 26 classes": partial(Case, TABLES["letter"], TREES),
    "10^4 rows, logistic": partial(Case, LOGISTIC._replace(rows=10**4, test_rows=10**5), TREES),
    "10^7 rows, logistic, fewer rounds": partial(Case, LOGISTIC._replace(rows=10**7), Plan(10, 6)),
    "500 columns, logistic, fewer rounds": partial(
        Case, Synthetic(classification, 100_000, 500, test_rows=100_000), Plan(20, 6)
    ),
    "depth 10, logistic, fewer rounds": partial(Case, LOGISTIC, Plan(25, 10)),
    "small table with text": partial(Case, TABLES["adult"], SMALL_TREES),
}
