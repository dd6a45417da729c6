"""Compile for an H100 on a machine that has none."""

import functools
import importlib.util
import re
import tempfile
from pathlib import Path
from unittest import mock

import jax
from jax._src import config
from jax._src.interpreters import mlir
from jax.experimental import topologies

from tests.h100.reader import Program

_CARD = """
gpu_device_info {
  name: "NVIDIA H100 80GB HBM3"
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 84942979072 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  driver_version: "13.0.0" runtime_version: "13.0.0" compile_time_toolkit_version: "13.0.0"
  dnn_version: "9.10.0" cub_version: "3.1.2"
}
platform_name: "CUDA"
dnn_version_info { major: 9 minor: 10 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""

_OPTIONS = {
    "xla_gpu_enable_cub_radix_sort": False,  # it asks the card how much memory it needs
    "xla_gpu_disable_gpuasm_optimizations": True,  # nothing is read beyond the PTX
    "xla_dump_emitter_re": "ptx",
}


def obstacle():
    """Why nothing can be compiled here, or None."""
    if not importlib.util.find_spec("jax_cuda13_plugin"):
        return "compiling for an H100 needs JAX's CUDA plugin; .ci/run installs it"
    if jax.default_backend() != "cpu":
        return "a real GPU is the backend; set JAX_PLATFORMS=cpu to compile for an H100"
    return None


def array(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype)


def build(fun, *inputs, **options):
    """`fun` under `jit`, for inputs of these shapes. `options` go to XLA."""
    lowered = _lower(fun, inputs)
    if found := _callbacks(lowered):
        raise AssertionError(f"The program calls the host: {found}")
    with tempfile.TemporaryDirectory() as folder:
        compiled = lowered.compile({**_OPTIONS, **options, "xla_dump_to": folder})
        ptx = "".join(file.read_text() for file in Path(folder).glob("*.ptx"))
    return Program(compiled.as_text(), ptx, compiled.memory_analysis())


def callbacks(fun, *inputs):
    """The calls to Python in `fun`. A program that has any cannot be compiled without a card."""
    return _callbacks(_lower(fun, inputs))


def _callbacks(lowered):
    return re.findall(r"custom_call @(\w*callback\w*)", lowered.as_text())


def _lower(fun, inputs):
    def on_card(leaf):
        kind = jax.typeof(leaf)
        return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=_sharding())

    # A callback's lowering asks for the backend, which is absent, and then does not use it.
    no_backend = mock.patch.object(mlir.ModuleContext, "get_backend", return_value=None)
    with no_backend, config.traceback_in_locations_limit(-1):
        return jax.jit(fun).lower(*jax.tree.map(on_card, inputs))


@functools.cache
def _sharding():
    topology = topologies.get_topology_desc("h100", "cuda", target_config=_CARD, topology="1x1x1")
    return jax.sharding.make_single_device_sharding(topology.devices[0])
