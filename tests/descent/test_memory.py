"""A device that runs out of memory gives advice."""

import jax.numpy as jnp
import optax
import pytest
from jax import lax

import jaxgd


def vast(x, *_):
    """It needs more memory than any machine can address."""
    line = jnp.sin(lax.stop_gradient(x) * lax.iota(x.dtype, 2**24))
    return x * jnp.sort(jnp.outer(line, line)).max()


@pytest.mark.parametrize(
    ("function", "inputs", "options", "advice"),
    [
        (jaxgd.minimize, [1.0], {"method": "pattern"}, "Shard x0"),
        (jaxgd.maximize, [1.0], {"method": "pattern"}, "Shard x0"),
        (jaxgd.least_squares, [1.0], {}, "Jacobian"),
        (jaxgd.multistart, [[1.0, 2.0]], {"method": "pattern"}, "fewer starts"),
        (
            jaxgd.minimize_stochastic,
            [1.0, [1.0]],
            {"batch_size": 1, "epochs": 1, "optimizer": optax.sgd(1.0)},
            "Lower batch_size",
        ),
    ],
)
def test_running_out_of_memory_says_what_to_change(function, inputs, options, advice):
    with pytest.raises(MemoryError, match=advice):
        function(vast, *inputs, **options)
