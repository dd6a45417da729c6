"""Read a table of numbers, categories, text and times for trees, a column at a time."""

import numbers
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jaxgd.estimators import columns, tables
from jaxgd.estimators.columns import Column, Levels, Numbers
from jaxgd.rows import Columns
from jaxgd.runtime import processes

_FEW_CELLS = 2**12  # of a frame that is quicker to convert whole


def learn(estimator: Any, X: Any, categorical: Any) -> dict[int, Any]:
    """The kind of each column that is not plain numbers. The estimator learns their names."""
    frame = tables.as_frame(X)
    if not processes.anywhere(frame is not None or categorical is not None or not _is_plain(X)):
        array = tables.features(estimator, X, reset=True)
        if not processes.anywhere(isinstance(array, np.ndarray) and columns.is_too_wide(array)):
            return {}
    found = _columns(estimator, X, frame, reset=True)
    listed = set(places(estimator, categorical, "categorical_features"))
    if frame is not None:
        listed |= {i for i, t in enumerate(frame.schema.values()) if t in (nw.Categorical, nw.Enum)}
    processes.require_equal({"number of columns": len(found)})
    listed = set().union(*processes.gathered(listed))
    kinds = (columns.kind_of(column, place in listed) for place, column in enumerate(found))
    return {place: kind for place, kind in enumerate(kinds) if not isinstance(kind, Numbers)}


def read(estimator: Any, X: Any, kinds: dict[int, Any]) -> Any:
    """Numbers, in which a category is its code, and NaN is missing."""
    frame = tables.as_frame(X)
    if not kinds and frame is None and _is_plain(X):
        return tables.features(estimator, X, reset=False)
    if not kinds and frame is not None and 0 < frame.shape[0] * frame.shape[1] <= _FEW_CELLS:
        whole = X.to_numpy() if hasattr(X, "to_numpy") else frame.to_numpy()
        if whole.dtype.kind in "fiub":
            tables.match_columns(estimator, X, reset=False)
            return whole
    found = _columns(estimator, X, frame, reset=False)
    return Columns([kinds.get(place, Numbers()).read(column) for place, column in enumerate(found)])


def levels(kinds: dict[int, Any]) -> dict[int, int]:
    return {place: len(kind.codes) for place, kind in kinds.items() if isinstance(kind, Levels)}


def places(estimator: Any, given: Any, name: str) -> list[int]:
    """Of the columns `given` by their names, their numbers or a mask."""
    listed = [] if given is None else [given] if np.ndim(given) == 0 else list(given)
    count, names = estimator.n_features_in_, list(getattr(estimator, "feature_names_in_", ()))
    if (
        listed
        and all(isinstance(item, bool | np.bool_) for item in listed)
        and len(listed) == count
    ):
        return np.flatnonzero(listed).tolist()

    def place(item: Any) -> int:
        if item in names:
            return names.index(item)
        if isinstance(item, numbers.Integral) and type(item) is not bool and 0 <= int(item) < count:
            return int(item)
        raise ValueError(
            f"{name} names the column {item!r}, but X has {names or f'{count} columns'}."
        )

    return [place(item) for item in listed]


def _is_plain(X: Any) -> bool:
    """Whether scikit-learn should read it, or say why it cannot."""
    dtype = getattr(X, "dtype", None)
    cells = X if isinstance(dtype, np.dtype) else np.asarray(X)
    return cells.dtype.kind not in "OUSTMm" or cells.ndim not in (1, 2) or 0 in cells.shape


def _columns(estimator: Any, X: Any, frame: Any, reset: bool) -> list[Column]:
    if frame is None:
        mask = np.ma.getmask(X)
        cells = np.asarray(X, None if hasattr(X, "dtype") or _is_plain(X) else object)
        if cells.ndim == 1:
            raise ValueError("X must be a 2D array, with a row for each sample, but is 1D.")
        if cells.ndim != 2 or 0 in cells.shape:
            tables.features(estimator, X, reset)  # which says what is wrong
            raise TypeError("Categorical columns and times need a dense X.")
        found = [Column(i, c, mask[:, i] if mask.ndim else None) for i, c in enumerate(cells.T)]
    elif 0 in frame.shape:
        raise ValueError(
            f"X must have at least one row and one column, but has shape {frame.shape}."
        )
    else:
        found = [_column(series) for series in frame.iter_columns()]
    tables.match_columns(estimator, X, reset)
    return found


def _column(series: Any) -> Column:
    cells = series.to_numpy()
    if cells.dtype.kind not in "iu" and series.dtype.is_integer():  # float64 would round them
        return Column(series.name, series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return Column(series.name, cells)
