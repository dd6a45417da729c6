"""Run the jobs in another process, since one that hangs in a kernel or aborts cannot recover.

Its messages are `(kind, job, content)`, of the kinds "machine", "record" and "end".
"""

import faulthandler
import importlib
import multiprocessing
import time

from benchmarks import machine
from benchmarks.gpu import arrays, records
from benchmarks.gpu.jobs import JOBS

PATIENCE = 120  # seconds, for one entrant
PACKAGES = "jax", "jaxlib", "numpy", "optax", "optimistix", "torch", "cupy-cuda12x", "cupy-cuda13x"
PACKAGES += "xgboost", "xgboost-cpu"


def work(pipe, names, quick):
    faulthandler.enable()
    pipe.send(("machine", None, machine.describe(PACKAGES) | {"platform": arrays.platform()}))
    for name in names:
        module, function, *arguments = JOBS[name]
        try:
            job = getattr(importlib.import_module(f"benchmarks.gpu.jobs.{module}"), function)
            for record in job(quick, *arguments):
                pipe.send(("record", name, record))
        except Exception as error:
            pipe.send(("record", name, records.failure(error)))
        arrays.release()  # unguarded, so that a spoiled device gets a new worker
        pipe.send(("end", name, None))


def supervised(names, quick, seconds, work=work):
    """The messages of one worker after another, until the jobs or the `seconds` run out."""
    context, waiting = multiprocessing.get_context("spawn"), list(names)
    deadline = time.monotonic() + seconds
    while waiting and time.monotonic() < deadline:
        pipe, theirs = context.Pipe(duplex=False)
        process = context.Process(target=work, args=(theirs, waiting, quick))
        process.start()
        theirs.close()  # or its death would go unnoticed
        try:
            while waiting and pipe.poll(min(PATIENCE, deadline - time.monotonic())):
                yield (message := pipe.recv())
                if message[0] == "end":
                    waiting.pop(0)
            is_late = time.monotonic() >= deadline
            fault = "cut off by the deadline" if is_late else f"no result in {PATIENCE} s"
        except EOFError:
            process.join(5)
            fault = f"its process died, with status {process.exitcode}"
        finally:
            process.kill()
            process.join(5)
        if waiting:
            yield "record", waiting[0], {"error": fault}
            yield "end", waiting.pop(0), None
