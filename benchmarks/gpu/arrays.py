"""One copy of the data on the device, for JAX, CuPy and PyTorch."""

import gc
import sys

import jax
import numpy as np


def platform():
    return jax.default_backend()


def cupy():
    """Without a GPU NumPy stands in, so that a trial runs the same loops."""
    if platform() != "gpu":
        return np
    import cupy

    return cupy


def shared(library, arrays):
    """JAX's arrays as the library's, without a copy. NumPy's stay: moving them is timed."""
    return [library.from_dlpack(a) if isinstance(a, jax.Array) else a for a in arrays]


def unread(X, y):
    """JAX keeps the host's copy of an array, which would spare warm fits their reading of y."""
    return X, y.copy() if isinstance(y, jax.Array) else y


def to_host(array):
    return array.get() if hasattr(array, "get") else np.asarray(array)


def wait_for_cupy(array):
    if hasattr(array, "get"):
        array.device.synchronize()
    return array


def release():
    """Hand back what the peers' pools hold. It raises if a fault has spoiled the device."""
    gc.collect()
    if "cupy" in sys.modules:
        sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()
    np.asarray(jax.device_put(np.zeros(1, np.float32)) + 1)
