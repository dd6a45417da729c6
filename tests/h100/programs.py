"""The package's programs, each reached as a user would reach it under `jit`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

import jaxgd
import jaxgd.boosting
import jaxgd.linear
from tests.h100.compiler import array, build

SMALL, LARGE = (2**16, 64), (10**7, 100)  # a pass over the first is cheap, and over the second not
CLASSES = 4


class Case(NamedTuple):
    run: Callable  # (X, y, **options)
    step: str | None  # the function that the program's main loop calls
    shape: tuple[int, int] = SMALL
    labels: str = "float32"
    fit: Callable | None = None  # its model takes the place of y

    @property
    def inputs(self):
        X, y = array(*self.shape), array(self.shape[0], dtype=self.labels)
        return X, jax.eval_shape(self.fit, X, y).model if self.fit else y


def logistic(w, X, y):
    return jnp.logaddexp(0, -y * (X @ w)).mean()


def softmax(w, X, y):
    """Its product of two matrices would be in TF32 if left alone."""
    return optax.softmax_cross_entropy(X @ w, jax.nn.one_hot(y, CLASSES)).mean()


def minimize(**settings):
    def run(X, y, **options):
        return jaxgd.minimize(logistic, jnp.zeros(X.shape[1]), (X, y), **settings, **options)

    return Case(run, "Descent.step")


def minimize_softmax(X, y, **options):
    return jaxgd.minimize(softmax, jnp.zeros((X.shape[1], CLASSES)), (X, y), **options)


def least_squares(X, y, **options):
    return jaxgd.least_squares(lambda w: jnp.tanh(X @ w) - y, jnp.zeros(X.shape[1]), **options)


def stochastic(X, y, **options):
    settings = {"batch_size": 512, "epochs": 5, "optimizer": optax.adam(0.01), "key": 0} | options
    start = jnp.zeros((X.shape[1], CLASSES))
    return jaxgd.minimize_stochastic(lambda w, b: softmax(w, *b), start, (X, y), **settings)


def linear(solver, classes=2, **settings):
    settings |= {"solver": solver, "loss": "log_loss", "n_classes": classes, "alpha": 1e-3}
    step = "take.<locals>.body" if solver == "sgd" else "Descent.step"
    return Case(functools.partial(jaxgd.linear.fit, **settings), step, labels="int32")


def boosting(shape, **settings):
    settings |= {"loss": "log_loss", "n_classes": 2}
    return Case(functools.partial(jaxgd.boosting.fit, **settings), "one_round", shape, "int32")


def prediction(**settings):
    fit = functools.partial(jaxgd.boosting.fit, **settings)
    return Case(lambda X, model: jaxgd.boosting.predict(model, X), None, LARGE, fit=fit)


def large(case):
    return case._replace(shape=LARGE)


CASES = {
    "lbfgs": minimize(),
    "lbfgs-bounds": minimize(bounds=(-1, 1)),
    "lbfgs-classes": Case(minimize_softmax, "Descent.step", labels="int32"),
    "lbfgs-large": large(minimize()),
    "bfgs": minimize()._replace(shape=(64, 8)),
    "gd": minimize(method="gd"),
    "gd-rate": minimize(method="gd", learning_rate=0.1),
    "adam": minimize(method=optax.adam(0.1)),
    "proximal": minimize(prox=jaxgd.prox.l1(0.01)),
    "pattern": minimize(method="pattern"),
    "newton": minimize(method="newton"),
    "newton-large": large(minimize(method="newton")),
    "least-squares": Case(least_squares, "Descent.step", (2**16, 8)),
    "least-squares-large": Case(least_squares, "Descent.step", LARGE),
    "stochastic": Case(stochastic, "take.<locals>.body", LARGE, "int32"),
    "stochastic-long-batches": Case(
        functools.partial(stochastic, batch_size=2**17), "take.<locals>.body", LARGE, "int32"
    ),
    "linear-auto": linear("auto"),
    "linear-auto-large": large(linear("auto")),
    "linear-auto-classes": large(linear("auto", CLASSES)),
    "linear-batch": linear("batch"),
    "linear-batch-classes": linear("batch", CLASSES),
    "linear-batch-large": large(linear("batch")),
    "linear-sgd": large(linear("sgd")),
    "linear-sgd-classes": large(linear("sgd", CLASSES)),
    "stumps": boosting((10**6, 28), max_depth=1),
    "stumps-exact": boosting((10**6, 28), max_depth=1, splits="exact"),
    "stumps-large": boosting(LARGE, max_depth=1),
    "trees": boosting((10**6, 28)),
    "trees-large": boosting(LARGE),
    "trees-exact": boosting(LARGE, splits="exact"),
    "predict-stumps": prediction(max_depth=1),
    "predict-trees": prediction(),
}


@functools.cache
def compiled(name):
    return build(CASES[name].run, *CASES[name].inputs)
