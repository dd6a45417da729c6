"""Say what to change when a device runs out of memory."""

import contextlib
from collections.abc import Iterator

import jax


@contextlib.contextmanager
def advising(advice: str) -> Iterator[None]:
    """Turn XLA's report of a failed allocation into a `MemoryError`. Also a decorator."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:  # JAX raises either
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise MemoryError(
            f"The device ran out of memory. {advice} On a GPU, JAX takes only 75% of the memory "
            "unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise."
        ) from error
