"""A random order of the rows that can be read at any place, with no sort and no table.

The places lie on a grid that is about square, and whose last line may be short. A round turns each
column by a random amount, and then each line. That is a Feistel network: every turn can be undone,
so the whole is a permutation, for any number of rows.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgd.descent.vectors import select
from jaxgd.runtime.hashing import SPACING, mix

_FEW_ROWS = 2**10  # a small grid mixes less in each round
_ROUNDS, _ROUNDS_FOR_FEW = 4, 12


def shuffled(places: Array, rows: int | Array, seed: Array, epoch: Array) -> Array:
    """The row at each of `places` in this epoch's order. `seed` is two uint32."""
    count: Any = np.uint32(rows) if isinstance(rows, int) else rows.astype(np.uint32)
    bits = (
        np.uint32(rows.bit_length() // 2) if isinstance(rows, int) else (32 - lax.clz(count)) >> 1
    )
    width = np.uint32(1) << bits
    whole_lines, rest = count >> bits, count & (width - 1)

    def turn(position: Array, length: Array, salt: Array) -> Array:
        position += (mix(salt) >> 16) * length >> 16
        return lax.select(position < length, position, position - length)

    def one_round(number: Array, grid: tuple[Array, Array]) -> tuple[Array, Array]:
        (line, column), salt = grid, mix(first + SPACING * number.astype(np.uint32))
        line = turn(line, whole_lines + (column < rest).astype(np.uint32), column + salt)
        length = width - (width - rest) * (line == whole_lines).astype(np.uint32)
        return line, turn(column, length, line - salt)

    seed = jnp.asarray(seed)  # NumPy would warn of the overflows
    first = mix(mix(mix(seed[0] + SPACING) ^ seed[1]) + epoch.astype(np.uint32))
    places = places.astype(np.uint32)
    grid = places >> bits, places & (width - 1)
    rounds = _ROUNDS + (_ROUNDS_FOR_FEW - _ROUNDS) * (rows < _FEW_ROWS)

    def in_a_loop() -> tuple[Array, Array]:
        return lax.fori_loop(0, rounds, one_round, grid)

    def masked_round(number: Array, grid: tuple[Array, Array]) -> tuple[Array, Array]:
        return select(number < rounds, one_round(number, grid), grid)

    def unrolled() -> tuple[Array, Array]:
        """A GPU would wait for the host to count the rounds."""
        return lax.fori_loop(0, _ROUNDS_FOR_FEW, masked_round, grid, unroll=True)

    is_known = isinstance(rows, int)
    line, column = (
        in_a_loop() if is_known else lax.platform_dependent(cpu=in_a_loop, default=unrolled)
    )
    return (line << bits | column).astype(np.int32)
