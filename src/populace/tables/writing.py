"""Write a table that is safe to open in a spreadsheet."""

import gzip
import re
from pathlib import Path

import polars as pl

from populace.errors import InputError
from populace.runtime.saving import PathLike, replacing
from populace.tables.scan import FORMULA_START


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write Parquet, or else CSV (`.tsv` with tabs, `.gz` compressed), by the suffix; all of it or nothing.

    In a text file, a label that a spreadsheet would run as a formula gets an apostrophe, which `read_table` takes off.
    """
    name = Path(path).name.lower()
    if name.endswith((".xlsx", ".xls", ".dta")):
        raise InputError(f"Cannot write {str(path)!r}. End the name with .csv, .csv.gz, .tsv or .parquet.")
    with replacing(path) as scratch:
        try:
            if name.endswith((".parquet", ".pq")):
                frame.write_parquet(scratch)
                return
            with gzip.open(scratch, "wb", compresslevel=4) if name.endswith(".gz") else scratch.open("wb") as file:
                separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
                for start in range(0, max(frame.height, 1), 2**20):
                    rows = _inert(frame.slice(start, 2**20))
                    file.write(rows.write_csv(separator=separator, include_header=start == 0).encode())
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error)) from error  # The Parquet writer reports a full disk so.


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    labels = (pl.selectors.string() | pl.selectors.categorical() | pl.selectors.enum()).as_expr().cast(pl.String)
    is_number = labels.str.contains(r"^[+-]\d+(\.\d+)?$")
    guarded = pl.when(is_number).then(labels).otherwise(labels.str.replace(rf"^\s*({FORMULA_START})", "'$1"))
    names = {name: f"'{name}" for name in frame.columns if re.match(rf"\s*{FORMULA_START}", name)}
    return frame.with_columns(guarded).rename(names)
