"""The first pass over a panel: its size and its labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from populace.errors import DataError, listing
from populace.runtime.parallel import parallel_map
from populace.tables.layout import Layout
from populace.tables.limits import MAX_LABELS

LABELLED = ("market", "time", "type", "state", "action", "next")


@dataclass(frozen=True)
class Survey:
    """What some rows hold.

    Attributes:
        rows: How many meet the condition; `left_out` is how many do not.
        distinct: For each role with labels, the distinct values of its columns.
        ids: The least and the most agent, if all are stored as integers.
    """

    rows: int = 0
    left_out: int = 0
    distinct: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    ids: tuple[int, ...] = ()


def survey_panel(layout: Layout, scheduler: str | None) -> Survey:
    """Go through the rows once. A column with too many labels is refused as soon as that shows."""
    survey = _merged(parallel_map(_survey, layout.parts() if scheduler else [layout], scheduler=scheduler), layout)
    if survey.rows and survey.distinct["state"].is_empty():
        keys = [layout.title(role) for role in ("state", "time", "market", "type") if role in layout.roles]
        raise DataError(f"In every row of {layout.scan.name}, one of {listing(keys)} is empty. Check those columns.")
    if survey.rows:
        return survey
    if survey.left_out and layout.where:
        raise DataError(f"No row of {layout.scan.name} meets --where {layout.where.text!r}. Loosen the condition.")
    raise DataError(f"{layout.scan.name} has a header but no rows. Check that the export included the data.")


def too_many_labels(layout: Layout, role: str, what: str, also: str = "") -> DataError:
    """Advice for a column that has `what` (such as "more than 1,000") different values."""
    advice = {
        "state": "If it identifies people, give it as --agent and name another --state. If it is a measurement, put "
        "it in bins with --bins 20.",
        "time": "Round the times to whole periods, such as days or months.",
    }.get(role.replace("next", "state"), "If it identifies people, give it as --agent. Otherwise group its values.")
    return DataError(
        f"Column {layout.title(role)!r} has {what} different values{also}: too many for the {role}. {advice}"
    )


def small_integers(cells: pl.Series) -> np.ndarray | None:
    """The cells, if they can index a small table: that is several times faster than hashing them."""
    if not cells.dtype.is_integer() or cells.has_nulls() or cells.is_empty():
        return None
    numbers = cells.to_numpy().astype(np.int64, copy=False)
    return numbers if numbers.view(np.uint64).max() < 2**16 else None


def _survey(layout: Layout) -> Survey:
    def look(rows: pl.DataFrame, left_out: int) -> Survey:
        # A footnote or a row of totals lacks some key, and should not give a label.
        keys = [column for role in ("market", "time", "type", "state") for column in layout.roles.get(role, ())]
        whole = rows.drop_nulls(keys) if any(rows[column].has_nulls() for column in keys) else rows
        distinct = {role: _distinct(whole[list(layout.roles[role])]) for role in LABELLED if role in layout.roles}
        agents = [rows[column] for column in layout.roles.get("agent", ()) if column in rows]
        ends = [end for ids in agents if ids.dtype.is_integer() for end in (ids.min(), ids.max())]
        return Survey(rows.height, left_out, distinct, tuple(end for end in ends if isinstance(end, int)))

    schema = layout.scan.frame.collect_schema()
    has_ids = any(schema[column].is_integer() for column in layout.roles.get("agent", ()))
    return _merged(layout.stream(look, (*LABELLED, "agent") if has_ids else LABELLED), layout)


def _distinct(columns: pl.DataFrame) -> pl.DataFrame:
    if columns.width > 1:
        return columns.unique()
    cells = columns.to_series()
    if (numbers := small_integers(cells)) is not None:
        return pl.Series(cells.name, np.flatnonzero(np.bincount(numbers)), cells.dtype).to_frame()
    return cells.unique().to_frame()


def _merged(surveys: Iterable[Survey], layout: Layout) -> Survey:
    total = Survey()
    for survey in surveys:
        distinct = dict(total.distinct)
        for role, values in survey.distinct.items():
            distinct[role] = _distinct(pl.concat([distinct[role], values])) if role in distinct else values
            if distinct[role].height > (limit := MAX_LABELS[role.replace("next", "state")]):
                raise too_many_labels(layout, role, f"more than the limit of {limit:,}")
        ids = total.ids + survey.ids
        total = Survey(
            total.rows + survey.rows, total.left_out + survey.left_out, distinct, (min(ids), max(ids)) if ids else ()
        )
    return total
