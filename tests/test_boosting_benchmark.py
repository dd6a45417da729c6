"""The boosting benchmarks compare like with like. Nothing here depends on any time."""

import jax
import numpy as np
import pytest

from benchmarks.boosting import custom, entrants, numpy_booster, report, synthetic, tabular
from benchmarks.boosting.entrants import Plan


@pytest.mark.parametrize("loss", custom.LAMBDAS)
def test_the_derivatives_by_hand_are_those_of_the_lambdas(loss):
    scores, y = np.linspace(-3, 3, 8), np.tile([0.0, 1.0], 4)
    slope = jax.grad(custom.LAMBDAS[loss])
    expected = [jax.vmap(derivative)(scores, y) for derivative in (slope, jax.grad(slope))]
    np.testing.assert_allclose(custom.BY_HAND[loss].derivatives(scores, y), expected, atol=1e-6)


def test_the_numpy_booster_takes_the_steps_of_sklearn():
    task, plan = synthetic.Synthetic(synthetic.classification, 2000, 8, 0).load(), Plan(20, 1)
    X = task.X.round().clip(-1, 1)  # so that bins lose nothing, and no leaf is small
    scores = numpy_booster.boost(numpy_booster.binned(X), task.y, custom.BY_HAND[task.loss], plan)
    expected = entrants.with_sklearn(task.loss, plan).fit(X, task.y).decision_function(X)
    np.testing.assert_allclose(scores, expected, atol=1e-5)


@pytest.mark.usefixtures("data_folder")
def test_the_exposure_is_no_feature_and_leaks_are_dropped():
    task = tabular.load("insurance").with_categories(255)
    assert list(task.X) == ["veh_value", "veh_body", "veh_age", "gender", "area", "agecat"]
    assert task.X.index.intersection(task.X_test.index).empty
    model = task.fit(entrants.with_sklearn(task.loss, Plan(5, 2)))
    claims = model.predict(task.X) @ task.exposure
    assert claims == pytest.approx(task.y.sum(), rel=0.01)


@pytest.mark.parametrize(
    ("seconds", "loss", "said"), [(1, 1.004, "2×, met"), (2, 1, "not met"), (1, 1.006, "(loss)")]
)
def test_a_target_needs_both_the_time_and_the_loss(seconds, loss, said):
    figures = {"jaxgd": (seconds, loss), "fast": (3, 1), "slow": (9, 2)}
    figures = {name: {"seconds": s, "loss": each} for name, (s, each) in figures.items()}
    row = {"shape": (9, 2), "plan": Plan(5, 2)._asdict(), "target": 2, "figures": figures}
    assert said in report.fits({"work": row})
