"""Measurements that need a process in which nothing has run yet."""

import ctypes
import gc
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def call(function, *arguments):
    """`function(*arguments)` in a new interpreter."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, initializer=_share_the_device) as pool:
        return pool.submit(function, *arguments).result()


def _share_the_device():
    # On a GPU, this process's parent has already claimed most of the memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def peak_memory(run):
    """The most bytes that `run()` adds to those resident, or None without Linux and glibc."""
    gc.collect()
    try:
        # Or `run` could reuse, unseen, what malloc has kept from earlier calls.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        # This resets the peak. That of getrusage cannot be reset, and starts at the parent's.
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    before = _peak()
    run()
    return _peak() - before


def _peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
