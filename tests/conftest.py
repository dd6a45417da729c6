"""Fixtures for all tests."""

import contextlib
import os
from pathlib import Path

import jax
import pytest

import jaxgd


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def on_cpu():
    """For tests of the CPU's own loops. A GPU's run spare passes, and launch kernels for each."""
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def data_folder():
    if "JAXGD_DATA" not in os.environ:
        pytest.skip("set JAXGD_DATA to the folder of data sets; see docs/benchmarks.md")
    return Path(os.environ["JAXGD_DATA"])


@pytest.fixture
def compilations():
    """`with compilations() as seen:` lists what XLA compiles within the block."""

    @contextlib.contextmanager
    def watch():
        def listen(event, _, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details.get("fun_name"))

        seen = []
        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return watch


@pytest.fixture
def as_on_a_gpu():
    """`with as_on_a_gpu():` runs the code meant for a GPU, on whatever device is at hand."""

    def forget():
        jaxgd.clear_cache()
        jax.clear_caches()

    @contextlib.contextmanager
    def scope():
        def take_the_default(*inputs, default, **others):
            taken.append(others)
            return default(*inputs)

        taken = []
        forget()
        with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as after:
            after.callback(forget)
            patch.setattr(jax.lax, "platform_dependent", take_the_default)
            patch.setattr(jax, "default_backend", lambda: "gpu")
            yield
        assert taken

    return scope
