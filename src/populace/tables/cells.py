"""What a cell means: text without stray spaces, and numbers however their locale writes them."""

import polars as pl

from populace.errors import DataError
from populace.tables.scan import FORMULA_START, Scan

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", ".", "..", "-", "\u2013", "\u2014", "?")
"""What stands for a missing number. As a label, each but the first is kept."""

_OTHER = {".": ",", ",": "."}


def text_of(cells: pl.Expr, scan: Scan) -> pl.Expr:
    """Text without stray spaces and with accents in one form; null where empty."""
    text = cells.cast(pl.String).str.strip_chars("\0").str.strip_chars().str.normalize("NFC")
    text = text.str.replace(f"^'({FORMULA_START})", "$1") if scan.separator else text
    return pl.when(text != "").then(text)


def whole_if_possible(cells: pl.Series) -> pl.Series:
    """Floats as integers, if all are whole or missing. NaN counts as missing."""
    if not cells.dtype.is_float():
        return cells
    cells = cells.fill_nan(None)
    whole = cells.cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(cells).all() else cells


def is_missing(cells: pl.Expr) -> pl.Expr:
    """Whether text stands for a missing number."""
    return cells.is_null() | cells.str.strip_chars().str.to_lowercase().is_in(MISSING)


def number_of(cells: pl.Expr, mark: str) -> pl.Expr:
    """Text as a float, given its decimal `mark`; null where it is not a number."""
    text = _without_spacing(cells)
    plain = text.str.replace_all(_OTHER[mark], "", literal=True).str.replace(",", ".", literal=True)
    return pl.when(text.str.contains(_pattern(mark))).then(plain.cast(pl.Float64, strict=False))


def decimal_mark(cells: pl.Series, scan: Scan, *, whole: bool = False) -> str:
    """The decimal mark that reads most of `cells`, a text column of `scan`. `whole` says that they are counts."""
    marked = cells.filter(cells.str.contains("[.,]")).unique(maintain_order=True)
    point, comma = _fits(marked)
    if point != comma or not point:
        return "," if comma > point else "."
    # Each is like 1,234 or 1.234, which either mark can read.
    example = marked.filter(marked.str.contains(r"\d[.,]\d"))[0]
    seen = "," if "," in example else "."
    mixed = cells.str.contains(r"^\s*[1-9]\d{0,2}\s*$").any()
    if seen == "." and cells.str.contains(r"^\s*\d{4}").any():
        return "."
    if whole and (seen == "," or (mixed and scan.separator == ";")):
        return _OTHER[seen]
    if elsewhere := _mark_elsewhere(scan):
        return elsewhere
    if scan.separator == ";" and seen == ",":
        return ","
    if not (whole and mixed) and (scan.separator == "," or (seen == "." and scan.separator != ";")):
        return "."
    raise DataError(
        f"{example!r} in column {cells.name!r} ({scan.place_of(cells.name, example)}) is ambiguous: the "
        f"{seen!r} may mark decimals or thousands. Save the column without thousands separators, or with four decimals."
    )


def as_numbers(cells: pl.Series, scan: Scan) -> pl.Series | None:
    """A text column of `scan` as floats, with null where missing; None if any cell is not a number."""
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count() and scan.separator != ";":
        return plain.fill_nan(None)
    column = pl.col(cells.name)
    readable = is_missing(column) | number_of(column, ".").is_not_null() | number_of(column, ",").is_not_null()
    if not all(part.to_frame().select(readable.all()).item() for part in (cells.head(20), cells.unique())):
        return None
    number = number_of(column, decimal_mark(cells, scan))
    read = cells.to_frame().select(number=number, fine=is_missing(column) | number.is_not_null())
    return read["number"].alias(cells.name) if read["fine"].all() else None


class NumberReader:
    """Reads batches of a table's columns as floats, each column by the decimal mark of its first rows."""

    def __init__(self, scan: Scan, *, counts: str | None = None) -> None:
        self.scan, self.counts = scan, counts
        self.marks: dict[str, str] = {}

    def read(self, cells: pl.Series, *, strict: bool = True) -> pl.Series:
        """Null where a cell is missing. Other text is an error if `strict`, and else null too."""
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            return cells.cast(pl.Float64).fill_nan(None)
        cells = cells.cast(pl.String)
        if cells.name not in self.marks:
            self.marks[cells.name] = self._mark(cells)
        plain = cells.cast(pl.Float64, strict=False)
        if self.marks[cells.name] == "." and plain.null_count() == cells.null_count():
            return plain.fill_nan(None)
        numbers = cells.to_frame().select(number_of(pl.first(), self.marks[cells.name])).to_series()
        unread = cells.to_frame().filter(numbers.is_null(), ~is_missing(pl.first())).to_series()
        if strict and len(unread):
            raise DataError(
                f"{unread[0]!r} in column {cells.name!r} ({self.scan.place_of(cells.name, unread[0])}) is not a "
                "number like the others there. Correct it, empty the cell, or leave the row out with --where."
            )
        return numbers

    def read_loosely(self, cells: pl.Series) -> pl.Series:
        """Numbers, in which true and false are 1 and 0, and other text is missing."""
        numbers = self.read(cells, strict=False)
        if cells.dtype != pl.String:
            return numbers
        words = cells.str.strip_chars().str.to_lowercase()
        return numbers.fill_null(words.replace_strict({"true": 1.0, "false": 0.0}, default=None))

    def _mark(self, cells: pl.Series) -> str:
        if cells.name in self.scan.columns:
            cells = self.scan.frame.select(pl.col(cells.name).cast(pl.String)).head(2**20).collect().to_series()
        return decimal_mark(cells, self.scan, whole=cells.name == self.counts)


def _without_spacing(cells: pl.Expr) -> pl.Expr:
    text = cells.str.strip_chars().str.replace("\u2212", "-", literal=True)
    return text.str.replace_all(r"[\s'\x{2019}](\d{3})\b", "$1")


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(\{_OTHER[mark]}\d{{3}})+"
    return rf"^[+-]?(((\d+|{grouped})(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"


def _fits(cells: pl.Series) -> tuple[int, int]:
    """How many cells are numbers with a decimal point, and how many with a decimal comma."""
    text = _without_spacing(pl.first())
    return cells.to_frame().select(text.str.contains(_pattern(mark)).sum().alias(mark) for mark in ".,").row(0)


def _mark_elsewhere(scan: Scan) -> str | None:
    """The decimal mark that the file's other cells leave no doubt about."""
    top = scan.frame.head(1000).select(pl.selectors.string()).collect()
    cells = pl.concat([pl.Series("cell", [], pl.String), *top])
    point, comma = _fits(cells.filter(cells.str.contains("[.,]")))
    return None if point == comma else "." if point > comma else ","
