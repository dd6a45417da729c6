"""The four libraries, with their defaults or set alike."""

from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from math import inf
from typing import NamedTuple

import jax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import jaxgd

LEAST_ROWS, L2 = 20, 1.0  # of a leaf
PACKAGES = {"LightGBM": "lightgbm", "XGBoost": "xgboost"}  # those that may be absent


class Plan(NamedTuple):
    """What is the same for all. None stops early, and each has about 255 bins."""

    rounds: int
    depth: int
    rate: float = 0.1


class Entrant(NamedTuple):
    build: Callable  # (loss, plan or None for the defaults, **options) -> an estimator
    most_levels: float | None = inf  # of a category; None if it reads text as it is

    def given(self, **options):
        return self._replace(build=partial(self.build, **options))

    def prepared(self, task):
        return task if self.most_levels is None else task.with_categories(self.most_levels)


def with_jaxgd(loss, plan, /, **options):
    settings = {"loss": loss, "random_state": 0}
    if plan:
        settings |= _shared(plan) | {"n_estimators": plan.rounds, "early_stopping": False}
        settings |= {"min_samples_leaf": LEAST_ROWS, "l2_regularization": L2}
    kind = jaxgd.BoostingClassifier if loss == "log_loss" else jaxgd.BoostingRegressor
    return kind(**settings | options)


def with_lightgbm(loss, plan, /, **options):
    import lightgbm

    settings = {"random_state": 0, "verbose": -1, "n_jobs": -1}
    if loss == "poisson":
        settings["objective"] = "poisson"
    if plan:
        settings |= _shared(plan) | {"n_estimators": plan.rounds, "num_leaves": 2**plan.depth}
        settings |= {"min_child_samples": LEAST_ROWS, "reg_lambda": L2}
    kind = lightgbm.LGBMClassifier if loss == "log_loss" else lightgbm.LGBMRegressor
    return kind(**settings | options)


def with_xgboost(loss, plan, /, **options):
    import xgboost

    settings = {"random_state": 0, "enable_categorical": True}
    if loss == "poisson":
        settings["objective"] = "count:poisson"
    if plan:
        settings |= _shared(plan) | {"n_estimators": plan.rounds, "reg_lambda": L2}
        if loss == "squared_error":  # it limits a leaf's curvature, which only here counts rows
            settings["min_child_weight"] = LEAST_ROWS
    kind = xgboost.XGBClassifier if loss == "log_loss" else xgboost.XGBRegressor
    return kind(**settings | options)


def with_sklearn(loss, plan, /):
    settings = {"loss": loss, "random_state": 0, "categorical_features": "from_dtype"}
    if plan:
        settings |= _shared(plan) | {"max_iter": plan.rounds, "max_leaf_nodes": 2**plan.depth}
        settings |= {"min_samples_leaf": LEAST_ROWS, "l2_regularization": L2}
        settings["early_stopping"] = False
    kind = HistGradientBoostingClassifier if loss == "log_loss" else HistGradientBoostingRegressor
    return kind(**settings)


def _shared(plan):
    return {"max_depth": plan.depth, "learning_rate": plan.rate}


OURS = {"jaxgd": Entrant(with_jaxgd, most_levels=None)}
PEERS = {
    "LightGBM": Entrant(with_lightgbm),
    "XGBoost": Entrant(with_xgboost),
    "scikit-learn": Entrant(with_sklearn, most_levels=255),
}
if jax.default_backend() == "gpu":
    PEERS["XGBoost, CUDA"] = PEERS["XGBoost"].given(device="cuda")


def present(entrants):
    """Those whose library is installed. A name is the library's, and after a comma anything."""
    return {name: each for name, each in entrants.items() if _is_installed(name.split(",")[0])}


@cache
def _is_installed(library):
    if library in PACKAGES and not find_spec(PACKAGES[library]):
        print(f"Skipped {library}: it is not installed.", flush=True)
        return False
    return True
