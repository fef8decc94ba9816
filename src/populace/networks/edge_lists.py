"""Tables of links: which columns are the ends, whether there is a header, and the order of their times."""

import os
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from populace.errors import DataError, listing
from populace.runtime.arguments import folded
from populace.tables.cells import MISSING, as_numbers
from populace.tables.dates import read_dates
from populace.tables.labels import labels_of, loose_key
from populace.tables.reading import read_table, scan_table
from populace.tables.scan import Scan, column_names, find_column, first_column, matching_columns

_ENDS = (
    ("source", "target"), ("from", "to"), ("src", "dst"), ("source", "destination"), ("sender", "receiver"),
    ("sender", "recipient"), ("ego", "alter"), ("node1", "node2"), ("from node id", "to node id"),
)  # fmt: skip
_TIMES = ("time", "timestamp", "date", "datetime", "round", "period", "year")
_NO_NUMBER = re.compile(r"#[A-Z/0]+[!?]|(?i:[+-]?inf(inity)?)")
_CODE = re.compile(r"^-?0\d|,|^\D+$")  # 007 is not node 7, and neither 1,000 nor `true` is node 1.
_NOT_ENDS = re.compile(rf"column1|unnamed.*|(edge|link|row)?(id|index)|weight|{'|'.join(_TIMES)}")


class Links(NamedTuple):
    """An edge list, row by row. `times` ranks each row's time, and is empty unless times were asked for."""

    names: Sequence[Hashable]
    pairs: np.ndarray
    times: np.ndarray
    notes: tuple[str, ...]


def read_links(
    table: Any,
    *,
    source: str | None = None,
    target: str | None = None,
    timed: bool = False,
    time: str | None = None,
    time_format: str | None = None,
) -> Links:
    """Read a file, a data frame, or a sequence of (source, target) or (source, target, time) rows."""
    if (source is None) != (target is None):
        raise DataError("Name both columns of the links' ends (source and target), or neither.")
    table = _as_table(table)
    wanted = [source, target] if source and target else [name for pair in _ENDS for name in pair]
    scan = scan_table(table, wanted=wanted)
    frame, notes = read_table(table, text=scan.columns), scan.notes
    if frame.width == 1 and scan.separator:
        frame = _split_at_spaces(frame)
    named = (source, target) if source and target else _known_ends(frame.columns)
    if named is None:
        frame, named, note = _guess_ends(frame, scan)
        notes += (note,)
    ends = [find_column(frame.columns, name) for name in named]
    columns = [*ends, _time_column(frame, time)] if timed else ends
    for column in columns:
        if frame[column].has_nulls():
            row = frame.filter(pl.col(column).is_null()).row(0)
            raise DataError(f"{scan.name} has a link with no {column!r}, in the row {row}. Fill it in or remove it.")

    names, numbers, remarks = _numbered(pl.concat([frame[end].alias("name") for end in ends]), scan)
    times = _time_ranks(frame[columns[2]], scan, time_format) if timed else np.empty(0)
    return Links(names, numbers.reshape(2, -1).T, times, notes + remarks)


def _numbered(cells: pl.Series, scan: Scan) -> tuple[list[int | str], np.ndarray, tuple[str, ...]]:
    """The sorted names in `cells`, each cell's place among them, and notes on names that may be slips."""
    texts, notes = cells.unique().sort().to_list(), ()
    keys: list[Any] = [loose_key(text) for text in texts]
    words = [text for text, key in zip(texts, keys, strict=True) if isinstance(key, str)]
    if 0 < len(words) < len(texts) and all(word.lower() in MISSING or _NO_NUMBER.fullmatch(word) for word in words):
        raise DataError(
            f"{scan.name} has {words[0]!r} among numbered nodes. Fill in or remove the links that lack an end."
        )
    if 0 < len(words) <= len(texts) / 10:
        notes += (f"Most nodes are numbers, but these are nodes too: {listing(words, most=3)}.",)
    if not words and all(key % 1 == 0 for key in keys) and not any(map(_CODE.search, texts)):
        names = [int(key) for key in keys]
    else:
        typed = [" ".join(text.split()) for text in texts]
        labels = labels_of(typed, "name", scan)
        names = [label if isinstance(label := labels.get(name), str) else name for name in typed]
        if respelled := [f"{name!r} as {label!r}" for name, label in zip(typed, names, strict=True) if name != label]:
            notes += (f"Other spellings of a name, read as one node: {len(respelled):,} (the first, {respelled[0]}).",)
    place = {name: number for number, name in enumerate(sorted(set(names)))}
    numbers = cells.replace_strict(texts, [place[name] for name in names], return_dtype=pl.Int64)
    return list(place), numbers.to_numpy(), notes


def _as_table(table: Any) -> Any:
    if not isinstance(table, list | tuple | set | np.ndarray):
        return table
    rows = list(table)
    if rows and all(isinstance(row, str | os.PathLike) for row in rows):
        return rows
    if not rows or not all(isinstance(row, list | tuple | np.ndarray) and len(row) in (2, 3) for row in rows):
        raise DataError("Give links as rows of (source, target) or (source, target, time), and not as a matrix.")
    columns = zip(("source", "target", "time"), zip(*rows, strict=False), strict=False)
    return {name: [str(cell) for cell in cells] for name, cells in columns}


def _split_at_spaces(frame: pl.DataFrame) -> pl.DataFrame:
    """The lists of NetworkX, igraph, SNAP and KONECT have spaces between cells, and comments after # or %."""
    lines = pl.concat([pl.Series("line", frame.columns), frame.to_series().alias("line")])
    cells = lines.filter(~lines.str.contains("^[#%]")).str.replace(r"\s*(\{.*\}|#.*)$", "").str.extract_all(r"\S+")
    if len(cells) < 2:
        return frame
    for odd in cells.filter(cells.list.len() != len(cells[0])).head(1):
        raise DataError(
            f"The line {' '.join(odd)!r} has {len(odd)} cells, but the first has {len(cells[0])}. "
            "Give one link a line, and put commas between cells if names hold spaces."
        )
    return pl.DataFrame(
        {name: cells[1:].list.get(place) for place, name in enumerate(column_names(cells[0].to_list()))}
    )


def _known_ends(columns: list[str]) -> tuple[str, str] | None:
    return next((pair for pair in _ENDS if all(matching_columns(columns, name) for name in pair)), None)


def _guess_ends(frame: pl.DataFrame, scan: Scan) -> tuple[pl.DataFrame, tuple[str, str], str]:
    """The first two columns that may be ends."""
    ends = [column for column in frame.columns if not _NOT_ENDS.fullmatch(folded(column))][:2]
    advice = "Head them 'source' and 'target', or name them with --source and --target."
    if len(ends) < 2:
        raise DataError(f"{scan.name} has the columns {listing(frame.columns)}, but links need two ends. {advice}")
    first, second = (set(frame[end]) for end in ends)
    if frame.width >= max(frame.height, 4) and first | second <= {"0", "1", "0.0", "1.0", *frame.columns}:
        raise DataError(
            f"{scan.name} looks like an adjacency matrix. Give one link a row, under 'source' and 'target'."
        )
    top = [column.removesuffix(" (again)") for column in ends]
    if scan.first_line and _is_link(top, first | second):
        row = pl.DataFrame({column: [column.replace(" (again)", "")] for column in frame.columns})
        frame = pl.concat([row, frame]).rename(dict(zip(frame.columns, ("source", "target", "time"), strict=False)))
        return frame, ("source", "target"), "The file has no header, so its first row is a link."
    if frame.width > 2 and not first & second:
        raise DataError(f"Cannot tell which of {listing(frame.columns)} in {scan.name} are the links' ends. {advice}")
    return frame, (ends[0], ends[1]), f"The links' ends are read from the columns {ends[0]!r} and {ends[1]!r}."


def _is_link(top: list[str], nodes: set[str | None]) -> bool:
    """Whether the top row's cells are numbers, or name other nodes, or are codes like theirs: `u7` among `u12`."""
    shapes = {re.sub(r"\d+", "0", node) for node in nodes if node}
    numbers = not any(isinstance(loose_key(cell), str) for cell in top)
    return numbers or bool(nodes.intersection(top)) or all(re.sub(r"\d+", "0", cell) in shapes for cell in top)


def _time_column(frame: pl.DataFrame, time: str | None) -> str:
    name = time or first_column(frame.columns, _TIMES)
    if name is None:
        raise DataError(f"None of {listing(frame.columns)} is a column of times. Name it with --time.")
    return find_column(frame.columns, name)


def _time_ranks(cells: pl.Series, scan: Scan, time_format: str | None) -> np.ndarray:
    numbers = None if time_format else as_numbers(cells, scan)
    if numbers is not None and not numbers.has_nulls():
        return numbers.rank("dense").to_numpy()
    texts = cells.unique(maintain_order=True)
    dates = read_dates(texts.to_list(), f"column {cells.name!r}", time_format)
    if dates is None:
        shapes = texts.str.replace_all(r"\d+", "0")
        odd = texts.filter(shapes != shapes.mode()[0])
        raise DataError(
            f"Cannot put {listing(odd if len(odd) else texts, most=3)} in column {cells.name!r} in order of time. "
            "Give all numbers or all dates, such as 2020-03-31 14:00, or else give --time-format."
        )
    return cells.replace_strict(texts, pl.Series(dates.starts).rank("dense")).to_numpy()
