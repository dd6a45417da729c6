"""Imports that wait until they are needed, so that an absent peer costs only its own rows."""

import importlib
import warnings


class Module:
    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith("__"):  # asked by pickle and doctest, which must import nothing
            raise AttributeError(attribute)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # jaxopt's
            value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)  # so that a timed call pays nothing
        return value
