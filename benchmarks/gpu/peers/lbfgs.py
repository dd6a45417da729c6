"""The L-BFGS of each peer, as entrants. Each is told the loss to reach, and returns its point."""

from functools import partial

import jax

from benchmarks import peers, race
from benchmarks.lazy import Module

pytorch = Module("benchmarks.gpu.peers.pytorch")


def in_full(solve, *operands):
    return race.jitted(_without_tf32(solve), *operands)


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


def _without_tf32(solve):
    """A JAX peer would otherwise keep only three digits in some products."""
    return jax.default_matmul_precision("highest")(solve)


def _with_jax(find_peer, loss, target, x0, data, steps, batched=False):
    peer = find_peer()

    def solve(steps, target, x0, data):
        return peer(loss, target, x0, data, steps).x

    operands = jax.numpy.asarray(target), x0, data
    if not batched:
        return in_full(partial(solve, steps), *operands)
    # All lanes wait for the slowest, so the peer is stopped as soon as enough have arrived.
    together = _without_tf32(jax.vmap(solve, (None, 0, 0, 0)))
    return race.stepped(together, *operands)._replace(at_most=steps)
