"""The 27 nonlinear regressions of NIST's Statistical Reference Datasets. The tests use them too.

Only the models are here. Data, starts and certified values are read from NIST's files.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

HEADER_LINES = 60


class Problem(NamedTuple):
    residuals: Callable  # (b, x, y) -> (rows,)
    data: tuple[np.ndarray, np.ndarray]  # x, y
    starts: np.ndarray  # (2, n): far from the solution, then near it
    certified: np.ndarray  # (n,)
    stderr: np.ndarray  # (n,)
    rss: float  # the whole sum of squares, not half of it


def saturation(b, x):
    return -b[0] * jnp.expm1(-b[1] * x)


def chwirut(b, x):
    return jnp.exp(-b[0] * x) / (b[1] + b[2] * x)


def enso(b, x):
    def cycle(period, cosine, sine):
        angle = 2 * np.pi * x / period
        return cosine * jnp.cos(angle) + sine * jnp.sin(angle)

    return b[0] + cycle(12, b[1], b[2]) + cycle(*b[3:6]) + cycle(*b[6:])


def gauss(b, x):
    def peak(height, centre, width):
        return height * jnp.exp(-(((x - centre) / width) ** 2))

    return b[0] * jnp.exp(-b[1] * x) + peak(*b[2:5]) + peak(*b[5:])


def lanczos(b, x):
    return sum(b[i] * jnp.exp(-b[i + 1] * x) for i in (0, 2, 4))


def rational(b, x):
    """Two polynomials of one degree; the lower one's constant is 1."""
    degree = len(b) // 2
    upper = b[0] + sum(b[i] * x**i for i in range(1, degree + 1))
    return upper / (1 + sum(b[degree + i] * x**i for i in range(1, degree + 1)))


MODELS: dict[str, Callable] = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * jnp.exp(-(((x - b[2]) / b[1]) ** 2) / 2),
    "Gauss1": gauss,
    "Gauss2": gauss,
    "Gauss3": gauss,
    "Hahn1": rational,
    "Kirby2": rational,
    "Lanczos1": lanczos,
    "Lanczos2": lanczos,
    "Lanczos3": lanczos,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * jnp.exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * jnp.exp(-x * b[3]) + b[2] * jnp.exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[:, 0] * jnp.exp(-b[2] * x[:, 1]),
    "Rat42": lambda b, x: b[0] / (1 + jnp.exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + jnp.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - jnp.arctan(b[2] / (x - b[3])) / np.pi,
    "Thurber": rational,
}


def load(folder, name):
    """A problem from `folder`/nist/nonlinear. Nelson's x has two columns, and its y is log y."""
    lines = Path(folder, "nist", "nonlinear", f"{name}.dat").read_text().splitlines()
    header = [line.split() for line in lines[:HEADER_LINES] if line.strip()]
    # A parameter's line reads: b1 = start start value deviation
    table = np.array([w[2:] for w in header if w[0][0] == "b" and w[1:2] == ["="]], float).T
    rss = next(float(w[-1]) for w in header if w[:2] == ["Residual", "Sum"])
    y, *x = np.loadtxt(lines[HEADER_LINES:]).T.copy()
    data = (np.column_stack(x), np.log(y)) if name == "Nelson" else (x[0], y)
    model = MODELS[name]
    return Problem(lambda b, x, y: model(b, x) - y, data, table[:2], table[2], table[3], rss)
