"""Numbers as users hold them, turned into arrays."""

import mmap
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def spread(values: Any, x: Any, name: str, advice: str = "") -> Any:
    """A tree like `x`, from `values` for the whole of it, for its branches or for its leaves."""

    def for_leaf(value: Any, leaf: Any) -> Any:
        shape = np.shape(value)
        if shape not in ((), (1,)[: leaf.ndim], leaf.shape):
            raise ValueError(f"it has shape {shape} where x0 has {leaf.shape}")
        return value

    try:
        return jax.tree.map(lambda v, part: jax.tree.map(lambda p: for_leaf(v, p), part), values, x)
    except ValueError as error:
        message = f"{name} must be a scalar or shaped like x0: {str(error).rstrip('.')}. {advice}"
        raise ValueError(message.strip()) from None


def as_key(key: Any) -> jax.Array:
    """A typed random key, which is the same for `7`, `key(7)` and `PRNGKey(7)`."""
    if not (isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)):
        try:
            key = jax.random.wrap_key_data(key) if np.ndim(key) else jax.random.key(key)
        except (TypeError, ValueError, OverflowError):
            raise TypeError(f"key must be a JAX random key or an integer, not {key!r}.") from None
    if key.ndim:
        raise ValueError(f"key must be one key, but has shape {key.shape}. Sweep by vmap.")
    return key


def as_seed(key: Any) -> Any:
    """Two uint32 from a key, or from anything that `as_key` takes."""
    if isinstance(key, np.ndarray) and (key.shape, key.dtype) == ((2,), np.uint32):
        return key  # and nothing need be compiled
    words = jax.random.key_data(as_key(key))
    return words if len(words) == 2 else jnp.resize(words, (2,))


def as_array(value: Any, name: str) -> Any:
    if isinstance(value, jax.Array):
        return value
    if any(map(is_traced, jax.tree.leaves(value))):
        return jnp.asarray(value)
    try:
        array = np.asarray(value)
        is_mixed = array.dtype.kind in "OUS"  # as a table with columns of several types is
        empty = value.isna() if is_mixed and hasattr(value, "isna") else np.ma.getmask(value)
        if np.any(np.asarray(empty)):
            array = np.where(empty, np.nan, array)
        dtype = float if is_mixed or _would_wrap(array) else array.dtype.newbyteorder("=")
        return array.astype(dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} is not an array of numbers: {error}") from None


def _would_wrap(array: np.ndarray) -> bool:
    """Without x64, JAX silently cuts integers such as timestamps to 32 bits."""
    if array.dtype.kind not in "iu" or not array.size:
        return False
    kept = np.iinfo(jax.dtypes.canonicalize_dtype(array.dtype.newbyteorder("=")))
    is_cut = kept.dtype.itemsize < array.itemsize
    return is_cut and bool(array.min() < kept.min or array.max() > kept.max)


def is_list_of_numbers(value: Any) -> bool:
    def is_number(item: Any) -> bool:
        return isinstance(item, numbers.Number) or getattr(item, "shape", None) == ()

    def is_row(item: Any) -> bool:
        row = list(item) if type(item) is tuple else item
        return is_list_of_numbers(row) and len(row) == len(value[0])

    if not isinstance(value, list) or not value:
        return False
    if type(value[0]) in (list, tuple):
        return all(map(is_row, value))
    filled = [item for item in value if item is not None]  # None is an empty cell
    return bool(filled) and all(map(is_number, filled))


def is_real(dtype: Any) -> bool:
    return any(jnp.issubdtype(dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_))


def is_sparse(matrix: Any) -> bool:
    """Whether it is one of SciPy's, which need not be imported to tell."""
    return hasattr(matrix, "tocsr")


def is_mapped(matrix: Any) -> bool:
    """Whether it is a view of a file."""
    while isinstance(matrix, np.ndarray):
        matrix = matrix.base
    return isinstance(matrix, mmap.mmap)


def namespace(*arrays: Any) -> Any:
    """NumPy, which compiles nothing, unless it would have to copy these arrays from a device."""

    def is_elsewhere(array: Any) -> bool:
        if is_traced(array) or not isinstance(array, jax.Array):
            return is_traced(array)
        devices: Any = array.sharding.device_set
        return [device.platform for device in devices] != ["cpu"]

    return jnp if any(map(is_elsewhere, arrays)) else np


def is_finite(array: Any) -> bool:
    """Whether all entries are, as far as can be told now: a traced array passes."""
    if is_traced(array):
        return True
    if namespace(array) is np:
        return bool(np.isfinite(np.asarray(array)).all())
    with jax.core.eval_context():
        return bool(all_finite(array))


@jax.jit
def all_finite(array: jax.Array) -> jax.Array:
    return jnp.isfinite(array).all()


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)
