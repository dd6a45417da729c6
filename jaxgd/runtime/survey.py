"""What a traced computation costs, and which operations it uses."""

import math
from collections.abc import Iterator
from typing import Any

from jax.extend.core import JaxprEqn, jaxprs_in_params


def equations(jaxpr: Any, repeats: int = 1) -> Iterator[tuple[JaxprEqn, int]]:
    """Every equation that a CPU would run, at any depth, with a guess at how many times it runs."""
    for eqn in jaxpr.eqns:
        yield eqn, repeats
        rounds = {"scan": eqn.params.get("length", 1), "while": 10}.get(eqn.primitive.name, 1)
        inners = list(jaxprs_in_params(eqn.params))
        if platforms := eqn.params.get("branches_platforms"):  # only one of these is compiled
            inners = [inners[next(i for i, p in enumerate(platforms) if not p or "cpu" in p)]]
        for inner in inners:
            yield from equations(inner, repeats * rounds)


def names_an_axis(jaxpr: Any) -> bool:
    """Whether it reads other lanes of a `vmap` around it, as `pmean` does."""
    return any(type(effect).__name__ == "NamedAxisEffect" for effect in jaxpr.effects)


def sums_across(jaxpr: Any, checked: bool) -> set[str]:
    """The named axes that it sums along, with or without the checks of `shard_map`."""
    name = "psum_invariant" if checked else "psum"
    sums = (eqn for eqn, _ in equations(jaxpr) if eqn.primitive.name == name)
    return {axis for eqn in sums for axis in eqn.params["axes"]}


def is_reverse_only(jaxpr: Any) -> bool:
    """Whether it has a `custom_vjp` rule, which forward differentiation cannot use."""
    return any(eqn.primitive.name == "custom_vjp_call" for eqn, _ in equations(jaxpr))


def calls_the_host(jaxpr: Any) -> bool:
    return any(
        eqn.primitive.name in ("pure_callback", "io_callback") for eqn, _ in equations(jaxpr)
    )


def size(atom: Any) -> int:
    return math.prod(getattr(atom.aval, "shape", ()))


def work(jaxpr: Any) -> int:
    """A rough cost of one evaluation, in numbers read from memory."""
    return sum(repeats * _work(eqn) for eqn, repeats in equations(jaxpr))


def _work(eqn: Any) -> int:
    if any(jaxprs_in_params(eqn.params)):
        return 0
    touched = max(map(size, [*eqn.invars, *eqn.outvars]), default=0)
    if eqn.primitive.name != "dot_general":
        return touched // 4  # elementwise operations fuse, several to a pass
    (contracted, _), _ = eqn.params["dimension_numbers"]
    depth = math.prod(eqn.invars[0].aval.shape[axis] for axis in contracted)
    return max(touched, size(eqn.outvars[0]) * depth // 4)
