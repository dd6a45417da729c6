"""Two processes descend together, on arrays of which each holds a part."""

import json
import os
import socket
import subprocess
import sys

import numpy as np

SCRIPT = """
import json, sys
import jax, jax.numpy as jnp, numpy as np, optax

address, process = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address, 2, process, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
import jaxgd

mesh = jax.make_mesh((4,), ("data",))

def divided(whole):
    own = np.split(np.float32(whole), 2)[process]
    return jax.make_array_from_process_local_data(jax.NamedSharding(mesh, jax.P("data")), own)

centre = divided(np.arange(8))
solved = jaxgd.minimize(
    lambda x: jnp.sum(jnp.cosh(x - centre)), centre * 0, bounds=(-centre, 5), history=True
)
trained = jaxgd.minimize_stochastic(
    lambda x, batch: jnp.mean((x - batch) ** 2), 0.0, centre,
    batch_size=8, epochs=30, optimizer=optax.sgd(0.25),
)
best, _ = jaxgd.multistart(lambda x: (x**2 - 1) ** 2 + x / 4, [2, 3, -2], devices="all")
assert solved.x.sharding == centre.sharding
print(json.dumps([*solved.history.x[-1].tolist(), float(trained.x), float(best.x)]))
"""


def test_both_processes_get_the_answer():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = {"env": os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", SCRIPT, address]
    processes = [subprocess.Popen([*command, number], **options) for number in "01"]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    first, second = (json.loads(output.splitlines()[-1]) for output in outputs)
    assert first == second
    np.testing.assert_allclose(first, [0, 1, 2, 3, 4, 5, 5, 5, 3.5, -1.03], atol=1e-3)
