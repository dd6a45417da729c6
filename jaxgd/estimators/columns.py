"""The kinds of column that a tree can read, and how each becomes numbers."""

import collections
import datetime
import re
from typing import Any, NamedTuple

import numpy as np

from jaxgd.estimators.tables import is_empty
from jaxgd.runtime import processes

MOST_LEVELS = 2**16 - 1  # of one column; rarer ones count as missing
_FEW_LEVELS = 255  # with more, a level that occurs once counts as missing
_MOST_MARKS = 2**12
_MOST_SENT = 2**16  # values of a column, to other processes
_EXACT = 2**53  # float64 holds whole numbers up to here
_NUMERAL = re.compile(r"[-+]?(\d[\d.,' \xa0]*|[.,]\d+)([eE][-+]?\d+)?")
_CODE = re.compile(r"0\d+")
_WHOLE = re.compile(r"[-+]?\d+")
_STRAYS, _MANY = 3, 10  # so few words among so many numerals are there by mistake


class Column(NamedTuple):
    name: Any
    cells: np.ndarray
    absent: np.ndarray | None = None  # for a type that has no missing value of its own


class Numbers:
    def read(self, column: Column) -> np.ndarray:
        cells = column.cells
        if cells.dtype.kind in "Mmc":
            raise ValueError(
                f"Column {column.name!r} of X must hold real numbers, not {cells.dtype}."
            )
        if cells.dtype.kind not in "fiub":
            cells = np.array(
                [_number(column, row, cell) for row, cell in enumerate(cells.tolist())]
            )
        return cells if column.absent is None else np.where(column.absent, np.nan, cells)


class Levels:
    """Categories, numbered in the order of their values. An unknown one is missing."""

    def __init__(self, column: Column) -> None:
        own = collections.Counter(_present(column).tolist())
        counts = sum(processes.gathered(own), collections.Counter())
        known = sorted((cell for cell in counts if not _is_blank(cell)), key=_place)
        if len(known) > _FEW_LEVELS:
            known = sorted(
                (c for c in known if counts[c] > 1), key=counts.__getitem__, reverse=True
            )
            known = sorted(known[:MOST_LEVELS], key=_place)
        self.codes = {level: code for code, level in enumerate(known)}

    def read(self, column: Column) -> np.ndarray:
        cells = column.cells.tolist()
        found = {cell: self.codes.get(cell, np.nan) for cell in set(cells)}
        texts = [
            {isinstance(c, str) for c in some if not _is_blank(c)} for some in (found, self.codes)
        ]
        if all(texts) and texts[0].isdisjoint(texts[1]):
            now, before = ("text" if True in kinds else "numbers" for kinds in texts)
            raise ValueError(
                f"Column {column.name!r} of X holds {now}, but its categories were {before}."
            )
        codes = np.fromiter(map(found.__getitem__, cells), float, len(cells))
        return codes if column.absent is None else np.where(column.absent, np.nan, codes)


class Ranks:
    """Times, and integers too large for float64. A cell becomes the number of marks it reaches."""

    def __init__(self, column: Column) -> None:
        cells = _present(_typed(column))
        self.dtype = cells.dtype
        processes.require_equal({f"type of column {column.name!r}": cells.dtype})
        whole = np.uint64 if cells.dtype.kind == "u" else np.int64
        distinct, counts = _tally(cells[cells == cells].view(whole))
        if len(distinct) > _MOST_MARKS:
            # Marks by rows and by values, so that neither common nor rare values are merged.
            ends = np.cumsum(counts)
            rows, values = (
                np.linspace(0, count - 1, _MOST_MARKS).astype(int)
                for count in (ends[-1], len(distinct))
            )
            places = np.union1d(np.searchsorted(ends, rows, "right"), values)
            uppers = np.union1d(places[1:], places[:-1] + 1)
        else:
            uppers = np.arange(1, len(distinct))
        low, high = distinct[uppers - 1], distinct[uppers]
        self.marks = low // 2 + high // 2 + ((low | high) & 1)

    def read(self, column: Column) -> np.ndarray:
        name, cells, absent = _typed(column)
        is_time = self.dtype.kind in "Mm"
        if cells.dtype.kind not in (self.dtype.kind if is_time else "iu"):
            if all(map(_is_blank, cells.tolist())):
                return np.full(len(cells), np.nan)
            if is_time:
                raise ValueError(
                    f"Column {name!r} of X held {self.dtype}, but now holds {cells.dtype}."
                )
            cells, marks = Numbers().read(column), self.marks
        else:
            marks = self._marks_for(cells.dtype)
        is_absent = (cells != cells) | (False if absent is None else absent)
        ranks = np.searchsorted(marks, cells.view(np.int64) if is_time else cells, "right")
        return np.where(is_absent, np.nan, ranks)

    def _marks_for(self, dtype: np.dtype) -> np.ndarray:
        """In Python's integers, since NumPy's own conversions overflow or round."""
        if dtype == self.dtype:
            return self.marks
        limits = np.iinfo(np.uint64 if dtype.kind == "u" else np.int64)
        marks = -(-self.marks.astype(object) * _nanoseconds(self.dtype) // _nanoseconds(dtype))
        return np.clip(marks, limits.min, limits.max).astype(limits.dtype)


def kind_of(column: Column, is_categorical: bool) -> Numbers | Levels | Ranks:
    if is_categorical:
        return Levels(column)
    cells = _typed(column).cells
    if processes.anywhere(cells.dtype.kind in "Mm" or is_too_wide(cells)):
        return Ranks(column)
    if not processes.anywhere(cells.dtype.kind in "OUST"):
        return Numbers()
    texts = {cell.strip() for cell in cells.tolist() if isinstance(cell, str)} - {""}
    texts = set().union(*processes.gathered(texts))
    return Levels(column) if _are_words(column.name, texts) else Numbers()


def is_too_wide(cells: np.ndarray) -> bool:
    is_long = cells.dtype.kind in "iu" and cells.itemsize == 8 and cells.size
    return bool(is_long and (cells.max() > _EXACT or cells.min() < -_EXACT))


def _tally(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of all processes, and their counts. Too many to send are pooled."""
    distinct, counts = np.unique(values, return_counts=True)
    if processes.count() == 1:
        return distinct, counts
    firsts = np.arange(0, len(distinct), len(distinct) // _MOST_SENT + 1)
    each = processes.gathered((distinct[firsts], np.add.reduceat(counts, firsts)))
    values, counts = map(np.concatenate, zip(*each, strict=True))
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, np.bincount(places, counts)


def _are_words(name: Any, texts: set[str]) -> bool:
    """Whether text names categories, or is numbers that were left as text."""
    words = sorted(text for text in texts if not _NUMERAL.fullmatch(text) and not _parses(text))
    numerals = texts.difference(words)
    if (words and (len(words) > _STRAYS or len(numerals) < _MANY)) or any(
        map(_CODE.fullmatch, texts)
    ):
        return True
    unread = words or sorted(text for text in numerals if not _parses(text))
    if unread and all(text.count(".") > 1 for text in unread) and not words:
        return True  # versions or addresses
    if unread or (texts and all(map(_WHOLE.fullmatch, texts))):
        found = f"numbers, but also the text {unread[0]!r}" if unread else "whole numbers as text"
        raise ValueError(
            f"Column {name!r} of X holds {found}. Convert it to numbers, with NaN where one is "
            "missing; or, if these are categories, list it in categorical_features."
        )
    return False


def _typed(column: Column) -> Column:
    """With Python's integers, dates and times as NumPy's, in a unit of fixed length."""
    cells = column.cells
    first = next((c for c in cells if not is_empty(c)), None) if cells.dtype == object else None
    if isinstance(first, datetime.date | np.datetime64 | datetime.time | datetime.timedelta):
        dtype = "M8[us]" if isinstance(first, datetime.date | np.datetime64) else "m8[us]"
        cells = np.array([None if is_empty(cell) else _time(cell) for cell in cells], dtype)
    elif isinstance(first, int | np.integer) and column.absent is None:
        absent = np.array([_is_blank(cell) for cell in cells])
        whole = np.array(np.where(absent, first, cells).tolist())
        if whole.dtype.kind in "iu":
            return Column(column.name, whole, absent)
    elif cells.dtype.kind == "M" and np.datetime_data(cells.dtype)[0] in ("Y", "M"):
        cells = cells.astype("M8[D]")
    elif not cells.dtype.isnative:
        cells = cells.astype(cells.dtype.newbyteorder("="))
    return column._replace(cells=cells)


def _time(cell: Any) -> Any:
    if isinstance(cell, datetime.time):
        return datetime.datetime.combine(datetime.date.min, cell, None) - datetime.datetime.min
    return (
        cell.astimezone(datetime.UTC).replace(tzinfo=None)
        if getattr(cell, "tzinfo", None)
        else cell
    )


def _number(column: Column, row: int, cell: Any) -> float:
    try:
        return np.nan if _is_blank(cell) else float(cell)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"Column {column.name!r} of X holds {cell!r} in row {row}, which is not a number "
            f"({error})."
        ) from None


def _present(column: Column) -> np.ndarray:
    return column.cells if column.absent is None else column.cells[~column.absent]


def _is_blank(cell: Any) -> bool:
    return is_empty(cell) or (isinstance(cell, str) and not cell.strip())


def _parses(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return "_" not in text


def _place(level: Any) -> tuple[Any, ...]:
    return (0, level) if isinstance(level, int | float) else (1, str(level))


def _nanoseconds(dtype: np.dtype) -> int:
    if dtype.kind not in "Mm":
        return 1
    unit, count = np.datetime_data(dtype)
    return int(np.timedelta64(count, unit) // np.timedelta64(1, "ns"))  # type: ignore[call-overload]
