"""A continuous state, cut into bins that are labelled by their middles."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from populace.errors import DataError
from populace.tables.limits import MAX_BINS
from populace.tables.scan import find_column

Bins = int | str | Sequence[float] | Sequence[str] | Mapping[str, int | Sequence[float]]
"""A number of equal bins, or their edges; by column where the state has several. As text: `10`, `km=0,5,20`."""


def bin_edges(
    bins: Bins, columns: Sequence[str], extent: Callable[[str], tuple[float, float]]
) -> dict[str, tuple[float, ...]]:
    """The edges for each of the state's `columns` that `bins` names. `extent` gives a column's least and most."""
    edges = {}
    for name, wanted in _by_column(bins).items():
        if name in ("", "state") and len(columns) > 1 and name not in columns:
            raise DataError(f"The state has several columns, so say which to put in bins: --bins {columns[0]}=10.")
        column = columns[0] if name in ("", "state") and name not in columns else find_column(columns, name)
        advice = f"Give a number of bins from 2 to {MAX_BINS:,}, or rising edges: --bins {column}=0,5,20."
        try:
            numbers = np.array(wanted.split(",") if isinstance(wanted, str) else wanted, float).ravel()
        except (TypeError, ValueError):
            numbers = np.array([])
        if len(numbers) == 1 and numbers[0].is_integer() and 2 <= numbers[0] <= MAX_BINS:
            least, most = extent(column)
            if not least < most:
                raise DataError(f"Column {column!r} has no two different numbers to put in bins. Leave out --bins.")
            numbers = np.linspace(least, most, int(numbers[0]) + 1)
        if not 3 <= len(numbers) <= MAX_BINS + 1 or not np.isfinite(numbers).all() or (np.diff(numbers) <= 0).any():
            raise DataError(f"Cannot put column {column!r} in the bins {wanted!r}. {advice}")
        edges[column] = tuple(numbers.tolist())
    return edges


def binned(numbers: pl.Series, edges: Sequence[float]) -> pl.Series:
    """The middle of each number's bin. A bin holds its lower edge; the last holds both."""
    outside = numbers.filter(~numbers.is_between(edges[0], edges[-1]))
    if len(outside):
        raise DataError(
            f"{outside[0]:g} in column {numbers.name!r} is outside the bins, which run from {edges[0]:g} to "
            f"{edges[-1]:g}. Widen them, or leave such rows out with --where."
        )
    digits = 3 - int(np.floor(np.log10(np.diff(edges).min())))
    middles = np.array([round((low + high) / 2, digits) for low, high in itertools.pairwise(edges)])
    values = numbers.to_numpy()
    chosen = middles[np.searchsorted(edges[1:-1], values, side="right")]
    return pl.Series(numbers.name, np.where(np.isnan(values), np.nan, chosen), nan_to_null=True)


def _by_column(bins: Any) -> Mapping[str, Any]:
    if isinstance(bins, Mapping):
        return bins
    items = [bins] if isinstance(bins, str) else bins
    if isinstance(items, Integral) or not isinstance(items, list | tuple) or not all(isinstance(i, str) for i in items):
        return {"": bins}
    return {name.strip(): wanted for name, _, wanted in (item.rpartition("=") for item in items)}
