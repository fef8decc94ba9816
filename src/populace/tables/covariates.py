"""Tables of figures by time, state, action, market or type, lined up with a panel's labels."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from populace.errors import DataError, listing
from populace.tables.cells import NumberReader
from populace.tables.labels import labels_of, match_labels, texts_of
from populace.tables.limits import MAX_COVARIATE_CELLS
from populace.tables.panel import Label
from populace.tables.reading import Source, scan_table, without_empty_rows
from populace.tables.scan import Scan, explaining, find_column, matching_columns
from populace.tables.times import time_keys

AXES = ("market", "type", "time", "state", "action")


@dataclass(frozen=True, eq=False)
class CovariateColumn:
    """One column of a covariate table.

    Attributes:
        name: The column.
        values: Indexed by `AXES`, with size 1 on an axis that is not among `keys`; NaN where the table gives nothing.
        keys: The axes that the table is keyed by.
        source: The table, as a message names it.
        notes: The rows of its table that were not used, with their count and reason.
        problem: Why the column cannot be used, such as holding text. Its values are then all NaN.
    """

    name: str
    values: np.ndarray
    keys: tuple[str, ...]
    source: str
    notes: tuple[str, ...] = ()
    problem: str | None = None


@dataclass(frozen=True)
class _Key:
    """A key column: its axis, and the label that it should hold at each position of that axis."""

    column: str
    axis: str
    labels: Sequence[Label]


def read_covariates(
    sources: Source | Sequence[Source] | None,
    panel_columns: Mapping[str, str],
    labels: Mapping[str, Sequence[Label]],
) -> dict[str, CovariateColumn]:
    """Every column of `sources` that is not a key, by its name.

    Args:
        sources: A table or a list of them.
        panel_columns: `Panel.columns`. Keys go by these names, or by the roles' own.
        labels: Those of each of `AXES`. To reach periods after the panel's, extend `time` with `later_times`.
    """
    names = panel_columns.get("state", "").split(" / ")
    pieces = [str(label).split(" / ", len(names) - 1) for label in labels["state"]] if len(names) > 1 else []
    candidates = _candidate_keys(panel_columns, labels, dict(zip(names, zip(*pieces, strict=False), strict=False)))
    by_name = defaultdict(list)
    for source in [] if sources is None else sources if isinstance(sources, list | tuple) else [sources]:
        for covariate in _read(scan_table(source, wanted=[key.column for key in candidates]), candidates, labels):
            by_name[covariate.name].append(covariate)
    return {name: _only(*namesakes) for name, namesakes in by_name.items()}


def _only(first: CovariateColumn, *others: CovariateColumn) -> CovariateColumn:
    if not others:
        return first
    problem = f"Both {first.source} and {others[0].source} have a column {first.name!r}. Rename one."
    return replace(first, values=np.full_like(first.values, np.nan), problem=problem)


def _candidate_keys(
    columns: Mapping[str, str], labels: Mapping[str, Sequence[Label]], parts: Mapping[str, Sequence[Label]]
) -> list[_Key]:
    """The names that a key may go by. The panel's own come first, and win where one is also a role's name."""
    axes = {axis: axis for axis in AXES} | ({} if "action" in columns else {"next": "action"})
    keys = [_Key(name, "state", values) for name, values in parts.items()]
    if parts and "action" not in columns:
        names = columns["next"].split(" / ") if "next" in columns else [f"next_{name}" for name in parts]
        keys += [_Key(name, "action", values) for name, values in zip(names, parts.values(), strict=True)]
    keys += [_Key(columns[role], axis, labels[axis]) for role, axis in axes.items() if role in columns]
    return keys + [_Key(role, axis, labels[axis]) for role, axis in axes.items()]


def _read(scan: Scan, candidates: Sequence[_Key], labels: Mapping[str, Sequence[Label]]) -> list[CovariateColumn]:
    with explaining(scan.name):
        table = without_empty_rows(scan.frame.collect(), scan)
    keys: dict[str, _Key] = {}
    for key in candidates:
        if list(key.labels) != [""] and matching_columns(table.columns, key.column):
            column = find_column(table.columns, key.column)
            keys.setdefault(column, _Key(column, key.axis, key.labels))
    allowed = listing(dict.fromkeys(key.column for key in candidates if list(key.labels) != [""]), most=20)
    if not keys and table.height > 1:
        raise DataError(f"{scan.name} has no column that says where its rows belong. Name one of {allowed}.")
    axes = tuple(axis for axis in AXES if any(key.axis == axis for key in keys.values()))
    shape = tuple(len(labels[axis]) if axis in axes else 1 for axis in AXES)
    if math.prod(shape) > MAX_COVARIATE_CELLS:
        raise DataError(
            f"The keys of {scan.name} span {math.prod(shape):,} cells; the limit is {MAX_COVARIATE_CELLS:,}. "
            "Split it into tables with fewer keys."
        )
    cells, notes = _cells(table, list(keys.values()), scan, allowed)
    index = tuple(cells[axis].to_numpy() if axis in axes else 0 for axis in AXES)
    covariates, used = [], cells["row"].to_numpy()
    for name in (name for name in table.columns if name not in keys):
        values, problem = np.full(shape, np.nan), None
        try:
            figures = _figures(table[name].gather(used), scan)
            values[index] = figures if axes else figures[0]
        except DataError as error:
            problem = f"The covariate {name!r} cannot be used. {error}".replace(
                ", or leave the row out with --where", ""
            )
        covariates.append(CovariateColumn(name, values, axes, scan.name, (*scan.notes, *notes), problem))
    return covariates


def _figures(cells: pl.Series, scan: Scan) -> np.ndarray:
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        raise DataError(f"It holds {cells.dtype}. Make it numbers.")
    return NumberReader(scan).read(cells).to_numpy()


def _cells(table: pl.DataFrame, keys: Sequence[_Key], scan: Scan, allowed: str) -> tuple[pl.DataFrame, list[str]]:
    """The `row` of the table for each cell, by its position on each keyed axis; and notes on the rows not used."""
    rows, axes, notes = pl.DataFrame({"row": np.arange(table.height)}), {}, []
    for place, key in enumerate(keys):
        distinct = table[key.column].unique()
        texts = texts_of(distinct, scan)
        given, wanted = _matched(texts, key, scan)
        codes = table[key.column].replace_strict(distinct, pl.Series(given, dtype=pl.Int64), return_dtype=pl.Int64)
        rows = rows.with_columns(codes.alias(f"key {place}"))
        axes.setdefault(key.axis, {key.axis: range(len(wanted))})[f"key {place}"] = wanted
        if unknown := sorted(text or "" for text, code in zip(texts, given, strict=True) if code is None):
            notes.append(
                f"Rows of {scan.name} not used because their {key.column!r} is not in the panel: "
                f"{codes.null_count():,} ({listing(unknown, most=4)})."
            )
    names = [f"key {place}" for place in range(len(keys))]
    rows = rows.drop_nulls()
    for row in rows.filter(pl.struct(names).is_duplicated())["row"].head(1) if keys else ():
        cell = ", ".join(f"{key.column} {texts_of(table[key.column][row : row + 1], scan)[0]!r}" for key in keys)
        place = scan.place(pl.all_horizontal(pl.col(key.column) == table[key.column][row] for key in keys))
        raise DataError(
            f"There is more than one row for {cell} (the first is {place}). Keep one, or if another column tells them "
            f"apart, give it one of the names {allowed}."
        )
    for positions in axes.values():
        rows = rows.join(pl.DataFrame(positions), on=[name for name in positions if name in names])
    return rows, notes


def _matched(texts: Sequence[str | None], key: _Key, scan: Scan) -> tuple[list[int | None], list[int]]:
    """Numbers for `texts` and for the key's labels that are equal where they mean the same."""
    if key.axis == "time":
        # Times are read together, so set aside what is plainly none: `Total`, or `Source: census 2021`.
        known = [text for text in texts if text and re.search(r"\d", text) and not re.search(r"[^\W\d]: ", text)]
        label = labels_of(known, key.column, scan)
        plain = [str(label[text]) if isinstance(label.get(text), int) else text for text in known]
        periods, wanted = time_keys(plain, key.labels, f"column {key.column!r} of {scan.name}")
        period_of = dict(zip(known, periods, strict=True))
        given = [period_of.get(text) for text in texts]
    else:
        wanted = list(key.labels)
        distinct = list(dict.fromkeys(wanted))
        given = [None if position is None else distinct[position] for position in match_labels(texts, distinct)]
    number = {label: position for position, label in enumerate(wanted)}
    return [number.get(label) for label in given], [number[label] for label in wanted]
