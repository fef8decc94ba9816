"""Tables that come with their own types: Parquet, Excel, Stata and pandas."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from populace.errors import DataError, listing
from populace.runtime.arguments import folded
from populace.tables.cells import whole_if_possible
from populace.tables.scan import Scan, column_names, header_row

# Stata stores these as a number of periods since 1960: the periods in a year, and how we spell one.
_STATA_PERIODS = {"%tm": (12, "{}-{}"), "%tq": (4, "{}Q{}"), "%th": (2, "{}H{}")}


def scan_typed(frame: pl.LazyFrame, name: str) -> Scan:
    """A Polars frame, with tidy names."""
    header = frame.collect_schema().names()
    tidy = column_names(header)
    return Scan(frame if tidy == header else frame.rename(dict(zip(header, tidy, strict=True))), name)


def scan_excel(path: Path, name: str, wanted: Sequence[str]) -> Scan:
    """The first sheet that has most of the `wanted` columns."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        headers = {sheet: found for sheet in book.sheet_names if (found := _sheet_header(book, sheet, wanted))}
        if not headers:
            raise DataError(f"{name} is empty. Give a table with a header and at least one row.")
        names = {folded(column) for column in wanted}
        rank = {sheet: (len(names & set(map(folded, row))), len(row) > 1) for sheet, (_, row) in headers.items()}
        sheet = max(rank, key=lambda sheet: rank[sheet])
        at, header = headers[sheet]
        if len(alike := [other for other, (_, row) in headers.items() if row == header]) > 1:
            raise DataError(
                f"The sheets {listing(alike)} of {name} have the same columns, and may be parts of one table or "
                "versions of it. Put all the rows that count on one sheet, and move the other sheets to another file."
            )
        frame = book.load_sheet(sheet, header_row=None, skip_rows=at + 1, schema_sample_rows=None).to_polars()
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"Could not read {name} as a workbook: {cause}. Save it again as .xlsx or CSV.") from error
    notes = [f"Rows above the header of {name}, passed over as a title: {at}."] if at else []
    if len(headers) > 1:
        notes.append(f"Of the {len(headers)} sheets of {name}, only {sheet!r} was read.")
    columns = column_names(header)
    if frame.width != len(columns):
        frame = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
    # A workbook stores every number as a float, but a code such as 1 should not become 1.0.
    cells = [whole_if_possible(cells).alias(column) for cells, column in zip(frame, columns, strict=True)]
    return Scan(pl.LazyFrame(cells), name, at + 2, notes=tuple(notes))


def _sheet_header(book: Any, sheet: str, wanted: Sequence[str]) -> tuple[int, Sequence[str]] | None:
    top = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=100, dtypes="string").to_polars()
    rows = top.fill_null("").rows()
    if not any(cell.strip() for row in rows for cell in row):
        return None
    at = header_row(rows, wanted)
    return at, [cell.removesuffix(" 00:00:00") for cell in rows[at]]


def scan_stata(path: Path, name: str) -> Scan:
    """A Stata file, with value labels in place of their codes."""
    import pyreadstat

    try:
        columns, meta = pyreadstat.read_dta(str(path), output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise DataError(f"Could not read {name} as a Stata file: {error}. Save it again, or as CSV.") from error
    frame = pl.DataFrame({column: list(values) for column, values in columns.items()}, strict=False)
    for column, labels in meta.variable_value_labels.items():
        codes = frame[column].drop_nulls().unique()
        frame = frame.with_columns(pl.col(column).replace_strict({c: labels.get(c, f"{c:.15g}") for c in codes}))
    for column, style in meta.original_variable_types.items():
        if style and style[:3] in _STATA_PERIODS and frame[column].dtype.is_numeric():
            per_year, spelling = _STATA_PERIODS[style[:3]]
            period = pl.col(column).cast(pl.Int64)
            within = (period % per_year + 1).cast(pl.String).str.zfill(len(str(per_year)))
            frame = frame.with_columns(pl.format(spelling, 1960 + period // per_year, within).alias(column))
    return scan_typed(frame.lazy(), name)


def scan_pandas(frame: Any, name: str) -> Scan:
    """A pandas frame, column by column, which needs no PyArrow. Named levels of its index count as columns."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    names = column_names(frame.columns)
    return Scan(pl.LazyFrame([_from_pandas(names[i], frame.iloc[:, i]) for i in range(len(names))]), name)


def _from_pandas(name: str, column: Any) -> pl.Series:
    if column.dtype.kind == "M":
        return pl.Series(name, column.dt.tz_localize(None).to_numpy("datetime64[us]"))
    if column.dtype.kind in "biuf" and (column.dtype.kind == "f" or not column.hasnans):
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    codes, levels = (column.astype("string") if column.dtype == object else column).factorize()
    values = [level if isinstance(level, int | float) else str(level) for level in levels.tolist()]
    return pl.Series(name, [*values, None], strict=False).gather(codes % (len(values) + 1))
