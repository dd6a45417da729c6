"""The same steps of Adam or SGD: jaxgd, the usual Python loop around optax, and a scan by hand."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from sklearn.datasets import load_digits

import jaxgd
from benchmarks import timing

LIKE = 0.05  # final losses must agree to this share of the way down from the first


class Case(NamedTuple):
    loss: Any
    x0: Any
    data: tuple[np.ndarray, np.ndarray]
    batch_size: int
    epochs: int
    optimizer: Any


def network(*widths):
    random = np.random.default_rng(0)
    return [
        (np.float32(random.normal(size=(a, b)) / a**0.5), np.zeros(b, np.float32))
        for a, b in itertools.pairwise(widths)
    ]


def forward(layers, X):
    for weights, bias in layers[:-1]:
        X = jnp.tanh(X @ weights + bias)
    return X @ layers[-1][0] + layers[-1][1]


def digits():
    def loss(layers, batch):
        X, y = batch
        return optax.softmax_cross_entropy_with_integer_labels(forward(layers, X), y).mean()

    X, y = load_digits(return_X_y=True)
    data = np.float32(X / 16), np.int32(y)
    return Case(loss, network(64, 32, 10), data, 32, 40, optax.adam(3e-3))


def single_rows():
    def loss(w, batch):
        X, y = batch
        return jnp.mean((X @ w - y) ** 2) / 2

    random = np.random.default_rng(2)
    X = random.normal(size=(10_000, 20)).astype(np.float32)
    y = np.float32(X @ random.normal(size=20) + random.normal(size=len(X)))
    return Case(loss, np.zeros(20, np.float32), (X, y), 1, 2, optax.sgd(1e-3))


PROBLEMS = {
    "network 64-32-10 on digits, batches of 32": digits,
    "linear, batches of 1": single_rows,
}


def with_jaxgd(case):
    options = {"batch_size": case.batch_size, "epochs": case.epochs, "optimizer": case.optimizer}
    return lambda: jaxgd.minimize_stochastic(case.loss, case.x0, case.data, **options).x


def stepper(case):
    def step(carry, batch):
        x, state = carry
        updates, state = case.optimizer.update(jax.grad(case.loss)(x, batch), state, x)
        return optax.apply_updates(x, updates), state

    return step


def python_loop(case):
    """Batches are cut in NumPy, which is several times faster than indexing JAX arrays."""
    step, size = jax.jit(stepper(case), donate_argnums=0), case.batch_size

    def run():
        random, x = np.random.default_rng(0), jax.tree.map(jnp.array, case.x0)
        carry = x, case.optimizer.init(x)
        for _ in range(case.epochs):
            order = random.permutation(len(case.data[0]))
            X, y = (array[order] for array in case.data)
            for first in range(0, len(X), size):
                carry = step(carry, (X[first : first + size], y[first : first + size]))
        return carry[0]

    return run


def scan_by_hand(case):
    step, rows = stepper(case), len(case.data[0])
    whole = rows - rows % case.batch_size

    @jax.jit
    def train(x, data):
        def take(carry, chosen):
            return step(carry, tuple(array[chosen] for array in data)), None

        def epoch(carry, key):
            order = jax.random.permutation(key, rows)
            carry, _ = lax.scan(take, carry, order[:whole].reshape(-1, case.batch_size))
            return take(carry, order[whole:]) if whole < rows else (carry, None)

        keys = jax.random.split(jax.random.key(0), case.epochs)
        return lax.scan(epoch, (x, case.optimizer.init(x)), keys)[0][0]

    return lambda: train(case.x0, case.data)


def run(case, pace):
    """The first and the warm call of each run, from NumPy data to the final parameters."""
    runs = {
        "jaxgd": with_jaxgd(case),
        "optax, Python loop": python_loop(case),
        "scan by hand": scan_by_hand(case),
    }
    first, losses = {}, {}
    for name, train in runs.items():
        first[name], x = timing.once(train)
        losses[name] = float(case.loss(x, case.data))
    least = min(losses.values())
    if not np.max(list(losses.values())) - least <= LIKE * (case.loss(case.x0, case.data) - least):
        raise RuntimeError(f"The runs end at unlike losses: {losses}")
    size = sum(leaf.size for leaf in jax.tree.leaves(case.x0))
    return {"size": size, "first": first, "warm": timing.warm(runs, pace.seconds)}
