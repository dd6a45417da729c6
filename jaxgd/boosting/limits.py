"""The largest table and model, which are refused before memory is taken."""

from typing import Any

MOST_ROWS, MOST_COLUMNS, MOST_CELLS, MOST_MODEL_BYTES = 10**9, 10**5, 2**35, 2**32


def refuse_large_table(X: Any) -> None:
    shape: Any = getattr(X, "shape", ())
    sizes = (*shape, shape[0] * shape[1]) if len(shape) == 2 else ()
    limits = {"rows": MOST_ROWS, "columns": MOST_COLUMNS, "cells": MOST_CELLS}
    for size, (name, most) in zip(sizes, limits.items(), strict=False):
        if size > most:
            raise ValueError(f"X has {size:,} {name}, but the limit is {most:,}.")


def refuse_large_model(size: int) -> None:
    if size > MOST_MODEL_BYTES:
        raise ValueError(
            f"The model would take {size / 2**30:,.1f} GiB, but the limit is "
            f"{MOST_MODEL_BYTES >> 30}. Lower max_depth or n_estimators."
        )
