"""What splits chosen on sampled rows lose, on data where a sample could mislead."""

from functools import partial

from benchmarks.boosting import fits
from benchmarks.boosting.entrants import Plan, with_jaxgd
from benchmarks.boosting.race import TREES, Case
from benchmarks.boosting.synthetic import RARE, Synthetic, heavy_tails, rare_class, regression

_SOURCES = {  # with many test rows, since a few of them decide the loss
    f"rare class ({RARE:.1%})": Synthetic(rare_class, test_rows=1_000_000),
    "heavy-tailed target": Synthetic(heavy_tails, test_rows=1_000_000),
    "rows sorted by the target": Synthetic(regression, is_sorted=True),
}
PROBLEMS = {
    f"{data}, {model}": partial(Case, source, plan)
    for data, source in _SOURCES.items()
    for model, plan in {"trees": TREES, "stumps, fewer rounds": Plan(200, 1)}.items()
}
PROBLEMS["small stumps"] = partial(Case, fits.SMALL, Plan(50, 1))


def run(case):
    task = case.source.load()
    return case.described(task) | {
        splits: task.test_loss(task.fit(with_jaxgd(task.loss, case.plan, splits=splits)))
        for splits in ("auto", "exact")
    }
