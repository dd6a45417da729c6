"""What the processes of a `jax.distributed` job must agree on, outside compiled code.

They all call `gathered` in the same order. One that fails sends its error in place of its next
value, so that no other is left waiting.
"""

import contextlib
import contextvars
import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_team: contextvars.ContextVar[Mesh | None] = contextvars.ContextVar("team", default=None)
_SHORT = 2**10  # bytes, which one exchange carries


class _Failure(NamedTuple):
    message: str


class _FailedElsewhereError(RuntimeError):
    pass


@contextlib.contextmanager
def together(mesh: Mesh | None) -> Iterator[None]:
    """Within this, `gathered` asks every process that has a device in the `mesh`."""
    leaders = {} if mesh is None else {d.process_index: d for d in mesh.devices.flat}
    team = Mesh([leaders[p] for p in sorted(leaders)], ("processes",)) if len(leaders) > 1 else None
    if team == _team.get():
        yield
        return
    token = _team.set(team)
    try:
        yield
        gathered(None)
    except (_FailedElsewhereError, jax.errors.JaxRuntimeError, MemoryError):
        raise  # the others know, or are within a program and cannot be told
    except BaseException as error:
        _exchanged(_Failure(f"{type(error).__name__}: {error}"))
        raise
    finally:
        _team.reset(token)


def gathered[Value](value: Value) -> list[Value]:
    """The `value` of each process, in their order."""
    values = _exchanged(value)
    for process, found in enumerate(values):
        if isinstance(found, _Failure):
            raise _FailedElsewhereError(f"Process {process} failed. {found.message}")
    return values


def anywhere(holds: Any) -> bool:
    return any(gathered(bool(holds)))


def plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Those `settings` that processes can compare, and must share. The first one's seed is used."""
    kinds, own = str | int | float | np.generic | None, ("key", "random_state", "progress")
    return {k: v for k, v in settings.items() if isinstance(v, kinds) and k not in own}


def require_equal(facts: dict[str, Any]) -> None:
    """`facts` are by their names, as a message would give them."""
    firsts, *others = gathered(facts)
    for process, theirs in enumerate(others, start=1):
        for name, first in firsts.items():
            if theirs.get(name) != first:
                raise ValueError(
                    f"All processes need the same {name}, but process 0 has {first!r} and process "
                    f"{process} has {theirs.get(name)!r}."
                )


def count() -> int:
    return team.size if (team := _team.get()) else 1


def index() -> int:
    return jax.process_index() if _team.get() else 0


def _exchanged(value: Any) -> list[Any]:
    if (team := _team.get()) is None:
        return [value]
    own = pickle.dumps(value)
    messages = _all_gathered(len(own).to_bytes(8) + own, _SHORT, team)
    longest = max(int.from_bytes(message[:8]) for message in messages)
    if longest + 8 > _SHORT:
        messages = _all_gathered(bytes(8) + own, 1 << (longest + 8).bit_length(), team)
    return [pickle.loads(message[8:]) for message in messages]


def _all_gathered(message: bytes, size: int, team: Mesh) -> list[bytes]:
    own = np.frombuffer(message[:size].ljust(size), np.uint8)[None]
    apart, whole = (NamedSharding(team, PartitionSpec(*axes)) for axes in (team.axis_names, ()))
    with jax.set_mesh(team):
        rows = jax.jit(_same, out_shardings=whole)(
            jax.make_array_from_process_local_data(apart, own)
        )
    return [row.tobytes() for row in np.asarray(rows)]


def _same(array: Any) -> Any:
    return array
