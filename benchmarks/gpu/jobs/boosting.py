"""Whole boosted fits under log loss, scored on test rows; then prediction and binning."""

from functools import partial

import jax
import numpy as np

import jaxgd
from benchmarks import race
from benchmarks.boosting.entrants import with_jaxgd, with_xgboost
from benchmarks.boosting.race import STUMPS, TREES
from benchmarks.gpu import arrays, data, records

TEST_ROWS = 500_000
KINDS = {
    "trees": ("{} trees of depth 6", TREES, "auto"),
    "exact": ("{} trees of depth 6, exact splits", TREES, "exact"),
    "stumps": ("{} stumps", STUMPS, "auto"),
}
SAMPLED = {"subsample": 1 / 8, "sampling_method": "gradient_based"}


def boost(quick, kind, source):
    title, plan, splits = KINDS[kind]
    plan = plan._replace(rounds=5) if quick else plan
    rows = (data.FEW, data.FEW) if quick else (data.ROWS_FROM[source], TEST_ROWS)
    given, (X_test, y_test) = data.nonlinear(*rows)
    is_on_host = source == "NumPy"
    given = [np.array(array) for array in given] if is_on_host else given
    X, models = given[0], {}
    work = f"{title.format(plan.rounds)}, {data.size_of(X)} from {source}"

    def ours():
        models["jaxgd"] = with_jaxgd("log_loss", plan, splits=splits, max_features=1.0)
        return lambda: models["jaxgd"].fit(*arrays.unread(*given))

    def xgboost(name, xp=None, **options):
        xp = xp or arrays.cupy()
        model = models[name] = with_xgboost("log_loss", plan, device=_xgboost_device(), **options)
        shared = arrays.shared(xp, given)
        return lambda: model.fit(*map(xp.asarray, shared))

    def test_loss(model):
        chances = arrays.to_host(_predictor(model, X_test)()).astype(float)
        return -np.log(np.where(y_test, chances, 1 - chances).clip(1e-15)).mean()

    variants = {"XGBoost": {}}
    if splits == "auto":
        variants["XGBoost, an eighth of the rows"] = SAMPLED
    if is_on_host:  # the others copy X with CuPy first, so that they bin on the device
        variants["XGBoost, binning on the host"] = {"xp": np}
    entrants = {"jaxgd": ours} | {n: partial(xgboost, n, **way) for n, way in variants.items()}
    yield from records.contest(work, entrants, test_loss)
    if splits == "exact":
        return

    entrants = {n: partial(_predictor, models[n], X) for n in ("jaxgd", "XGBoost") if n in models}
    counted = {} if is_on_host else {"bytes": X.nbytes, "counted": "one read of X"}
    yield from records.contest(f"predict, {work}", entrants, **counted)
    if kind == "trees" and not is_on_host:
        counted = {"bytes": X.nbytes + X.size, "counted": "one read of X, and a byte for each cell"}
        entrant = partial(_binning, models["jaxgd"], X)
        yield records.measure(f"binning, {data.size_of(X)}", "jaxgd", entrant, **counted)


def _predictor(model, X):
    """Of each row's chance, which ends where X began: on the device or on the host."""
    if isinstance(model, jaxgd.BoostingClassifier):
        return partial(jaxgd.boosting.predict, model.model_, X)
    xp, booster = arrays.cupy(), model.get_booster()
    (shared,) = arrays.shared(xp, [X])
    finish = arrays.to_host if isinstance(X, np.ndarray) else arrays.wait_for_cupy
    return lambda: finish(booster.inplace_predict(xp.asarray(shared)))


def _binning(model, X):
    encoder = jax.device_put(model.model_.encoder)
    return race.jitted(lambda encoder, X: encoder.encode(X), encoder, X)


def _xgboost_device():
    import xgboost

    if arrays.platform() != "gpu":
        return "cpu"
    if not xgboost.build_info()["USE_CUDA"]:  # it would fall back to the CPU
        raise ModuleNotFoundError("XGBoost is built without CUDA.", name="xgboost")
    return "cuda"
