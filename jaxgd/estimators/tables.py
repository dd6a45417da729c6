"""The one intake of users' tables: scikit-learn's, with errors that name the column and the row."""

from typing import Any

import jax
import jax.numpy as jnp
import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from jaxgd.runtime import processes
from jaxgd.runtime.dealing import sliceable
from jaxgd.runtime.devices import off_the_users_mesh
from jaxgd.runtime.gathering import pick
from jaxgd.runtime.intake import all_finite, as_array, is_real, is_sparse

_SLAB = 2**20  # numbers checked at a time, so that a file is never read whole
_EXACT = 2**24  # float32 holds whole numbers up to here
_DATES = "holds dates or times. Turn them into numbers, such as days since a start."


def features(estimator: Any, X: Any, reset: bool) -> Any:
    """A 2-D array or a CSR matrix of numbers, which `require_finite` has yet to check.

    The estimator learns its columns if `reset`; otherwise they are compared with those it knows.
    """
    if (frame := as_frame(X)) is not None:
        for name, dtype in frame.schema.items():
            if dtype.is_temporal():
                raise ValueError(f"Column {name!r} of X {_DATES}")
    elif np.ma.isMaskedArray(X):
        X = as_array(X, "X")
    elif getattr(getattr(X, "dtype", None), "kind", "") in ("M", "m"):
        raise ValueError(f"X {_DATES}")

    if _is_on_device(X) and X.ndim == 2 and X.size:
        match_columns(estimator, X, reset)
        return sliceable(X, "X")
    # An array of numbers is left as it is, to be converted a block at a time.
    is_plain = isinstance(X, np.ndarray) and X.dtype.kind in "fiub"
    options = {"dtype": None if is_plain else [np.float64, np.float32], "ensure_all_finite": False}
    try:
        array = check_array(X, accept_sparse="csr", input_name="X", estimator=estimator, **options)
    except (TypeError, ValueError) as error:
        _blame_a_column(X, frame, type(error))
        raise
    match_columns(estimator, X, reset)
    return array


def as_frame(X: Any) -> Any:
    """A narwhals frame if X is a data frame, and otherwise None."""
    frame = nw.from_native(X, eager_only=True, pass_through=True) if hasattr(X, "columns") else None
    return frame if isinstance(frame, nw.DataFrame) else None


def match_columns(estimator: Any, X: Any, reset: bool) -> None:
    processes.require_equal({"columns": list(getattr(X, "columns", ()))})
    try:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    except ValueError as error:
        if "same order" not in str(error):
            raise
        known = list(estimator.feature_names_in_)
        place, found = next((i, c) for i, c in enumerate(X.columns) if known[i : i + 1] != [c])
        raise ValueError(
            f"{error}Column {place} is {found!r}, but was {known[min(place, len(known) - 1)]!r}."
        ) from None


def require_finite(estimator: Any, X: Any, name: str = "X") -> None:
    if _is_finite_on_device(X):
        return
    if is_sparse(X):
        if np.isfinite(X.data).all():
            return
        entry = int(np.argmin(np.isfinite(X.data)))
        row, column = np.searchsorted(X.indptr, entry, "right") - 1, X.indices[entry]
    else:
        step = max(_SLAB // X.shape[1], 1)
        slabs = range(0, len(X), step) if X.dtype.kind == "f" else ()
        first = next((i for i in slabs if not np.isfinite(X[i : i + step]).all()), None)
        if first is None:
            return
        row, column = np.argwhere(~np.isfinite(X[first : first + step]))[0] + (first, 0)
    found = "NaN or an empty cell" if np.isnan(X[row, column]) else "infinity"
    label = (
        repr(estimator.feature_names_in_[column])
        if hasattr(estimator, "feature_names_in_")
        else column
    )
    raise ValueError(
        f"{name} contains {found} in column {label}, row {row}. Fill it in, or drop the row."
    )


def numbers(values: Any, name: str) -> Any:
    """Targets, weights or offsets, as finite floats."""
    if values is None:
        return None
    if _is_finite_on_device(values := sliceable(values, name)):
        if values.dtype in (np.float32, np.float64):
            return values
        if abs(converted := values.astype(np.float32)).max(initial=0) < _EXACT:
            return converted
    if is_sparse(values):
        raise TypeError(f"{name} is sparse. Pass it as a dense array.")
    if np.asarray(values).dtype.kind in "cMm":
        raise ValueError(f"Complex data not supported, nor dates: {name} must hold real numbers.")
    try:
        array = np.asarray(as_array(values, name))
    except TypeError as error:
        raise ValueError(str(error)) from None
    array = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        place = tuple(np.argwhere(~np.isfinite(np.atleast_1d(array)))[0])
        found = "NaN or an empty cell" if np.isnan(np.atleast_1d(array)[place]) else "infinity"
        column = (
            f"column {list(getattr(values, 'columns', range(place[1] + 1)))[place[1]]!r}, "
            if place[1:]
            else ""
        )
        raise ValueError(f"{name} contains {found} in {column}row {place[0]}.")
    return array


@off_the_users_mesh()
def labels(y: Any, classes: Any = None, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, which are those in `y` unless given, and the number of each row's."""
    y = sliceable(y, name)
    y = y if _is_finite_on_device(y) and y.ndim == 1 else _column_of_labels(y, name)
    try:
        found, places = _unique(y)
    except TypeError:
        raise ValueError(f"{name} mixes text with other labels. Use one kind.") from None
    if found.dtype.kind in "fc" and np.any(found != found.round()):
        check_classification_targets(y)  # which says that they are continuous
    if classes is None:
        return found, places
    known = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in known]:
        raise ValueError(
            f"{name} holds the label {unknown[0]!r}, but the classes are {list(known)}."
        )
    return classes, pick(np.array([known[label] for label in found.tolist()], np.int32), places)


def _column_of_labels(y: Any, name: str) -> np.ndarray:
    # Beside text in a list, NumPy would turn NaN into the word "nan".
    cells = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if cells.dtype.kind in "Of" or np.ma.is_masked(y):
        flat = cells.ravel()
        empty = (
            ~np.isfinite(flat)
            if cells.dtype.kind == "f"
            else np.fromiter(map(is_empty, flat), bool)
        )
        if np.any(empty := empty | np.ravel(np.ma.getmask(y))):
            raise ValueError(
                f"{name} contains NaN, infinity or an empty cell in row {np.argmax(empty)}."
            )
    y = column_or_1d(np.asarray(y), warn=True)
    if y.dtype == object and not any(isinstance(cell, str) for cell in y):
        return np.array(y.tolist())
    return y


def _unique(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Many times quicker than `return_inverse`, which sorts all the rows.
    if y.dtype != object:
        xp, found = y.__array_namespace__(), np.unique(y[:: max(len(y) // 1024, 1)])
        if len(found) == 2 and ((is_second := y == found[1]) | (y == found[0])).all():
            return found, is_second.astype(np.int32)
        found = np.unique(y) if xp is np else _unique_on_device(y)
        return found, xp.searchsorted(found, y).astype(np.int32)
    places = {label: number for number, label in enumerate(sorted(set(y)))}
    return np.array(list(places), object), np.fromiter(map(places.__getitem__, y), np.int32)


def _unique_on_device(y: Any) -> np.ndarray:
    """`jnp.unique` would send the host a flag for every row."""
    ordered = jnp.sort(y)
    is_first = jnp.append(True, ordered[1:] != ordered[:-1])
    return np.asarray(ordered[jnp.flatnonzero(is_first, size=int(is_first.sum()))])


def _is_on_device(values: Any) -> bool:
    return isinstance(values, jax.Array) and is_real(values.dtype)


def _is_finite_on_device(values: Any) -> bool:
    """Other arrays go to the host, which says what is wrong with them."""
    with jax.enable_x64(True):
        return _is_on_device(values) and bool(all_finite(values))


def is_empty(cell: Any) -> bool:
    try:
        return cell is None or bool(cell != cell)
    except TypeError:  # pandas's NA is neither equal nor unequal
        return True


def _blame_a_column(X: Any, frame: Any, kind: type[Exception]) -> None:
    """If a cell of `X` is not a number, say which."""
    if isinstance(frame, nw.DataFrame):
        columns: Any = (
            (c.name, c.to_list()) for c in frame.iter_columns() if not c.dtype.is_numeric()
        )
    elif isinstance(X, list | tuple | np.ndarray) and (cells := np.asarray(X, object)).ndim == 2:
        columns = enumerate(cells.T)
    else:
        return
    for name, cells in columns:
        for row, cell in enumerate(cells):
            if isinstance(cell, complex | list | np.ndarray):
                return
            try:
                float(cell)
            except (TypeError, ValueError) as error:
                if is_empty(cell) or (isinstance(cell, str) and not cell.strip()):
                    raise ValueError(
                        f"X contains NaN or an empty cell in column {name!r}, row {row}."
                    ) from None
                raise kind(
                    f"Column {name!r} of X holds {cell!r} in row {row}, which is not a number "
                    f"({error}). Encode categories first, as with a OneHotEncoder."
                ) from None
