"""Any shape of panel as a stream of batches, one row for each agent and time, with only the rows that count."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import polars as pl

from populace.errors import DataError, FormulaError
from populace.expressions import Expression, parse
from populace.runtime.parallel import thread_map
from populace.tables.bins import Bins, bin_edges, binned
from populace.tables.cells import NumberReader
from populace.tables.conditions import RowScope
from populace.tables.reading import Source, scan_table
from populace.tables.roles import ROLES, Names, Roles, check_roles, find_roles, names_in, period_columns
from populace.tables.scan import Scan, explaining, find_column, matching_columns

BATCH_ROWS = 2**18
MAX_JOBS = 64

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Layout:
    """A table and how to read it as a panel. It is small enough to send to a worker.

    Attributes:
        periods: The columns of a wide table that become the time and the state.
        names: The column behind each name in `where`.
        edges: Those of each column that is put in bins.
    """

    scan: Scan
    roles: Roles
    periods: Sequence[str] = ()
    where: Expression | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    edges: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    time_format: str | None = None

    @cached_property
    def numbers(self) -> NumberReader:
        return NumberReader(self.scan, counts=self.roles.get("count", (None,))[0])

    def title(self, role: str) -> str:
        """The columns of `role` as one name. Those that we made up bear the role's."""
        return " / ".join(self.roles[role]).replace("\0", "")

    def parts(self) -> list["Layout"]:
        """The files, shared out as jobs for a cluster."""
        shares = [self.scan.parts[job::MAX_JOBS] for job in range(min(MAX_JOBS, len(self.scan.parts)))]
        scans = [replace(self.scan, frame=pl.concat(part.frame for part in share), parts=share) for share in shares]
        return [replace(self, scan=scan) for scan in scans] or [self]

    def stream(
        self, function: Callable[[pl.DataFrame, int], Outcome], roles: Sequence[str], others: Sequence[str] = ()
    ) -> Iterator[Outcome]:
        """Yield `function(rows, left_out)` for each batch, read with the columns of `roles` and the `others`."""
        wanted = [column for role in roles for column in self.roles.get(role, ())]
        wanted = list(dict.fromkeys([*wanted, *others, *self.names.values()]))
        stored = [column for column in wanted if column in self.scan.columns]
        with explaining(self.scan.name):
            batches = self.scan.batches([*stored, *self.periods], max(1, BATCH_ROWS // max(1, len(self.periods))))
            yield from thread_map(lambda batch: function(*self._prepare(batch, stored)), batches)

    def _prepare(self, rows: pl.DataFrame, stored: list[str]) -> tuple[pl.DataFrame, int]:
        if self.periods:
            cells = rows.select(pl.selectors.by_name(*self.periods).cast(pl.String)).unpivot(
                variable_name="\0time", value_name="\0state"
            )
            rows = cells.hstack(pl.concat([rows.select(pl.selectors.by_name(*stored))] * len(self.periods)))
        height = rows.height
        if self.where is not None:
            formats = dict.fromkeys(self.roles.get("time", ()), self.time_format)
            rows = RowScope(rows, self.names, self.numbers, formats).kept(self.where)
        cut = [binned(self.numbers.read(rows[name]), edges) for name, edges in self.edges.items() if name in rows]
        return rows.with_columns(cut) if cut else rows, height - rows.height


def open_layout(
    source: Source,
    given: Mapping[str, Names],
    *,
    periods: str | Sequence[str] | None,
    where: str | None,
    bins: Bins | None,
    time_format: str | None,
) -> Layout:
    """Open `source`, and settle its columns' roles, its condition and its bins."""
    condition = None if where is None else parse(where)
    wanted = [name for role in ROLES for name in names_in(given[role]) or [role]]
    scan = scan_table(
        source, wanted=[*wanted, *(periods.split(":") if isinstance(periods, str) else names_in(periods))]
    )
    layout = Layout(scan, find_roles(scan, given)) if periods is None else _wide(scan, given, periods)
    check_roles(layout.roles, scan)
    schema = scan.frame.collect_schema()
    for column in Counter(column for columns in layout.roles.values() for column in columns):
        if column in schema and (schema[column].is_nested() or schema[column] in (pl.Object, pl.Binary, pl.Duration)):
            raise DataError(f"Column {column!r} of {scan.name} holds {schema[column]}. Make it text or numbers.")
    names = {name: _column_behind(name, layout) for name in sorted(condition.names)} if condition else {}
    layout = replace(layout, where=condition, names=names, time_format=time_format)
    return layout if bins is None else _with_bins(layout, bins)


def _wide(scan: Scan, given: Mapping[str, Names], periods: str | Sequence[str]) -> Layout:
    made = ("time", "state", "action", "next")
    if extra := [role for role in made if given[role]]:
        raise DataError(f"In a wide table the --periods columns give the time and the state. Leave out --{extra[0]}.")
    columns = period_columns(scan, periods)
    roles = find_roles(scan, given, passing_over=made) | {"time": ("\0time",), "state": ("\0state",)}
    if "agent" not in roles:
        # Numbered in the order of their histories, so that the order of the rows does not matter.
        keys = [*columns, *(roles[role][0] for role in ("market", "type", "count", "weight") if role in roles)]
        order = pl.arg_sort_by([pl.selectors.by_name(key).cast(pl.String) for key in keys]).arg_sort()
        with explaining(scan.name):
            scan = replace(scan, frame=scan.frame.with_columns(order.alias("\0agent")).collect().lazy(), parts=())
        roles["agent"] = ("\0agent",)
    return Layout(scan, roles, columns)


def _column_behind(name: str, layout: Layout) -> str:
    if not matching_columns(layout.scan.columns, name) and len(layout.roles.get(name, ())) == 1:
        return layout.roles[name][0]
    try:
        return find_column(layout.scan.columns, name)
    except DataError as error:
        raise FormulaError(f"In --where: {error} Labels go in quotes.") from None


def _with_bins(layout: Layout, bins: Bins) -> Layout:
    state = layout.roles["state"]
    twins = {name: (name, *layout.roles.get("next", ())[place : place + 1]) for place, name in enumerate(state)}

    def extent(column: str) -> tuple[float, float]:
        def ends(rows: pl.DataFrame, _: int) -> pl.Series:
            numbers = pl.concat([layout.numbers.read(rows[name]) for name in twins[column]])
            return pl.Series([numbers.min(), numbers.max()], dtype=pl.Float64).drop_nulls()

        found = [end for batch in layout.stream(ends, ("state", "next")) for end in batch]
        return min(found, default=math.inf), max(found, default=-math.inf)

    edges = bin_edges(bins, state, extent)
    return replace(layout, edges={twin: cuts for column, cuts in edges.items() for twin in twins[column]})
