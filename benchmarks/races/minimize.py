"""Time to the same loss, for one solve and for many; first calls; plain descent; memory."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxgd
from benchmarks import peers, race, timing


def target_and_steps(problem, x0, data):
    """The loss to reach, and the steps that jaxgd takes to get there."""
    losses = jaxgd.minimize(problem.loss, x0, data, maxiter=peers.MOST_STEPS, history=True)
    losses = losses.history.fun
    if problem.reference_steps:
        function = peers.gradient_for_scipy(problem.loss, data)
        target = peers.scipy_solve(function, -np.inf, x0, steps=problem.reference_steps).fun
    else:
        target = race.target_between(losses[0], jnp.nanmin(losses))
    return target, jnp.argmax(losses <= target)


def final_loss(loss, x0, data, **options):
    return jaxgd.minimize(loss, x0, data, **options).fun


def single(problem, pace):
    loss, x0, data = problem.on_device()
    target, steps = target_and_steps(problem, x0, data)
    target = float(target)

    # Without a history, jaxgd rounds a little differently, and may need more steps.
    runs = race.ours(partial(final_loss, loss), x0, data, at_least=steps)
    for name, peer in peers.jax_peers(x0.size).items():
        runs[name] = race.jitted(peers.final_loss(peer, loss), jnp.array(target), x0, data)
    function = peers.gradient_for_scipy(loss, data)
    runs["SciPy"] = peers.scipy_entrant(function, target, problem.start)
    if x0.size <= peers.LARGEST_DENSE:
        runs["SciPy BFGS"] = peers.scipy_entrant(function, target, problem.start, "BFGS")
    by_hand = problem.by_hand and (lambda x: problem.by_hand(x, *problem.data))
    runs["NumPy"] = lambda: peers.numpy_lbfgs(by_hand or function, target, problem.start)

    times = race.race(runs, target, pace)
    evaluations = {
        "jaxgd": int(jaxgd.minimize(loss, x0, data, tol=0, maxiter=int(steps)).nfev),
        "SciPy": int(peers.scipy_solve(function, target, problem.start).nfev),
    }
    return {"size": x0.size, "evaluations": evaluations} | times


def many(problem, pace):
    loss, x0, data = problem.on_device()
    target, steps = jax.jit(jax.vmap(partial(target_and_steps, problem)))(x0, data)

    runs = race.ours(partial(final_loss, loss), x0, data, at_least=steps, batched=True)
    solvers = {name: peers.final_loss(p, loss) for name, p in peers.jax_peers(x0.shape[1]).items()}
    for name, solve in race.batchings(solvers).items():
        runs[name] = race.jitted(solve, target, x0, data)
    return {"size": x0.shape[1]} | race.race(runs, target, pace)


def first_call(problem, repeats):
    """Trace, compile and solve, with JAX's caches emptied each time."""
    loss, x0, data = problem.on_device()
    target, steps = target_and_steps(problem, x0, data)
    runs = {
        "jaxgd": lambda: jax.jit(partial(final_loss, loss, tol=0))(x0, data, maxiter=steps),
        "jaxgd direct": lambda: final_loss(loss, x0, data, tol=0, maxiter=int(steps)),
        "optax": lambda: jax.jit(peers.final_loss(peers.optax_lbfgs, loss))(target, x0, data),
    }
    times = {name: [] for name in runs}
    for _ in range(repeats):
        for name, run in runs.items():
            timing.forget_compiled()
            times[name].append(timing.once(run)[0])
    return {name: float(np.median(each)) for name, each in times.items()}


def repeated(fresh_options, pace):
    """A whole direct call on a small regression, with a new lambda and new data each time."""
    random = np.random.default_rng(0)

    def run():
        rows, y = random.normal(size=(100, 5)), random.normal(size=100)
        loss = lambda w: jnp.mean((rows @ w - y) ** 2) / 4  # noqa: E731
        return jaxgd.minimize(loss, np.zeros(5), **fresh_options())

    assert run().success
    return timing.warm({"call": run}, pace.seconds)["call"]


def plain(steps, pace):
    """Fixed-rate descent on Rosenbrock's function, which all follow to the same point."""

    def loss(x):
        return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

    def with_jaxgd(x):
        return jaxgd.minimize(loss, x, method="gd", learning_rate=1e-4, tol=0, maxiter=steps).x

    def with_numpy(x):
        for _ in range(steps):
            valley = x[1] - x[0] ** 2
            x = x - 1e-4 * np.array([2 * (x[0] - 1) - 400 * x[0] * valley, 200 * valley])
        return x

    solvers = {"jaxgd": jax.jit(with_jaxgd), "jaxgd direct": with_jaxgd, "NumPy": with_numpy}
    runs = {name: partial(f, np.array([-1.2, 1.0])) for name, f in solvers.items()}
    ends = [run() for run in runs.values()]
    np.testing.assert_allclose(ends, [ends[-1]] * len(ends), rtol=1e-9)
    return timing.warm(runs, pace.seconds)


def working_memory(problem):
    """The compiled solve's temporary memory, in vectors of the size of x."""
    x0, data = problem.start, problem.data

    def vectors(solve, *operands):
        compiled = jax.jit(solve).lower(*operands).compile()
        return compiled.memory_analysis().temp_size_in_bytes / x0.nbytes

    return {
        "jaxgd": vectors(partial(final_loss, problem.loss), x0, data),
        "optax": vectors(peers.final_loss(peers.optax_lbfgs, problem.loss), 0.0, x0, data),
    }
