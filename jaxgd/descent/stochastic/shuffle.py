"""A random order of the rows that can be read at any place, with no sort and no table.

The places lie on a grid that is about square, and whose last line may be short. A round turns each
column by a random amount, and then each line. That is a Feistel network: every turn can be undone,
so the whole is a permutation, for any number of rows.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_FEW_ROWS = 2**10  # a small grid mixes less in each round
_ROUNDS, _ROUNDS_FOR_FEW = 4, 12
_SPACING = np.uint32(0x9E3779B9)  # 2³² over the golden ratio


def shuffled(places: Array, rows: int, seed: Array, epoch: Array) -> Array:
    """The row at each of `places` in this epoch's order. `seed` is two uint32."""
    bits = rows.bit_length() // 2
    width = np.uint32(1 << bits)
    whole_lines, rest = map(np.uint32, divmod(rows, 1 << bits))

    def turn(position: Array, length: Array, salt: Array) -> Array:
        position += (_hash(salt) >> 16) * length >> 16
        return lax.select(position < length, position, position - length)

    def one_round(grid: tuple[Array, Array], salt: Array) -> tuple[tuple[Array, Array], None]:
        line, column = grid
        line = turn(line, whole_lines + (column < rest).astype(np.uint32), column + salt)
        length = width - (width - rest) * (line == whole_lines).astype(np.uint32)
        return (line, turn(column, length, line - salt)), None

    rounds = lax.iota(np.uint32, _ROUNDS if rows >= _FEW_ROWS else _ROUNDS_FOR_FEW)
    seed = jnp.asarray(seed)  # NumPy would warn of the overflows
    first = _hash(_hash(_hash(seed[0] + _SPACING) ^ seed[1]) + epoch.astype(np.uint32))
    places = places.astype(np.uint32)
    grid = places >> bits, places & (width - 1)
    (line, column), _ = lax.scan(one_round, grid, _hash(first + _SPACING * rounds))
    return (line << bits | column).astype(np.int32)


def _hash(value: Array) -> Array:
    """The last stage of MurmurHash3: each bit of the input flips half the bits of the output."""
    value = (value ^ value >> 16) * np.uint32(0x85EBCA6B)
    value = (value ^ value >> 13) * np.uint32(0xC2B2AE35)
    return value ^ value >> 16
