"""A table that has been opened but not yet read, and how its header is found."""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from populace.errors import DataError, suggestion
from populace.runtime.arguments import folded

FORMULA_START = r"'*[=+\-@]"
"""A spreadsheet would run text that starts so. We write an apostrophe before it, and take that off in reading."""

_AGAIN = " (again)"


@dataclass(frozen=True)
class Scan:
    """A lazy table and what is known of its source.

    Attributes:
        frame: The rows. Every column of a text file is text; other formats keep their types.
        name: The source, as a message names it.
        first_line: The line of the file that holds row 0, or None where rows have no lines.
        separator: That of a text file, which hints at its decimal mark.
        notes: What was passed over in opening it.
        parts: The scans that `frame` joins, where there are several files.
    """

    frame: pl.LazyFrame
    name: str
    first_line: int | None = None
    separator: str | None = None
    notes: tuple[str, ...] = ()
    parts: tuple["Scan", ...] = ()

    @cached_property
    def columns(self) -> list[str]:
        return self.frame.collect_schema().names()

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        """The `columns`, about so many `rows` at a time."""
        frames = [part.frame.select(pl.selectors.by_name(*columns)) for part in self.parts or (self,)]
        held: list[pl.DataFrame] = []
        # Polars takes time that grows as the square of the number of scans in one query.
        for start in range(0, len(frames), 16):
            for batch in pl.concat(frames[start : start + 16]).collect_batches(chunk_size=rows):
                held.append(batch)
                if 2 * sum(part.height for part in held) > rows:
                    yield pl.concat(held)
                    held = []
        if held:
            yield pl.concat(held)

    def place(self, condition: pl.Expr) -> str:
        """Where the first row that meets `condition` is, for a message."""
        for part in self.parts or (self,):
            rows = part.frame.with_row_index("\0row").filter(condition).select("\0row").head(1)
            for row in rows.collect(engine="streaming").to_series():
                where = f"row {row + 1}" if part.first_line is None else f"line {row + part.first_line}"
                return f"{where} of {part.name}"
        return self.name

    def place_of(self, column: str, text: str) -> str:
        """Where `text` first stands in `column`."""
        return self.place(pl.col(column).cast(pl.String) == text) if column in self.columns else self.name


@contextmanager
def explaining(name: str) -> Generator[None]:
    """Turn a failure of Polars to read the source called `name` into a `DataError`."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise DataError(
            f"Could not read {name}: {cause}. Check that it is a whole, readable table, or export it again."
        ) from error


def matching_columns(columns: Iterable[str], name: str) -> list[str]:
    """The columns that `name` could mean: the very one, or else those that differ only in case and spacing."""
    columns = list(columns)
    return [name] if name in columns else [column for column in columns if folded(column) == folded(name)]


def find_column(columns: Iterable[str], name: str) -> str:
    """The column that `name` means, whatever its letter case and spacing."""
    columns = list(columns)
    matches = matching_columns(columns, name)
    if not matches:
        raise DataError(f"There is no column {name!r}. {suggestion(name, columns)}")
    if len(matches) > 1 or matches[0] + _AGAIN in columns:
        raise DataError(f"More than one column is named {name!r}. Rename all but one.")
    return matches[0]


def first_column(columns: Sequence[str], names: Sequence[str]) -> str | None:
    """The column that the first of `names` to match any means."""
    return next((find_column(columns, name) for name in names if matching_columns(columns, name)), None)


def column_names(header: Sequence[object]) -> list[str]:
    """Distinct names without stray spaces. A column with no name is named by its place."""
    names: dict[str, None] = {}
    for place, cell in enumerate(header, start=1):
        name = re.sub(f"^'(?={FORMULA_START})", "", str(cell).strip()) or f"column {place}"
        while name in names:
            name += _AGAIN
        names[name] = None
    return list(names)


def header_row(rows: Sequence[Sequence[str]], wanted: Iterable[str]) -> int:
    """Which of a table's first rows is its header: one that has the `wanted` names, or the first full one."""
    names = {folded(name) for name in wanted}
    hits = [len(names.intersection(map(folded, row))) for row in rows[:30]] if names else [0]
    if max(hits) >= 2:
        return hits.index(max(hits))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = max(Counter(filter(None, filled)).items(), key=lambda item: item[::-1])[0]
    for place, row in enumerate(rows):
        unnamed_index = filled[place] > 0 and not row[0].strip() and any(later[0] for later in rows[place:] if later)
        if filled[place] + unnamed_index >= usual and filled[place] >= min(usual, 2) and not row[0].startswith("# "):
            return place
    return filled.index(usual)
