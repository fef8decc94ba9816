"""Covariate tables in a setting's own axes, for the fit and for a what-if."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from populace.errors import DataError
from populace.expressions import Expression
from populace.inverse.setting import TIME, Covariate, Setting
from populace.tables.covariates import read_covariates
from populace.tables.panel import Label, Panel
from populace.tables.scan import matching_columns
from populace.tables.times import later_times

LOOK_AHEAD = 200
"""Rows for up to this many periods after the panel's last are read."""


def load_covariates(
    sources: Any,
    panel: Panel | Setting,
    spelling: Mapping[str, Sequence[Label]],
    expressions: Sequence[Expression],
    *,
    carry_on: bool = True,
) -> tuple[dict[str, Covariate], list[str]]:
    """The columns of `sources`, and notes on rows that were not used.

    A column that cannot be used is an error only if `expressions` name it. With `carry_on`, a cell with no value after
    the panel's last choices keeps the one before.
    """
    if sources is None or (isinstance(sources, list | tuple) and not sources):
        return {}, []
    times = panel.times + later_times(panel.times, panel.periods_per_year, LOOK_AHEAD)
    labels = {"market": panel.markets, "type": panel.types, "time": times, **spelling}
    used = {name for item in expressions for name in item.names}
    covariates, notes = {}, {}
    columns = read_covariates(sources, panel.columns, labels)
    as_named = {column: name for name in sorted(used - columns.keys()) for column in matching_columns(columns, name)}
    for column, found in columns.items():
        name = column if column in used else as_named.get(column, column)
        if found.problem:
            if name in used:
                raise DataError(found.problem)
            continue
        values = np.where(np.isfinite(found.values), found.values, np.nan).swapaxes(1, 2)
        if "time" in found.keys:
            given = np.flatnonzero(~np.isnan(values).all((0, 2, 3, 4)))
            values = values[:, : max(given.max(initial=0) + 1, len(panel.times), 2)]
        covariate = Covariate(values, found.source)
        covariates[name] = covariate.with_later_periods(panel) if carry_on else covariate
        notes |= dict.fromkeys(found.notes if name in used else ())
    return covariates, list(notes)


def overlaid(old: Covariate, new: Covariate) -> Covariate:
    """`new` where it has values, else `old`. What `new` says of the last period that either covers lasts."""
    periods = np.arange(max(old.values.shape[TIME], new.values.shape[TIME]))
    before = old.values.take(periods, TIME, mode="clip")
    after = new.values.take(periods, TIME, mode="clip").copy()
    if new.values.shape[TIME] > 1:
        # A value holds for as long as the old table has nothing new to say.
        changes = np.flatnonzero(np.any(before[:, 1:] != before[:, :-1], (0, 2, 3, 4), where=~np.isnan(before[:, 1:])))
        after[:, new.values.shape[TIME] :] = np.nan
        given = np.flatnonzero(~np.isnan(after).all((0, 2, 3, 4)))
        for period in periods[max(changes.max(initial=-1) + 2, given.max(initial=0) + 1) :]:
            after[:, period] = after[:, period - 1]
    return Covariate(np.where(np.isnan(after), before, after), new.source)
