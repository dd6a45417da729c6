"""What the figures were measured on."""

import os
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import jax


def describe(packages):
    device = jax.devices()[0]
    host = f"{platform.machine()}, {os.cpu_count()} cores"
    name = f"CPU ({host})" if device.platform == "cpu" else f"{device.device_kind} (host: {host})"
    versions = {}
    for package in packages:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return {"device": name, "python": platform.python_version()} | versions


def header(description):
    return ", ".join(f"{key} {value}" for key, value in description.items())
