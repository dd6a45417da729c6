"""These tests need four devices, which JAX must be told of before it starts."""

import jax
import pytest


@pytest.fixture(autouse=True)
def _four_devices():
    if jax.device_count() != 4:
        pytest.skip("needs four devices: run JAX_NUM_CPU_DEVICES=4 pytest tests/devices")
