"""The peers, each at its best: told the loss to reach, it stops there and tests nothing else.

A JAX peer maps `(loss, target, x0, data)` to an `End`. It gives up after `steps` steps.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.optimize
from jax import lax

from benchmarks.lazy import Module

jaxopt, optimistix = Module("jaxopt"), Module("optimistix")

MOST_STEPS = 3000
LARGEST_DENSE = 200  # parameters, for methods that keep a whole Hessian
SCIPY_UNTESTED = {  # the options that switch off a method's own tests, if not gtol alone
    "L-BFGS-B": {"gtol": 0, "ftol": 0},
    "Newton-CG": {"xtol": 0},
    "Nelder-Mead": {"xatol": 0, "fatol": 0},
    "Powell": {"ftol": 0},
}


class End(NamedTuple):
    x: jax.Array
    fun: jax.Array


def until(target, value, step, carry, steps=MOST_STEPS):
    """Step a pair `(x, state)` until its `value` is down to the target."""

    def running(counted):
        count, carry = counted
        return (count == 0) | ((count < steps) & (value(carry) > target))

    _, carry = lax.while_loop(running, lambda c: (c[0] + 1, step(c[1])), (0, carry))
    return End(carry[0], value(carry))


def optax_lbfgs(loss, target, x0, data, steps=MOST_STEPS):
    def fun(x):
        return loss(x, *data)

    def step(carry):
        x, state = carry
        value, grad = optax.value_and_grad_from_state(fun)(x, state=state)
        updates, state = optimizer.update(grad, state, x, value=value, grad=grad, value_fn=fun)
        return x + updates, state

    optimizer = optax.lbfgs()
    start = x0, optimizer.init(x0)
    return until(target, lambda c: optax.tree.get(c[1], "value"), step, start, steps)


def jaxopt_solve(solver, target, x0, args, steps=MOST_STEPS, value=lambda c: c.state.value):
    start = jaxopt.OptStep(x0, solver.init_state(x0, *args))
    return until(target, value, lambda c: solver.update(*c, *args), start, steps)


def jaxopt_lbfgs(loss, target, x0, data, steps=MOST_STEPS):
    return jaxopt_solve(jaxopt.LBFGS(loss, unroll=False), target, x0, data, steps)


def optimistix_solver(kind, done, **settings):
    """A solver of this kind, whose only test is `done(x, state)`."""

    class ToTarget(kind):
        done: Callable  # a field, since optimistix cannot differentiate past closed-over tracers

        def __init__(self):
            super().__init__(rtol=0, atol=0, **settings)
            self.done = done

        def terminate(self, fn, y, args, options, state, tags):
            return self.done(y, state), state.result

    return ToTarget()


def optimistix_peer(kind, **options):
    def done(target, steps, _, state):
        spent = state.num_accepted_steps > steps  # the start counts as one
        return ~state.first_step & ((state.f_info.f <= target) | spent)

    def solve(loss, target, x0, data, steps=MOST_STEPS):
        solution = optimistix.minimise(
            lambda x, data: loss(x, *data),
            optimistix_solver(kind, jax.tree_util.Partial(done, target, steps)),
            x0,
            data,
            max_steps=4 * MOST_STEPS,  # it counts line-search trials
            throw=False,
            **options,
        )
        return End(solution.value, solution.state.f_info.f)

    return solve


def jax_peers(size):
    peers = {
        "optax": optax_lbfgs,
        "jaxopt": jaxopt_lbfgs,
        "optimistix": optimistix_peer(optimistix.LBFGS),
    }
    if size <= LARGEST_DENSE:
        peers["optimistix BFGS"] = optimistix_peer(optimistix.BFGS)
    return peers


def final_loss(peer, loss):
    return lambda *operands: peer(loss, *operands).fun


def scipy_solve(function, target, x0, method="L-BFGS-B", steps=MOST_STEPS, jac=True, **more):
    def stop(intermediate_result):
        if intermediate_result.fun <= target:
            raise StopIteration

    options = {"maxiter": steps} | SCIPY_UNTESTED.get(method, {"gtol": 0}) | more.pop("options", {})
    return scipy.optimize.minimize(
        function, x0, jac=jac, method=method, callback=stop, options=options, **more
    )


def scipy_entrant(*arguments, **more):
    return lambda: scipy_solve(*arguments, **more).fun


def for_scipy(function, data):
    """`function(*arrays, *data)` under jit, from NumPy to NumPy, with the data on the device."""
    compiled, data = jax.jit(function), jax.device_put(data)
    return lambda *arrays: np.asarray(compiled(*arrays, *data))


def gradient_for_scipy(loss, data):
    compiled = jax.jit(jax.value_and_grad(loss))
    data = jax.tree.map(jnp.asarray, data)
    return lambda x: tuple(map(np.asarray, compiled(x, *data)))


def numpy_lbfgs(value_and_grad, target, x):
    """The loop that one writes by hand: two-loop recursion, memory 10, backtracking."""
    value, grad = value_and_grad(x)
    pairs, scale = [], 1 / np.linalg.norm(grad)
    for _ in range(MOST_STEPS):
        if value <= target:
            break
        direction, weights = -grad, []
        for s, y, curvature in reversed(pairs):
            weights.append(s @ direction / curvature)
            direction -= weights[-1] * y
        direction *= scale
        for (s, y, curvature), weight in zip(pairs, reversed(weights), strict=True):
            direction += (weight - y @ direction / curvature) * s
        for _ in range(50):
            new_value, new_grad = value_and_grad(x + direction)
            if new_value <= value + 1e-4 * (grad @ direction):
                break
            direction /= 2
        change = new_grad - grad
        if (curvature := direction @ change) > 0:
            pairs = [*pairs[-9:], (direction, change, curvature)]
            scale = curvature / (change @ change)
        x, value, grad = x + direction, new_value, new_grad
    return value
