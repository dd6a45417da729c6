"""Boosting's part of `python -m benchmarks`."""

from functools import partial

from benchmarks.boosting import custom, fits, overheads, prediction, race, report, sampling, tabular

QUICK_ONLY = {"small trees", "small stumps", "small table with text", "one row, small trees"}
QUICK = {"boston"}


def sections(pace):
    """Each section's title, problems, measurement and table. Predictions reuse earlier fits."""
    timed = partial(race.run, pace=pace)
    predicted = partial(prediction.run, pace=pace)
    return [
        ("boosting defaults", tabular.PROBLEMS, tabular.run, report.defaults),
        ("boosting fits", fits.TARGETS, timed, report.fits),
        ("boosting custom losses", custom.PROBLEMS, partial(custom.run, pace=pace), report.custom),
        ("boosting shapes", fits.SHAPES, timed, report.fits),
        ("boosting prediction", prediction.PROBLEMS, predicted, report.prediction),
        ("boosting overheads", overheads.PROBLEMS, overheads.run, report.overheads),
        ("boosting sampled splits", sampling.PROBLEMS, sampling.run, report.sampling),
    ]
