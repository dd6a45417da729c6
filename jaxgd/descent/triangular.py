"""The triangular factor of a tall matrix, without the loss of digits that forming JᵀJ brings."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxgd.descent.vectors import product, select
from jaxgd.runtime import meshes
from jaxgd.runtime.looping import CHEAP_STEP

# Up to this many columns a loop beats a call to LAPACK, and fits into one kernel.
MOST_BY_LOOP = 24
_THIN = 8  # columns; XLA's matrix product on a CPU is several times slower on so few
_LARGE = 2**13  # numbers; too many for one kernel anyway


def factor(columns: Array) -> Array:
    """R, (n, n), with RᵀR = JᵀJ. `columns` is Jᵀ, (n, m)."""
    if columns.size < _LARGE:
        return _by_orthogonalising(columns)
    # Gram-Schmidt passes over J three times for each column, which a GPU may find cheap.
    if len(columns) <= MOST_BY_LOOP and 3 * len(columns) * columns.size <= CHEAP_STEP:
        return lax.platform_dependent(columns, cpu=_by_gram, default=_by_orthogonalising)
    return _by_gram(columns)


def _by_gram(columns: Array) -> Array:
    """JᵀJ only reads J, never rewrites it, and will do if no column nearly repeats the others."""
    if len(columns) <= _THIN:
        gram = lax.map(lambda column: product(columns, column), columns)
    else:
        gram = product(columns, columns.T)
    quick = jnp.linalg.cholesky(gram, upper=True)
    will_do = (jnp.diag(quick) ** 2 > np.finfo(gram.dtype).eps ** (1 / 3) * jnp.diag(gram)).all()
    return lax.cond(will_do, lambda _: quick, _by_orthogonalising, columns)


def _by_orthogonalising(columns: Array) -> Array:
    n, m = columns.shape
    if n <= MOST_BY_LOOP:
        return _gram_schmidt(columns)[0]
    rows, devices = columns.T, jax.sharding.get_abstract_mesh().size
    if meshes.is_automatic() and m > devices * n:
        # Each device reduces its own rows to a triangle, and only those are gathered.
        blocks = jnp.pad(rows, ((0, -m % devices), (0, 0))).reshape(devices, -1, n)
        rows = jnp.linalg.qr(blocks, mode="r").reshape(-1, n)
    return jnp.linalg.qr(jnp.pad(rows, ((0, max(n - m, 0)), (0, 0))), mode="r")


def inverse_factor(columns: Array) -> Array:
    """T, (n, n), with TᵀT = (JᵀJ)⁻¹."""
    n = len(columns)
    if n > MOST_BY_LOOP:
        return solve_triangular(
            _by_orthogonalising(columns), jnp.eye(n, dtype=columns.dtype), trans="T"
        )
    return _gram_schmidt(columns)[1]


def _gram_schmidt(columns: Array) -> tuple[Array, Array]:
    """R and R⁻ᵀ. A column that repeats earlier ones, up to rounding, is left out of both."""
    n, eps = len(columns), np.finfo(columns.dtype).eps
    places, whole = lax.iota(np.int32, n), jnp.sum(columns * columns, axis=1)

    def eliminate(carry: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], tuple]:
        def at_k(rows: Array) -> Array:
            return lax.dynamic_index_in_dim(rows, k, keepdims=False, allow_negative_indices=False)

        overlaps = product(carry[0], at_k(carry[0]))
        pivot = at_k(overlaps)
        inverse = select(pivot <= (16 * eps) ** 2 * at_k(whole), 0, lax.rsqrt(pivot))
        row = select(places >= k, overlaps * inverse, 0)
        left, mixes = (rows - (row * inverse)[:, None] * at_k(rows)[None, :] for rows in carry)
        return (left, mixes), (row, at_k(carry[1]) * inverse)

    def scan(columns: Array, unroll: bool = False) -> tuple[Array, Array]:
        start = columns, jnp.eye(n, dtype=columns.dtype)
        return lax.scan(eliminate, start, places, unroll=unroll)[1]

    # Unrolled, a GPU needs no kernels to count, to copy or to stack.
    return lax.platform_dependent(columns, cpu=scan, default=lambda columns: scan(columns, True))
