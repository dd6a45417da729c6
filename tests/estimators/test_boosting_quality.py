"""With no tuning, boosting is as good on public tables as the best default of three libraries."""

import pytest
from scipy.stats import gmean

from benchmarks.boosting import tabular
from benchmarks.boosting.entrants import PEERS


@pytest.mark.usefixtures("data_folder")
def test_the_defaults_against_the_best_peer_on_each_table():
    """One test, since the mean needs every table and the workers share no results."""
    pytest.importorskip("lightgbm")
    pytest.importorskip("xgboost")
    ratios = {}
    for name in tabular.TABLES:
        task = tabular.load(name)
        best = min(tabular.default_fit(task, peer)["loss"] for peer in PEERS)
        ratios[name] = tabular.default_fit(task)["loss"] / best
    report = ", ".join(f"{name} {ratio:.3f}" for name, ratio in ratios.items())
    print(report)
    assert len(ratios) == 8
    assert all(ratio <= 1.05 for ratio in ratios.values()), report
    assert gmean(list(ratios.values())) <= 1, report
