"""Clocks."""

import statistics
import time
from math import inf

import jax

import jaxgd


def once(run):
    """The seconds that `run()` takes, device included, and what it returns."""
    began = time.perf_counter()
    output = jax.block_until_ready(run())
    return time.perf_counter() - began, output


def watched(run):
    """As `once`, and whether anything was compiled meanwhile."""
    events = []

    def listen(event, _, **details):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        return *once(run), any(event.endswith("backend_compile_duration") for event in events)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def forget_compiled():
    jax.clear_caches()
    jaxgd.clear_cache()


def warm(runs, seconds, enough=inf, taken=None):
    """The median time of each of `runs`. They take turns, so that noise falls on all alike.

    One that has run for `enough` seconds, which may be given by name, takes no more turns. `taken`
    lists times already known.
    """
    times = {name: list(taken[name]) if taken else [] for name in runs}
    for _ in range(3):
        for name, run in runs.items():
            if sum(times[name]) >= (enough[name] if isinstance(enough, dict) else enough):
                continue
            began = time.perf_counter()
            times[name].append(once(run)[0])
            while time.perf_counter() - began < seconds / 3:
                times[name].append(once(run)[0])
    return {name: statistics.median(each) for name, each in times.items()}
