import pytest

from tests.h100.compiler import obstacle


def pytest_runtest_setup():
    if reason := obstacle():
        pytest.skip(reason)
