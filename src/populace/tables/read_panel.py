"""From a user's table to a `Panel`."""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from populace.errors import DataError, listing
from populace.tables.bins import Bins
from populace.tables.codebooks import Labels, make_labels
from populace.tables.counting import count_panel, panel_rows
from populace.tables.layout import Layout, open_layout
from populace.tables.mistakes import refuse_identifiers, refuse_pooled_periods, refuse_totals
from populace.tables.panel import Panel
from populace.tables.reading import Source
from populace.tables.records import AMOUNTS, Packing
from populace.tables.roles import ROLES
from populace.tables.survey import Survey, survey_panel
from populace.tables.tallies import Tally
from populace.tables.times import later_times


def read_panel(
    source: Source,
    *,
    agent: str | None = None,
    time: str | None = None,
    state: str | Sequence[str] | None = None,
    action: str | None = None,
    next: str | Sequence[str] | None = None,
    count: str | None = None,
    market: str | None = None,
    type: str | None = None,
    weight: str | None = None,
    periods: str | Sequence[str] | None = None,
    where: str | None = None,
    bins: Bins | None = None,
    time_format: str | None = None,
    scheduler: str | None = None,
) -> Panel:
    """Read who was where, and when, and reduce it to counts. A column that bears a role's name needs no argument.

    Args:
        source: A CSV, Parquet, Excel or Stata file; many by a glob or a list; or a pandas or Polars frame.
        agent: The column that says who. The same name in two markets is two agents.
        time: Numbers, dates, months or quarters. A period in which an agent is not seen is a gap, not a move.
        state: One column, or several that together make the state.
        action: What was chosen. Without it, the choice is the next state.
        next: The state one period later, where the table gives it.
        count: How many the row stands for.
        market: Separate crowds under one reward.
        type: Groups within a crowd, each with its own reward.
        weight: Survey weights. They apply only when named here.
        periods: `FIRST:LAST`, the columns of a wide table with one row an agent.
        where: A condition on the table's columns; other rows are left out.
        bins: For a continuous state, a number of equal bins or their edges; by column if the state has several.
        time_format: The `strptime` format of dates that are ambiguous, such as `%d/%m/%Y`.
        scheduler: The address of a Dask scheduler, whose workers then read and count the files.
    """
    given = dict(zip(ROLES, (agent, time, state, action, next, count, market, type, weight), strict=True))
    layout = open_layout(source, given, periods=periods, where=where, bins=bins, time_format=time_format)
    refuse_pooled_periods(layout)
    survey = survey_panel(layout, scheduler)
    labels = make_labels(layout, survey)
    amounts = tuple(role for role in AMOUNTS if role in layout.roles)
    packing = Packing(labels.books, survey.ids, "agent" in layout.roles, amounts)
    tally = count_panel(layout, labels, packing, survey.rows, scheduler)
    panel = _panel(layout, labels, packing, tally, _notes(layout, survey, labels, tally))
    refuse_identifiers(panel, layout)
    refuse_totals(panel, layout)
    return panel


def _panel(layout: Layout, labels: Labels, packing: Packing, tally: Tally, notes: Sequence[str]) -> Panel:
    moves, times = "action" not in layout.roles, labels.of["time"]
    if "choices" not in tally.tables or tally.tables["choices"].is_empty():
        cause = "no choice with a count above zero"
        if moves and "next" not in layout.roles:
            cause = f"no agent in two periods in a row (the periods are {listing(times, most=4)})"
        raise DataError(f"There is {cause} in {layout.scan.name}. Check which column has which role. {' '.join(notes)}")
    if moves and tally.tables["choices"]["time"].max() == len(times) - 1:
        times += later_times(times, labels.periods_per_year, 1)
    transitions = tally.tables.get("transitions")
    # An agent's own name, count and weight stay on offer, since errors may be clustered by them.
    used = {*layout.periods, *(name for role in labels.books for name in layout.roles[role])}
    return Panel(
        moves=moves,
        states=labels.of["state"],
        actions=labels.of["state" if moves else "action"],
        times=times,
        periods_per_year=labels.periods_per_year,
        markets=labels.of["market"],
        types=labels.of["type"],
        state_parts=labels.state_parts,
        columns={role: layout.title(role) for role in ROLES if role in layout.roles},
        other_columns=tuple(name for name in layout.scan.columns if name not in used and name[0] != "\0"),
        choices=tally.tables["choices"],
        present=tally.tables["present"],
        joining=tally.tables.get("joining"),
        leaving=tally.tables.get("leaving"),
        transitions=None if transitions is None or transitions.is_empty() else transitions,
        lagged=tally.tables.get("lagged"),
        agents=int(tally.totals["agents"]) if packing.has_agents else None,
        sample_size=tally.totals["sample_size"],
        notes=tuple(notes),
        rows=partial(panel_rows, layout, packing),
        bins={name.strip("\0"): layout.edges[name] for name in layout.roles["state"] if name in layout.edges},
    )


def _notes(layout: Layout, survey: Survey, labels: Labels, tally: Tally) -> list[str]:
    rows = "Cells" if layout.periods else "Rows"
    notes = list(layout.scan.notes)
    if layout.where is not None:
        total = survey.rows + survey.left_out
        notes.append(f"{rows} left out by the condition {layout.where.text!r}: {survey.left_out:,} of {total:,}.")
    notes += [f"{reason}: {number:,}." for reason, number in _losses(layout, tally.totals, rows).items() if number]
    if "present" in tally.tables:
        present = tally.tables["present"]
        seen = set(present["time"].unique())
        if empty := [time for position, time in enumerate(labels.of["time"]) if position not in seen]:
            notes.append(f"Periods in which nobody was seen, which count as gaps: {listing(empty, most=4)}.")
        if "next" in layout.roles:
            unseen = pl.int_range(len(labels.of["state"]), eager=True).to_frame("state").join(present, "state", "anti")
            if ends := [labels.of["state"][position] for position in unseen["state"].sort()]:
                notes.append(f"Nobody starts from the states {listing(ends)}. If they are totals, use --where.")
    return [*notes, *labels.notes]


def _losses(layout: Layout, totals: Mapping[str, float], rows: str) -> dict[str, float]:
    losses = {"Empty rows and footnotes passed over": totals["no anything"]}
    for role in (role for role in ROLES if role in layout.roles):
        fate = "counted as zero" if role in AMOUNTS else "left out"
        losses[f"{rows} {fate} because they have no {role}"] = totals[f"no {role}"]
    if "action" in layout.roles or "next" in layout.roles:
        lacking = "action" if "action" in layout.roles else "next state"
        losses[f"Rows with no {lacking}, which count in the crowd but not as choices"] = totals["unchosen"]
    losses["Gaps in agents' records, across which no move is counted"] = totals["gaps"]
    return losses
