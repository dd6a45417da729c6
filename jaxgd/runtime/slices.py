"""Run a compiled loop in short slices, so that Ctrl-C and a progress bar get their turn."""

import contextlib
import math
import time
from collections.abc import Callable

import numpy as np
from jax.sharding import Mesh

from jaxgd.runtime import processes

_SECONDS = 0.1
_MOST_OVERHEAD = 0.2
_MOST_PASSES = 10**8


def run_in_slices(
    advance: Callable[[np.int32], bool],
    first: int = 1,
    most: int = _MOST_PASSES,
    mesh: Mesh | None = None,
) -> None:
    """Call `advance(passes)`, which waits for its work, until it says that nothing is left.

    The processes of a `mesh` take slices of the same length, whatever their clocks say.
    """
    passes, running, overhead = first, True, _MOST_OVERHEAD
    with processes.together(mesh) if mesh else contextlib.nullcontext():
        while running:
            passes = min(processes.gathered(passes))
            began = time.perf_counter()
            running = advance(np.int32(passes))
            seconds = max(time.perf_counter() - began, 1e-6)
            # Entering the loop may copy large buffers. Slices must outgrow that, not shrink.
            overhead = min(overhead, seconds)
            passes = min(math.ceil(passes * (_SECONDS + 2 * overhead) / seconds), most)
