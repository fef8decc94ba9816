"""Check a context or an arm's features, and write them as a row of floats.

A missing value is NaN. A text category is a hash of the text, placed above every allowed number, so that rows keep one
width and no vocabulary grows with the stream.
"""

import functools
import hashlib
import math
import numbers
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from populace.errors import InputError, listing, suggestion
from populace.runtime.kernels import in_place

MAX_COLUMNS = 4096
MAX_VALUE = 1e100
FIRST_CODE = 2.0**400

Context = Any
"""A sequence, an array or a mapping by name, of numbers, text and None; or None for no context."""


class Layout(NamedTuple):
    """What rows have looked like so far. It never changes in place, so a refused row leaves no trace.

    `kinds` has a letter a column: n for numbers, t for text, ? while only missing values have come.
    """

    names: tuple[str, ...] | None
    kinds: str


def read_row(values: Context, layout: Layout | None, what: str = "context") -> tuple[np.ndarray, Layout]:
    """`values` as an array of shape [1, width], and the layout that takes them into account."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiub":
        return _read_numbers(values[None], layout, what)
    names, cells = _cells(values, layout, what)
    layout = _fitting(len(cells), layout, names, what)
    if layout.kinds.count("n") == len(cells) and set(map(type, cells)) <= {float, bool}:
        return _read_numbers(np.array([cells], np.float64), layout, what)
    row, kinds = [], list(layout.kinds)
    for column, cell in enumerate(cells):
        number, kind = _read_cell(cell, layout, column, what)
        row.append(number)
        kinds[column] = kind or kinds[column]
    return np.array([row], np.float64), Layout(layout.names, "".join(kinds))


def read_rows(rows: Sequence[Context] | np.ndarray, layout: Layout | None, what: str) -> tuple[np.ndarray, Layout]:
    """One or more rows, as an array of shape [rows, width]."""
    if type(rows) is np.ndarray and rows.size and rows.dtype.kind in "fiub":
        return _read_numbers(rows, layout, what)
    first, layout = read_row(rows[0], layout, what)
    if not first.size:
        raise InputError(f"The {what} is empty. Give at least one value, or no features at all.")
    read = [first]
    for values in rows[1:]:
        row, layout = read_row(values, layout, what)
        read.append(row)
    return np.concatenate(read), layout


def in_form_of(rows: Iterable[dict[str, Any] | None], layout: Layout | None) -> Iterable[Context]:
    """A table's rows by name, or by position if that is how rows have come so far."""
    return rows if layout is None or layout.names else (row and list(row.values()) for row in rows)


def is_number(value: Any) -> bool:
    return isinstance(value, float | int | np.bool_ | numbers.Real | Decimal)


def _read_numbers(values: np.ndarray, layout: Layout | None, what: str) -> tuple[np.ndarray, Layout]:
    rows = np.array(values, np.float64, order="C")
    layout = _fitting(rows.shape[1], layout, None, what)
    if _too_large(rows) or "t" in layout.kinds:
        for (_, column), cell in np.ndenumerate(rows):
            _read_cell(float(cell), layout, column, what)
    if "?" in layout.kinds:
        given = ~np.isnan(rows).all(axis=0)
        layout = Layout(layout.names, "".join(np.where(given, "n", list(layout.kinds))))
    return rows, layout


@in_place("b1(f8[:, ::1])")
def _too_large(rows: np.ndarray) -> bool:
    found = False
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            found |= abs(rows[row, column]) > MAX_VALUE
    return found


def _cells(values: Context, layout: Layout | None, what: str) -> tuple[tuple[str, ...] | None, Sequence[Any]]:
    if values is None:
        return None, ()
    if hasattr(values, "keys") and getattr(values, "ndim", 1) == 1:
        return _cells_by_name({str(name): cell for name, cell in values.items()}, layout, what)
    if hasattr(values, "__array__"):
        if np.ndim(values) != 1:
            raise InputError(
                f"The {what} has shape {np.shape(values)}, but must be one row of values. "
                "A row for each arm goes in `features=`."
            )
        return None, np.asarray(values).tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise InputError(f"The {what} is of type {type(values).__name__}. Give a list, an array or a dictionary.")
    return None, values


def _cells_by_name(cells: dict[str, Any], layout: Layout | None, what: str) -> tuple[tuple[str, ...], list[Any]]:
    if layout is None or not cells:
        return tuple(cells), list(cells.values())
    if layout.names is None:
        raise InputError(f"The {what} has names, but the first was {len(layout.kinds)} values without. Give a list.")
    if len(cells) == len(layout.names) and all(map(cells.__contains__, layout.names)):
        return layout.names, [cells[name] for name in layout.names]
    for name in cells:
        if name not in layout.names:
            raise InputError(f"The {what} has {name!r}, which the first lacked. {suggestion(name, layout.names)}")
    absent = [name for name in layout.names if name not in cells]
    raise InputError(f"The {what} lacks {listing(absent)}. Give None for a value that is missing.")


def _fitting(width: int, layout: Layout | None, names: tuple[str, ...] | None, what: str) -> Layout:
    if layout is None:
        if width > MAX_COLUMNS:
            raise InputError(f"The {what} has {width:,} values, past the limit of {MAX_COLUMNS:,}. Reduce them first.")
        return Layout(names, "?" * width)
    if width != len(layout.kinds):
        raise InputError(
            f"The {what} has {width} values, but the first had {len(layout.kinds)}. "
            "Keep to the same columns, and give None for a value that is missing."
        )
    return layout


def _read_cell(cell: Any, layout: Layout, column: int, what: str) -> tuple[float, str]:
    """The cell as a float, and its kind; no kind if it is missing."""
    expected = layout.kinds[column]
    if isinstance(cell, str):
        if not cell:
            return math.nan, ""
        if expected != "n":
            return _code(cell), "t"
        fault = "that column has held numbers. Give a number, or None if it is missing"
    elif is_number(cell):
        if cell != cell:
            return math.nan, ""
        if abs(cell if isinstance(cell, int) else float(cell)) > MAX_VALUE:
            fault = f"values must be finite, and within {MAX_VALUE:g}. Give None if it is missing"
        elif expected != "t":
            return float(cell), "n"
        else:
            fault = "that column has held text. Give a category as text"
    elif cell is None or type(cell).__name__ == "NAType":
        return math.nan, ""
    else:
        fault = "only numbers, text and None can be used"
    place = f"for {layout.names[column]!r}" if layout.names else f"at position {column}"
    raise InputError(f"The {what} has {cell!r:.60} {place}, but {fault}.")


@functools.lru_cache(maxsize=4096)
def _code(category: str) -> float:
    digest = hashlib.blake2b(category.encode(errors="surrogatepass"), digest_size=6).digest()
    return FIRST_CODE * (1 + int.from_bytes(digest) / 2**48)
