"""The tables to fit: made up, or the user's own."""

import zipfile
import zlib

import numpy as np

CORRELATION = 0.9  # of neighbouring columns
_BLOCK = 2**17  # numbers, which stay in cache


class DataError(Exception):
    """Data that cannot be used. The message says why."""


def blocks(X):
    """Slices of rows, so that no step needs a second copy of a large table."""
    size = max(_BLOCK // X.shape[1], 1024)
    return (slice(first, first + size) for first in range(0, len(X), size))


def chain(features):
    """The matrix that correlates independent columns with their neighbours."""
    # A chain spreads the eigenvalues. One shared factor leaves just two, which is too easy.
    columns = np.arange(features)
    return np.float32(np.linalg.cholesky(CORRELATION ** abs(columns - columns[:, None])).T)


def synthetic(rows, features, loss, correlated=False):
    """X and y in float32, with about as much noise as signal."""
    random = np.random.default_rng(0)
    coef = np.float32(random.normal(size=features) / features**0.5)
    mixing = chain(features)
    X, y = np.empty((rows, features), np.float32), np.empty(rows, np.float32)
    for block in blocks(X):
        drawn = random.standard_normal(X[block].shape, np.float32)
        X[block] = drawn @ mixing if correlated else drawn
        scores = X[block] @ coef + 0.5
        if loss == "log_loss":
            y[block] = scores > random.logistic(size=len(scores))
        else:
            y[block] = scores + random.normal(size=len(scores))
    return X, y


def load(path, loss, dtype):
    """X and y from an .npz file. For log loss, y's two labels become 0 and 1."""
    X, y = _read(path)
    if X.ndim != 2 or not X.size:
        raise DataError(f"X must have the shape (rows, features), but has {X.shape}.")
    if y.shape not in [(len(X),), (len(X), 1)]:
        raise DataError(f"y must have one value for each of X's {len(X):,} rows, not {y.shape}.")
    X, y = _numbers(X, "X", dtype), y.ravel()
    if loss != "log_loss":
        return X, _numbers(y, "y", dtype)
    if y.dtype.kind not in "iuSU":
        y = _numbers(y, "y", np.float64)
    labels, y = np.unique(y, return_inverse=True)
    if len(labels) != 2:
        raise DataError(f"log_loss needs two classes, but y holds {len(labels):,}.")
    return X, y.astype(dtype)


def sample(X, y, rows):
    """At random, since the file may be sorted."""
    if rows == len(X):
        return X, y
    chosen = np.random.default_rng(0).choice(len(X), rows, replace=False)
    return X[chosen], y[chosen]


def _read(path):
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise DataError(
                    f"{path} is not an .npz file. Write one by np.savez(path, X=X, y=y)."
                )
            file.seek(0)
            archive = np.load(file, allow_pickle=False)
            if missing := [name for name in ("X", "y") if name not in archive]:
                held = ", ".join(archive) or "nothing"
                raise DataError(f"{path} has no array named {missing[0]}. It holds {held}.")
            return np.asarray(archive["X"]), np.asarray(archive["y"])
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {error}") from None


def _numbers(array, name, dtype):
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} must hold real numbers, but its type is {array.dtype}.")
    with np.errstate(over="ignore"):
        cast = np.ascontiguousarray(array, dtype)
    if not (finite := np.isfinite(cast)).all():
        place = np.unravel_index(finite.argmin(), cast.shape)
        value = array[place]
        fault = f"too large for {cast.dtype}" if np.isfinite(value) else "not finite"
        shown = "NaN" if np.isnan(value) else value
        raise DataError(f"{name}[{', '.join(map(str, place))}] is {shown}, which is {fault}.")
    return cast
