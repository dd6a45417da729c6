"""Time to the same gradient of a validation loss, with respect to each weight's log penalty."""

from functools import partial

import jax
import jax.numpy as jnp
import lineax
import numpy as np
import optax
import optimistix

import jaxgd
from benchmarks import peers, problems, race
from benchmarks.races import lasso

ERROR = 1e-5  # of the gradient, relative and in norm
CG_TOLERANCE = ERROR / 10

PROBLEMS = {  # the loss of each row, and (features, targets)
    "ridge": lambda: (optax.l2_loss, lasso.regression(2000, 50, correlation=0.5)),
    "logistic penalty, spambase": lambda: (
        optax.sigmoid_binary_cross_entropy,
        problems.SINGLE["logistic, spambase"]().data,
    ),
}


def jaxopt_peer(linear_solve):
    def solve(loss, steps, x0, data):
        # The wrapper that jaxopt's own `run` uses, around a loop whose length can be an operand.
        @peers.jaxopt.implicit_diff.custom_root(
            lambda x, data: jax.grad(loss)(x, *data), solve=linear_solve
        )
        def descend(x0, data):
            return peers.jaxopt_lbfgs(loss, -np.inf, x0, data, steps).x

        return descend(x0, data)

    return solve


def optimistix_peer(kind, linear_solver):
    peer = peers.optimistix_peer(
        kind,
        adjoint=optimistix.ImplicitAdjoint(linear_solver),
        tags=frozenset({lineax.positive_semidefinite_tag}),
    )
    return lambda loss, steps, x0, data: peer(loss, -np.inf, x0, data, steps).x


def jax_peers():
    linear, cg = peers.jaxopt.linear_solve, lineax.CG(rtol=CG_TOLERANCE, atol=CG_TOLERANCE**2)
    return {
        "jaxopt, CG": jaxopt_peer(partial(linear.solve_cg, tol=CG_TOLERANCE)),
        "jaxopt, Cholesky": jaxopt_peer(linear.solve_cholesky),
        "optimistix, CG": optimistix_peer(optimistix.LBFGS, cg),
        "optimistix, Cholesky": optimistix_peer(optimistix.LBFGS, lineax.Cholesky()),
    }


def run(problem, pace):
    row_loss, table = problem
    size = table[0].shape[1]
    halves = [tuple(np.ascontiguousarray(a[half::2]) for a in table) for half in (0, 1)]
    operands = jax.device_put((np.zeros(size), np.full(size, np.log(1e-2)), *halves))

    def mean_loss(w, features, y):
        return jnp.mean(row_loss(features @ w, y))

    def loss(w, log_penalty, *training):
        return mean_loss(w, *training) + jnp.exp(log_penalty) @ w**2 / 2

    def gradient(solve, x0, log_penalty, training, validation):
        return jax.grad(lambda p: mean_loss(solve(x0, (p, *training)), *validation))(log_penalty)

    def newton(x0, data):
        """Differentiated step by step, so the reference owes nothing to implicit derivatives."""

        def step(_, w):
            return w - jnp.linalg.solve(jax.hessian(loss)(w, *data), jax.grad(loss)(w, *data))

        return jax.lax.fori_loop(0, 15, step, x0)

    exact = jax.jit(partial(gradient, newton))(*operands)

    def error(solve, *operands):
        return jnp.linalg.norm(gradient(solve, *operands) - exact) / jnp.linalg.norm(exact)

    def with_jaxgd(*operands, **options):
        return error(lambda x0, data: jaxgd.minimize(loss, x0, data, **options).x, *operands)

    def with_peer(peer, steps, *operands):
        return error(partial(peer, loss, steps), *operands)

    # A run that is cut short has no derivative, so a step here halves the tolerance.
    runs = race.ours(with_jaxgd, *operands, options=lambda steps: {"tol": 0.5**steps})
    for name, peer in jax_peers().items():
        runs[name] = race.stepped(partial(with_peer, peer), *operands)
    return {"size": size} | race.race(runs, ERROR, pace)
