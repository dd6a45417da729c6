"""Where the rows lie: on each device its share of each table, one after the other, and padding."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxgd.runtime.dealing import Shares, deal, stretch
from jaxgd.runtime.padding import capacity, padded

_LEAST_ROWS = 2**11  # of padding, which costs less than the search of a tree's histograms


class Layout(NamedTuple):
    mesh: Mesh | None
    tables: list[Shares]  # for training, and for validation if that has rows of its own

    @property
    def room(self) -> int:
        """The rows on each device."""
        return capacity(sum(table.longest for table in self.tables), _LEAST_ROWS)

    @property
    def whole(self) -> int:
        """The `room` of one device that held all the rows. Choices go by it, so that they agree."""
        return capacity(sum(table.rows for table in self.tables), _LEAST_ROWS)

    def each[Tree](
        self, build: Callable[[list[Any]], Tree], pieces: Sequence[Any], axis: int
    ) -> Tree:
        """`build` of each device's rows of `pieces`, of which each table has one."""

        def of_device(place: int) -> Tree:
            pairs = zip(pieces, self.tables, strict=True)
            return build([stretch(piece, table.own[place]) for piece, table in pairs])

        return deal(of_device, self.mesh, axis)

    def column(self, pieces: Sequence[Any], dtype: Any) -> jax.Array:
        """One array over all the rows."""

        def joined(parts: list[Any]) -> jax.Array:
            xp = jnp if any(isinstance(part, jax.Array) for part in parts) else np
            return padded(xp.concatenate(parts) if parts[1:] else parts[0], self.room, dtype)

        return self.each(joined, pieces, 0)

    def name(self, place: int) -> str:
        """Of the user's row at a `place` among those that this process holds."""
        device, place = divmod(place, self.room)
        first, last = self.tables[0].own[device], self.tables[-1].own[device]
        return (
            f"row {first[place]}"
            if place < len(first)
            else f"validation row {last[place - len(first)]}"
        )
