"""Options for XLA. JAX takes them only in a direct call, never under the user's `jit`."""

from collections.abc import Iterable
from typing import Any

import jax

from jaxgd.runtime.survey import equations

_BRIEF_STEP = 2 * 10**6  # numbers read; below this, compiling takes longer than a whole run


def quick_options(jaxprs: Iterable[Any], work: int) -> dict[str, Any]:
    """Options that shorten the compilation of a loop around `jaxprs`, if its steps are brief."""
    if work > _BRIEF_STEP:
        return {}
    names = (eqn.primitive.name for jaxpr in jaxprs for eqn, _ in equations(jaxpr))
    return options_for_brief_steps(any(name.startswith("scatter") for name in names))


def options_for_brief_steps(scatters: bool = False) -> dict[str, Any]:
    """On jax 0.10, XLA's older CPU code generator and less optimisation halve the compilation.

    They slow down long vectors, though, and that generator turns a scatter into a slow loop.
    """
    if jax.__version_info__ >= (0, 11) or jax.default_backend() != "cpu":
        return {}
    return {"xla_backend_optimization_level": 1, "xla_cpu_use_fusion_emitters": scatters}
