"""A staged function runs on the mesh of its caller."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from jaxgd.runtime.staging import Function


def loss(scores, target):
    weights = np.arange(3.0, dtype=np.float32)
    total = lax.scan(lambda total, score: (total + score, None), jnp.zeros(()), scores)[0]
    bent = lax.cond(total > 0, jnp.sin, jnp.ones_like, total) + jnp.sort(scores)[0]
    entropy = optax.softmax_cross_entropy_with_integer_labels(scores, target)
    bent += (
        jnp.linalg.solve(np.tri(3, dtype=np.float32), scores).at[np.array([0, 2])].add(1.0).sum()
    )
    return entropy + bent + scores @ weights + jax.nn.softplus(scores.reshape(1, 3)).sum()


@pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto])
@pytest.mark.parametrize("under_a_mesh", [False, True])
def test_a_function_runs_in_shard_map(kind, under_a_mesh):
    mesh, rows = jax.make_mesh((4,), ("rows",), (kind,)), PartitionSpec("rows")
    scores = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
    data = scores, np.arange(8, dtype=np.int32) % 3
    expected = jax.vmap(jax.grad(loss))(*data)

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=(PartitionSpec(), rows), out_specs=rows, check_vma=False)
    def slopes(function, data):
        return jax.vmap(function)(*data)

    with jax.set_mesh(mesh) if under_a_mesh else contextlib.nullcontext():
        function = Function.of(jax.grad(loss), data[0][0], data[1][0])
        found = slopes(function, jax.device_put(data, NamedSharding(mesh, rows)))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
