"""The L-BFGS of each peer, as entrants. Each is told the loss to reach, and returns its point."""

from functools import partial

import jax

from benchmarks import peers, race
from benchmarks.lazy import Module

pytorch = Module("benchmarks.gpu.peers.pytorch")


def in_full(solve, *operands):
    """Under jit, and without TF32, which a JAX peer would otherwise use in some products."""
    return race.jitted(jax.default_matmul_precision("highest")(solve), *operands)


def with_optax(*problem, **options):
    return {"optax": partial(_with_jax, lambda: peers.optax_lbfgs, *problem, **options)}


def with_optimistix(*problem, dense=False, **options):
    def peer(kind):
        return peers.optimistix_peer(getattr(peers.optimistix, kind))

    return {
        f"optimistix {kind}": partial(_with_jax, partial(peer, kind), *problem, **options)
        for kind in ["LBFGS", "BFGS"][: 1 + dense]
    }


def with_pytorch(loss, target, x0, data, steps):
    """`loss` is a name in `pytorch.LOSSES`."""

    def entrant(search):
        return partial(pytorch.lbfgs, search, steps, loss, target, *pytorch.shared([x0, *data]))

    searches = {"PyTorch LBFGS": "strong_wolfe", "PyTorch LBFGS, no line search": None}
    return {name: partial(entrant, search) for name, search in searches.items()}


def _with_jax(find_peer, loss, target, x0, data, steps, batched=False):
    peer = find_peer()

    def solve(target, x0, data):
        return peer(loss, target, x0, data, steps).x

    return in_full(jax.vmap(solve) if batched else solve, jax.numpy.asarray(target), x0, data)
