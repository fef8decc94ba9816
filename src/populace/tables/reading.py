"""Open a user's table, whatever its format."""

import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from populace.errors import DataError, listing, suggestion
from populace.runtime.arguments import folded
from populace.tables import formats
from populace.tables.cells import as_numbers, text_of, whole_if_possible
from populace.tables.delimited import scan_delimited
from populace.tables.scan import Scan, explaining, matching_columns

Source = Any
"""A path, a glob, a folder of Parquet files, a list of paths, or a pandas or Polars frame."""


def read_table(source: Source, *, text: Iterable[str] = ()) -> pl.DataFrame:
    """Read a whole table, without its empty rows.

    Args:
        source: Delimited text (also gzipped), Parquet, Excel or Stata; many such files by a glob; or a data frame.
        text: Columns that stay text as typed, so that `01` and `NA` are labels; those that the table lacks are passed
            over. Any other column becomes numbers if all its cells are numbers or missing.
    """
    text = (text,) if isinstance(text, str) else tuple(text)
    scan = scan_table(source, wanted=text)
    with explaining(scan.name):
        frame = without_empty_rows(scan.frame.collect(), scan)
    kept = {column for name in text for column in matching_columns(frame.columns, name)}
    return pl.DataFrame([_text(cells, scan) if cells.name in kept else typed_column(cells, scan) for cells in frame])


def without_empty_rows(frame: pl.DataFrame, scan: Scan) -> pl.DataFrame:
    """All the rows of `scan`, less those that are empty and any empty column with no name."""
    unnamed = [cells for place, cells in enumerate(frame, start=1) if cells.name == f"column {place}"]
    frame = frame.drop(cells.name for cells in unnamed if _is_blank(cells).all())
    blank = pl.repeat(True, frame.height, eager=True)
    for cells in frame:
        if not (blank := blank & _is_blank(cells)).any():
            break
    if blank.all():
        raise DataError(f"{scan.name} has a header but no rows. Check that the export included the data.")
    return frame.filter(~blank) if blank.any() else frame


def refuse_cells(cells: pl.Series, wrong: pl.Series | np.ndarray, advice: str) -> None:
    """Raise at the first of a column's `cells` that is `wrong`, if any is."""
    if (rows := np.flatnonzero(wrong)).size:
        cell = cells[int(rows[0])]
        found = "is empty" if cell is None else f"has {cell!r}"
        raise DataError(
            f"Column {cells.name!r} {found} in data row {rows[0] + 1:,} (rows affected: {rows.size:,}). {advice}"
        )


def scan_table(source: Source, *, wanted: Sequence[str] = ()) -> Scan:
    """Open a table without reading more than it takes. The `wanted` names help to find its header and sheet."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return formats.scan_typed(source.lazy(), "the data frame")
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return formats.scan_pandas(source, "the data frame")
    if isinstance(source, dict):
        with explaining("the dictionary"):
            return formats.scan_typed(pl.LazyFrame(source, strict=False), "the dictionary")
    patterns = source if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise DataError(f"Cannot read a table from a {type(source).__name__}. Give a path or a data frame.")
    patterns = [Path(pattern).expanduser() for pattern in patterns]
    paths = {path.resolve(): (path, pattern) for pattern in patterns for path in _paths(pattern)}
    scans = [_with_partitions(_scan_file(path, wanted, len(paths)), path, pattern) for path, pattern in paths.values()]
    return scans[0] if len(scans) == 1 else _joined(scans, listing(map(str, patterns), most=2))


def _paths(pattern: Path) -> list[Path]:
    if pattern.is_dir():
        paths = [path for path in pattern.rglob("*.parquet") if path.is_file() and path.name[0] not in "._"]
    elif pattern.exists():
        paths = [pattern]
    else:
        paths = [Path(path) for path in glob.glob(str(pattern), recursive=True) if Path(path).is_file()]  # noqa: PTH207
    if paths:
        return sorted(paths)
    if pattern.is_dir():
        raise DataError(f"The folder {str(pattern)!r} has no Parquet files. Name a file, or give a glob such as *.csv.")
    beside = [path.name for path in pattern.parent.glob("*")]
    advice = suggestion(pattern.name, beside) if beside else ""
    raise DataError(f"There is no file {str(pattern)!r}. {advice if advice.endswith('?') else 'Check the path.'}")


def _scan_file(path: Path, wanted: Sequence[str], files: int) -> Scan:
    name = repr(str(path))
    with explaining(name):
        signature = b""
        if path.is_file():
            with path.open("rb") as file:
                signature = file.read(4)
        if signature == b"PAR1" or path.suffix.lower() in (".parquet", ".pq"):
            return formats.scan_typed(pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False), name)
        if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return formats.scan_excel(path, name, wanted)
        if path.suffix.lower() == ".dta":
            return formats.scan_stata(path, name)
        return scan_delimited(path, name, wanted, files)


def _with_partitions(scan: Scan, path: Path, pattern: Path) -> Scan:
    """Folders such as `year=2020` are columns, unless `pattern` spells them out."""
    pairs = dict(folder.split("=", 1) for folder in path.parent.parts if "=" in folder and folder not in pattern.parts)
    columns = {
        name: pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value), pl.String)
        for name, value in pairs.items()
        if name not in scan.columns
    }
    return replace(scan, frame=scan.frame.with_columns(**columns)) if columns else scan


def _joined(scans: Sequence[Scan], name: str) -> Scan:
    """Files with the same columns, in any order and letter case, as one table."""
    first = scans[0]
    names = {folded(column): column for column in first.columns}
    frames = []
    for scan in scans:
        renamed = {old: old if old in names.values() else names.get(folded(old), old) for old in scan.columns}
        if odd := set(renamed.values()) ^ set(first.columns):
            raise DataError(
                f"{scan.name} and {first.name} have different columns: only one has {listing(sorted(odd))}. "
                "Narrow the pattern to files of one kind."
            )
        frames.append(scan.frame.rename(renamed).select(first.columns))
    with explaining(name):
        schema = pl.concat(frames, how="vertical_relaxed").collect_schema()
    parts = tuple(replace(scan, frame=frame.cast(schema)) for scan, frame in zip(scans, frames, strict=True))
    notes = tuple(note for scan in scans for note in scan.notes)
    return Scan(pl.concat(part.frame for part in parts), name, None, first.separator, notes, parts)


def _text(cells: pl.Series, scan: Scan) -> pl.Series:
    return whole_if_possible(cells).to_frame().select(text_of(pl.first(), scan)).to_series().alias(cells.name)


def typed_column(cells: pl.Series, scan: Scan) -> pl.Series:
    """Text as numbers if all its cells are numbers or missing, and else without stray spaces."""
    if isinstance(cells.dtype, pl.Categorical | pl.Enum):
        return _text(cells, scan)
    if cells.dtype != pl.String:
        return cells
    integers = cells.cast(pl.Int64, strict=False)
    if integers.null_count() == cells.null_count():
        return integers
    numbers = as_numbers(cells, scan)
    return _text(cells, scan) if numbers is None else numbers


def _is_blank(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars() == "").fill_null(True) if cells.dtype == pl.String else cells.is_null()
