"""Panels that can be counted, but cannot be what was meant."""

import polars as pl

from populace.errors import DataError, listing
from populace.tables.layout import Layout
from populace.tables.panel import Panel
from populace.tables.roles import unused_time_columns
from populace.tables.survey import too_many_labels


def refuse_pooled_periods(layout: Layout) -> None:
    """Refuse a table that was given no time, but seems to have one."""
    for column in unused_time_columns(layout.roles, layout.scan):
        batches = layout.stream(lambda rows, _, name=column: rows[name].drop_nulls().unique().head(2), (), [column])
        if len({value for batch in batches for value in batch}) > 1:
            raise DataError(
                f"No time was named, but column {column!r} of {layout.scan.name} looks like one. Give --time "
                f"{column!r}, or keep one period with --where. To pool the periods, rename the column."
            )


def refuse_identifiers(panel: Panel, layout: Layout) -> None:
    """Refuse a state that no agent ever leaves, if there are hundreds of places or about one state for each agent."""
    if panel.agents is None or len(panel.states) <= (100 if panel.moves else max(1000, 0.9 * panel.agents)):
        return
    steps = panel.choices.rename({"action": "next"}) if panel.moves else panel.transitions
    if steps is not None and (steps["state"] == steps["next"]).all():
        raise too_many_labels(layout, "state", f"{len(panel.states):,}", ", and no agent's ever changes")


def refuse_totals(panel: Panel, layout: Layout) -> None:
    """Refuse a destination that nobody starts from, if from every state it gets the sum of the other counts."""
    if not panel.moves or not {"next", "count"} <= layout.roles.keys():
        return
    starts, count = panel.present["state"].unique(), pl.col("count")
    is_start = pl.col("action").is_in(starts.implode())
    sums = panel.choices.group_by("state").agg(
        everyone=count.filter(is_start).sum(), movers=count.filter(is_start, pl.col("action") != pl.col("state")).sum()
    )
    ends = panel.choices.filter(~is_start).group_by("state", "action").agg(count.sum()).join(sums, "state")
    # A published total also holds the cells that were suppressed, so it may be a little more than the sum.
    ratios = [count / pl.col(name) for name in ("everyone", "movers")]
    is_sum = pl.any_horizontal((ratio.min() > 1 - 1e-9) & (ratio.median() < 1.05) for ratio in ratios)
    found = ends.group_by("action").agg(is_sum=is_sum & (pl.len() >= max(5, len(starts)))).filter("is_sum")
    if found.height:
        labels = [panel.states[end] for end in ends["action"].unique().sort()]
        raise DataError(
            f"The counts to {panel.states[found['action'].sort()[0]]!r} in {layout.scan.name} look like sums of other "
            f"rows, which would count people twice. Nobody starts from {listing(labels)}: leave out those that are not "
            f'places, as with --where "next not in {tuple(labels[:8])!r}".'
        )
