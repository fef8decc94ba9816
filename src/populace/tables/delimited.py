"""Text files: their separator, their header and their rows."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from populace.errors import DataError
from populace.tables.scan import Scan, column_names, explaining, header_row

LOADED_BYTES = 64 * 2**20
"""Files up to this size in all are parsed once and kept. Larger ones are streamed each time they are needed."""

_SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 2**20
_LEAST_BYTES = 2**16


def scan_delimited(path: Path, name: str, wanted: Sequence[str], files: int = 1) -> Scan:
    """Open a CSV-like file, gzipped or not, with every column as text. It is one of so many `files` read together."""
    text, is_whole = _opening(path, name, max(_LEAST_BYTES, LOADED_BYTES // files) if path.is_file() else -1)
    if not text.strip(_SEPARATORS + " \r\n"):
        raise DataError(f"{name} is empty. Give a table with a header and at least one row.")
    sample = text[:_SAMPLE_CHARACTERS]
    declared = re.match(r'"?sep=(.)"?\n', sample)
    separator = declared[1] if declared else max(_SEPARATORS, key=lambda mark: _regularity(sample, mark))
    rows, last_lines = _first_rows(sample, separator)
    at = header_row(rows, wanted)
    if _has_loose_quotes(sample.split("\n", last_lines[at])[-1], separator):
        text, is_whole = _requoted(text if is_whole else _opening(path, name, -1)[0], separator), True
    names = column_names(rows[at])
    spare = [f"\0spare {extra}" for extra in range(1 + max(map(len, rows[at:])) - len(names))]
    frame = pl.scan_csv(
        text.encode() if is_whole else path.resolve(),
        has_header=False,
        separator=separator,
        skip_lines=last_lines[at],
        schema=dict.fromkeys([*names, *spare], pl.String),
        missing_columns="insert",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )
    with explaining(name):
        frame = frame.collect().lazy() if is_whole else frame
        _refuse_spill(Scan(frame, name, last_lines[at] + 1), spare, separator)
    above = sum(any(map(str.strip, row)) for row in rows[:at]) - bool(declared)
    notes = (f"Lines above the header of {name}, passed over as a title: {above}.",) if above > 0 else ()
    return Scan(frame.drop(spare), name, last_lines[at] + 1, separator, notes)


def _opening(path: Path, name: str, size: int) -> tuple[str, bool]:
    """The lines that hold the first `size` bytes (-1 for all), and whether they are the whole file."""
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            text = (stream.read(size) + stream.readline()).decode("utf-8-sig")
            return text.replace("\r\n", "\n").replace("\r", "\n"), not stream.read(1)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{name} is not UTF-8 text (line {line}), so its letters are ambiguous. "
            "Save it as 'CSV UTF-8', Excel, Parquet or Stata."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{name} is a damaged gzip file ({error}). Copy or download it again.") from error


def _first_rows(sample: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    rows, last_lines = [], []
    try:
        for row in itertools.islice(reader, _SAMPLE_ROWS):
            rows.append(row)
            last_lines.append(reader.line_num)
    except csv.Error:
        pass  # A quote that never closes; Polars reports it when it gets there.
    return (rows, last_lines) if any(map(any, rows)) else ([sample.strip().splitlines()[0].split(separator)], [1])


def _regularity(sample: str, separator: str) -> int:
    """How many of the first rows `separator` cuts into equally many cells."""
    widths = Counter(len(row) for row in _first_rows(sample, separator)[0] if len(row) > 1)
    return max(widths.values(), default=0)


def _has_loose_quotes(text: str, separator: str) -> bool:
    """Polars takes a quote for text if a space comes before it, and refuses one within a cell (5' 11")."""
    mark = re.escape(separator)
    return bool(re.search(f'[^"\n{mark}]"[^"\n{mark}]|{mark} +"(?!")', text))


def _requoted(text: str, separator: str) -> str:
    tidy = io.StringIO()
    try:
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        csv.writer(tidy, delimiter=separator, lineterminator="\n").writerows(rows)
    except csv.Error:
        return text
    return tidy.getvalue()


def _refuse_spill(scan: Scan, spare: Sequence[str], separator: str) -> None:
    """A filled cell beyond the header means that the cells before it are out of place."""
    spills = pl.any_horizontal(pl.col(name).str.strip_chars() != "" for name in spare)
    if scan.frame.select(spills.any()).collect(engine="streaming").item():
        raise DataError(
            f"There are more cells than the header has names at {scan.place(spills)}. "
            f"Put quotes around any value that holds a {separator!r}, or name the extra column."
        )
