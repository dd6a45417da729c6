"""The rows that a model is fitted to, as arrays, and checked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgd.losses.catalog import DOMAINS
from jaxgd.runtime import processes
from jaxgd.runtime.dealing import sliceable
from jaxgd.runtime.intake import as_array, is_mapped, is_real, is_sparse, is_traced


class Data(NamedTuple):
    """Rows to fit or to validate on.

    >>> import jaxgd.linear
    >>> held_out = jaxgd.linear.Data([[3], [4]], [7, 9])
    >>> print(jaxgd.linear.fit([[0], [1], [2]], [1, 3, 5], validation=held_out).success)
    True
    """

    X: Any  # (rows, columns)
    y: Any  # (rows,) or (rows, targets)
    sample_weight: Any = None  # (rows,)
    offset: Any = None  # (rows,) or (rows, scores)


class Columns:
    """A table kept as its columns. Only the rows asked for are converted, so it is never copied."""

    ndim = 2

    def __init__(self, columns: Sequence[np.ndarray]) -> None:
        self.columns, self.shape = columns, (len(columns[0]), len(columns))
        self.dtype = np.result_type(*{column.dtype for column in columns})

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.array([column[rows] for column in self.columns], self.dtype).T


def as_table(X: Any) -> Any:
    """An array, unless X is in a form whose point is not to be one."""
    is_kept = is_sparse(X) or isinstance(X, Columns) or is_mapped(X)
    return X if is_kept else sliceable(as_array(X, "X"), "X")


def floats(X: Any, rows: Any = slice(None)) -> Any:
    """These rows, dense, and in a type that holds their values."""
    some = X[rows].toarray() if is_sparse(X) else X[rows]
    if isinstance(some, jax.Array):
        return some if some.dtype in (np.float32, np.float64) else some.astype(float)
    return np.asarray(some, np.result_type(some.dtype, np.float32) if some.itemsize <= 8 else float)


def arrays(data: Data) -> Data:
    X = as_table(data.X)
    y, weights, offset = (
        None if a is None else sliceable(as_array(a, name), name)
        for a, name in zip(data[1:], Data._fields[1:], strict=True)
    )
    if X.ndim != 2 or not all(X.shape):
        raise ValueError(
            f"X must have a row for each sample and at least one column, but has shape {X.shape}."
        )
    converted = Data(X, y, weights, offset)
    for name, array in zip(Data._fields, converted, strict=True):
        if array is None:
            continue
        if not is_real(array.dtype):
            raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")
        if (
            array.shape[:1] != X.shape[:1]
            or 0 in array.shape
            or array.ndim > (1 if name == "sample_weight" else 2)
        ):
            raise ValueError(f"X has {X.shape[0]} rows, but {name} has shape {array.shape}.")
    processes.require_equal(
        {
            "number of columns": X.shape[1],
            "kind of X": "sparse" if is_sparse(X) else "dense",
            "shape of a target": np.shape(converted.y)[1:],
            "use of sample_weight": weights is not None,
            "use of offset": offset is not None,
        }
    )
    return converted


def checked(
    data: Data, domain: str, classes: int | None, scores: tuple[int, ...], dtype: Any
) -> tuple[Data, Any]:
    """With weights of mean 1 and an offset for each score; and whether traced parts are valid."""
    X, y, weights, offset = data
    count = X.shape[0]
    is_allowed = DOMAINS[domain](y) & DOMAINS["finite"](y)
    checks = [("y", y, is_allowed, f"{domain} for this loss")]
    if classes is not None:
        is_label = (y >= 0) & (y < classes) & (y == y // 1)
        checks = [("y", y, is_label, f"a whole number from 0 to {classes - 1}")]
    if weights is None:
        weights = (jnp if isinstance(X, jax.Array) else np).ones(count, dtype)
    else:
        checks.append(
            (
                "sample_weight",
                weights,
                (weights >= 0) & (weights < np.inf),
                "finite and not negative",
            )
        )
    if offset is not None:
        checks.append(("offset", offset, abs(offset) < np.inf, "finite"))
        if offset.shape[1:] not in ((), scores):
            raise ValueError(f"offset must have shape {(count, *scores)}, not {offset.shape}.")
        xp = offset.__array_namespace__()
        offset = xp.broadcast_to(offset.T, (*scores, count)).T
    valid: Any = np.True_
    for name, array, holds, demand in checks:
        if is_traced(holds):
            valid &= holds.all()
        elif not holds.all():
            place = np.argwhere(~np.asarray(holds))[0]
            where = ", column ".join(map(str, place))
            raise ValueError(
                f"{name} must be {demand}, but is {array[tuple(place)]} in row {where}."
            )
    if data.sample_weight is not None:
        heaviest = max(processes.gathered(weights.max()))
        if not is_traced(heaviest) and not heaviest:
            raise ValueError("sample_weight is zero for all rows: there is nothing to fit.")
        weights = weights / heaviest
        weights = weights / overall_mean(weights)
    return Data(X, y, weights, offset), valid


def overall_mean(values: Any) -> Any:
    """Over the rows of all processes."""
    if processes.count() == 1:
        return values.mean()
    means, counts = zip(*processes.gathered((float(values.mean()), len(values))), strict=True)
    return float(np.average(means, weights=counts))


def shifted(scores: Any, offset: Any) -> Any:
    """With one offset for all, for each row or for each score, if any."""
    if offset is None:
        return scores
    offset = as_array(offset, "offset")
    if offset.shape not in ((), scores.shape[:1], scores.shape):
        raise ValueError(f"X has {len(scores)} rows, but offset has shape {offset.shape}.")
    return (scores.T + offset.T).T
