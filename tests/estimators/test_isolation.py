"""What importing and fitting leave alone."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgd import LinearRegressor
from tests.linear import reference

X, Y = reference.regression()


def test_scikit_learn_loads_only_when_used_and_no_import_configures_jax():
    program = """
import sys, jax
before = dict(jax.config.values)
import jaxgd, jaxgd.linear, jaxgd.losses
print(sorted({"sklearn", "pandas", "polars", "matplotlib"} & set(sys.modules)))
print("LinearClassifier" in dir(jaxgd), jaxgd.LinearClassifier(), "sklearn" in sys.modules)
print(before.items() <= jax.config.values.items())
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert output.stdout.decode().splitlines() == ["[]", "True LinearClassifier() True", "True"]


def test_float64_accuracy_leaves_the_configuration_as_it_was():
    before = dict(jax.config.values), dict(os.environ)
    model = LinearRegressor().fit(X, Y)
    assert_allclose(reference.parameters(model), reference.ridge(X, Y), atol=1e-12, rtol=0)
    with pytest.raises(ValueError, match="at least 0"):
        LinearRegressor("poisson").fit(X, Y)
    assert (dict(jax.config.values), dict(os.environ)) == before
    assert jnp.zeros(1).dtype == np.float32


def test_a_fit_with_a_seed_leaves_the_generator_of_numpy_alone():
    before = np.random.get_state()[1:3]
    LinearRegressor(solver="sgd", random_state=0).fit(X, Y)
    np.testing.assert_equal(np.random.get_state()[1:3], before)


def test_the_input_is_not_written_to():
    given = [X, Y, reference.uneven_weights()]
    copies = [array.copy() for array in given]
    LinearRegressor().fit(*copies)
    np.testing.assert_equal(copies, given)
