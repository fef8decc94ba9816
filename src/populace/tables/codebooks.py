"""A panel's labels, and the way from its stored values to positions among them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from populace.errors import DataError, listing
from populace.tables.cells import MISSING
from populace.tables.labels import labels_of, natural_key, texts_of
from populace.tables.layout import Layout
from populace.tables.panel import Label
from populace.tables.scan import Scan
from populace.tables.survey import Survey, small_integers, too_many_labels
from populace.tables.times import Timeline, read_timeline

_TOTALS = ("total", "totals", "grand total", "subtotal")


@dataclass(frozen=True)
class Codebook:
    """The distinct `values` of a role's columns, and the code of each: its label's position plus 1, else 0."""

    values: pl.DataFrame
    codes: np.ndarray

    def encode(self, rows: pl.DataFrame) -> np.ndarray:
        cells, known = rows[self.values.columns[0]], self.values.to_series()
        if self.values.width == 1 and cells.dtype in (pl.String, pl.Categorical, pl.Enum) and known.count():
            places = cells.cast(pl.Enum(known.drop_nulls().cast(pl.String)), strict=False).to_physical().cast(pl.Int32)
            table = np.append(self.codes[known.is_not_null().to_numpy()], np.uint64(0))
            return table.take(places.fill_null(len(table) - 1).to_numpy())
        if self.values.width == 1 and (numbers := small_integers(known)) is not None:
            table = np.zeros(numbers.max() + 2, np.uint64)
            table[numbers] = self.codes
            places = cells.cast(pl.Int64, strict=False).fill_null(-1).to_numpy().view(np.uint64)
            return table.take(np.minimum(places, len(table) - 1).view(np.int64))
        book = self.values.with_columns(pl.Series("\0code", self.codes))
        keys = self.values.columns
        return rows[keys].join(book, on=keys, how="left", maintain_order="left")["\0code"].fill_null(0).to_numpy()


@dataclass(frozen=True)
class Labels:
    """The labels and the codebook of each role that has them, and what is worth saying about them."""

    of: Mapping[str, tuple[Label, ...]]
    books: Mapping[str, Codebook]
    state_parts: Mapping[str, tuple[Label, ...]]
    periods_per_year: float | None
    notes: tuple[str, ...]


def make_labels(layout: Layout, survey: Survey) -> Labels:
    """Name and order what the survey found."""
    labels: dict[str, tuple[Label, ...]] = {"market": ("",), "type": ("",), "time": (0,)}
    books, notes, state_parts, periods_per_year = {}, [], {}, None
    for roles in (("market",), ("type",), ("state", "next"), ("action",)):
        found = {role: survey.distinct[role] for role in roles if role in survey.distinct}
        if not found:
            continue
        combinations, codes = _combinations(found, layout, notes)
        books |= {role: Codebook(found[role], codes[role]) for role in found}
        several = found[roles[0]].width > 1
        names = tuple(" / ".join(map(str, parts)) if several else parts[0] for parts in combinations)
        labels |= dict.fromkeys(found, names)
        notes += _doubts(names, layout, roles[0], survey.rows)
        if several:
            state_parts = dict(zip(layout.roles["state"], zip(*combinations, strict=True), strict=True))
    if "time" in survey.distinct:
        values = survey.distinct["time"]
        line, codes = _timeline(values.to_series(), layout, notes)
        labels["time"], periods_per_year = line.labels(f"column {layout.title('time')!r}"), line.periods_per_year
        books["time"] = Codebook(values, codes)
    return Labels(labels, books, state_parts, periods_per_year, tuple(notes))


def _combinations(
    found: Mapping[str, pl.DataFrame], layout: Layout, notes: list[str]
) -> tuple[list[tuple], dict[str, np.ndarray]]:
    """The labels that roles share, each a tuple with one part a column, and the roles' codes."""
    first = next(iter(found))
    parts = {role: [] for role in found}
    for place, column in enumerate(layout.roles[first]):
        texts = {role: texts_of(values.to_series(place), layout.scan) for role, values in found.items()}
        label = labels_of(
            (text for role in found for text in texts[role]), column, _writer(found[first].to_series(place), layout)
        )
        if merged := [
            f"{text!r} as {word!r}" for text, word in label.items() if isinstance(word, str) and word != text
        ]:
            notes.append(f"Spellings read as another label ({len(merged):,}): {', '.join(merged[:4])}.")
        for role in found:
            parts[role].append([None if text is None else label.get(text) for text in texts[role]])
    rows = {role: list(zip(*parts[role], strict=True)) for role in found}
    whole = {row for role in found for row in rows[role] if None not in row}
    if not whole:
        raise DataError(f"Column {layout.title(first)!r} of {layout.scan.name} is empty. Name another for --{first}.")
    ordered = sorted(whole, key=lambda row: tuple(map(natural_key, row)))
    code = {row: position + 1 for position, row in enumerate(ordered)}
    return ordered, {role: np.array([code.get(row, 0) for row in rows[role]], np.uint64) for role in found}


def _writer(values: pl.Series, layout: Layout) -> Scan:
    """The table whose habits say how to read the text of `values`. Stored numbers have no habits to go by."""
    return layout.scan if values.dtype == pl.String else Scan(pl.LazyFrame(), layout.scan.name)


def _doubts(labels: Sequence[Label], layout: Layout, role: str, rows: int) -> list[str]:
    """Refuse labels that cannot be meant, and name those that may not be."""
    column = layout.title(role)
    most = max(1000, rows * (0.05 if isinstance(labels[0], float) else 0.9))  # Fractions are likely measurements.
    if role in ("state", "action") and "count" not in layout.roles and len(labels) > most:
        raise too_many_labels(layout, role, f"{len(labels):,} (in {rows:,} rows)")
    spellings = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            spellings[label.casefold()].append(label)
    if "count" in layout.roles and (totals := [label for word in _TOTALS for label in spellings.get(word, ())]):
        sides = ("state", "next") if role == "state" and "next" in layout.roles else (role,)
        condition = " and ".join(f"{side} != {totals[0]!r}" for side in sides)
        raise DataError(
            f"The {role} {totals[0]!r} in {layout.scan.name} looks like a sum of other rows, which would count "
            f'people twice. Leave it out with --where "{condition}", or rename it.'
        )
    notes = []
    if alike := [label for group in spellings.values() if len(group) > 1 for label in group]:
        notes.append(f"In column {column!r}, {listing(alike)} differ only in letter case, and count as different.")
    if vague := [label for word in MISSING if word != "none" for label in spellings.get(word, ())]:
        notes.append(f"In column {column!r}, {listing(vague)} is kept as a label. If it means unknown, use --where.")
    return notes


def _timeline(values: pl.Series, layout: Layout, notes: list[str]) -> tuple[Timeline, np.ndarray]:
    texts = texts_of(values, layout.scan)
    column = "the --periods columns" if layout.periods else f"column {layout.title('time')!r} of {layout.scan.name}"
    given = [text for text in texts if text is not None and text.lower() not in MISSING]
    if not given:
        raise DataError(f"There are no times in {column}. Name another for --time.")
    label = (
        {text: text for text in given}
        if layout.time_format
        else labels_of(given, layout.title("time"), _writer(values, layout))
    )
    try:
        line = read_timeline(list(label.values()), column, layout.time_format)
    except DataError:
        if not layout.periods or layout.time_format:
            raise
        line = Timeline([layout.periods.index(text) for text in label], int)
        notes.append("The names of the --periods columns are not clearly times, so they are numbered from 0 in order.")
    code = {text: position + 1 for text, position in zip(label, line.positions(), strict=True)}
    return line, np.array([code.get(text, 0) for text in texts], np.uint64)
