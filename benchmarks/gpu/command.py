"""Choose the jobs, and write their results as they arrive."""

import json
import os
import sys
import time

from benchmarks import machine
from benchmarks.gpu import report, worker
from benchmarks.gpu.jobs import JOBS


def chosen(only):
    """The jobs with any of these texts in their names, in that order. Shares need the copy."""
    names = ["copy"]
    for text in only.split(","):
        if not (matches := [name for name in JOBS if text.strip() in name]):
            sys.exit(f"No job has {text!r} in its name. The jobs are {', '.join(JOBS)}.")
        names += matches
    return list(dict.fromkeys(names))


def main(options):
    """The exit status: 1 if anything failed or, in a trial, was not reached."""
    # Before JAX starts, or it would leave the peers only a quarter of the memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    began, names = time.monotonic(), chosen(options.only)
    jobs = {}
    results = {"quick": options.quick, "seconds": {}, "jobs": jobs, "not reached": names}
    for kind, name, content in worker.supervised(names, options.quick, options.deadline):
        if kind == "machine" and kind not in results:
            results["machine"] = content
            if content["platform"] != "gpu" and not options.quick:
                sys.exit("JAX finds no GPU. `--gpu --quick` runs a small form on the CPU.")
            print(machine.header(content) + ", float32", flush=True)
            if options.quick:
                print("A trial, whose times mean little. On a CPU, NumPy stands in for CuPy.")
        elif kind == "record":
            jobs.setdefault(name, []).append(content)
        elif kind == "end":
            seconds = time.monotonic() - began - sum(results["seconds"].values())
            results["seconds"][name] = seconds
            print(f"\n## {name} ({seconds:.0f} s)\n\n{report.job(jobs[name])}", flush=True)
        results["not reached"] = [name for name in names if name not in jobs]
        options.output.write_text(json.dumps(results, indent=1))
    print(f"\n{report.summary(jobs, results['not reached'])}")
    failed = any("error" in record for records in jobs.values() for record in records)
    return int(failed or (options.quick and bool(results["not reached"])))
