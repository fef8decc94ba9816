"""A panel's own columns in a formula: each is a fixed trait, a covariate, or something that the agent carries along."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from populace.errors import DataError
from populace.inverse.setting import Covariate
from populace.tables.panel import Panel

MAX_CARRIED_VALUES = 200

_AXES = ("market", "time", "type", "state", "action")
_KEYS = (
    ("market",), ("time",), ("state",), ("action",), ("time", "state"), ("state", "action"), ("time", "action"),
    ("market", "time"), ("market", "state"), ("market", "time", "state"),
)  # fmt: skip


class OwnColumns(NamedTuple):
    traits: list[str]
    covariates: dict[str, Covariate]
    carried: list[str]


def sort_columns(panel: Panel, rows: pl.DataFrame, names: Sequence[str], *, age: str | None) -> OwnColumns:
    """Tell the three kinds apart by what each column varies with."""
    found = OwnColumns([], {}, [])
    for name in names:
        known = rows.drop_nulls(name)
        if name != age and panel.agents is not None and _depends_only_on(known, name, ["agent"]):
            found.traits.append(name)
        elif name != age and (covariate := _as_covariate(panel, known, name)):
            found.covariates[name] = covariate
        elif panel.agents is None:
            raise DataError(
                f"The column {name!r} takes several values for one time, state and action, or is text. In counts, give "
                "it as --type or --market, or as a part of the state."
            )
        elif known[name].n_unique() > MAX_CARRIED_VALUES:
            raise DataError(
                f"The column {name!r} changes over an agent's life, so it becomes part of the state, but it has "
                f"{known[name].n_unique():,} values; the limit is {MAX_CARRIED_VALUES}. Round it, or give its mean by "
                "time and state as a table with --covariates."
            )
        else:
            found.carried.append(name)
    return found


def complete(panel: Panel, rows: pl.DataFrame, columns: OwnColumns) -> pl.DataFrame:
    """Spread a trait that was typed once over the agent's rows, and refuse the holes that remain."""
    rows = rows.with_columns(pl.col(name).drop_nulls().first().over("agent") for name in columns.traits)
    for name in [*columns.traits, *columns.carried]:
        holes = rows.filter(pl.col(name).is_null())
        if holes.height:
            raise DataError(
                f"The column {name!r} is empty in {holes.height:,} rows, one of them at time "
                f"{panel.times[holes['time'][0]]!r} in state {panel.states[holes['state'][0]]!r}. Fill them, or leave "
                "those rows out with --where."
            )
    return rows


def _depends_only_on(rows: pl.DataFrame, name: str, keys: Sequence[str]) -> bool:
    return rows.height > 0 and rows.select(*keys, name).n_unique() == rows.select(keys).n_unique()


def _as_covariate(panel: Panel, rows: pl.DataFrame, name: str) -> Covariate | None:
    if not (rows[name].dtype.is_numeric() or rows[name].dtype == pl.Boolean):
        return None
    labels = (panel.markets, panel.times, panel.types, panel.states, panel.actions)
    for keys in (*_KEYS, *([_AXES] if panel.agents is None else [])):
        keyed = rows.drop_nulls(keys)
        if _depends_only_on(keyed, name, keys):
            values = np.full([len(labels[i]) if axis in keys else 1 for i, axis in enumerate(_AXES)], np.nan)
            cells = tuple(keyed[axis].to_numpy() if axis in keys else 0 for axis in _AXES)
            values[cells] = keyed[name].cast(pl.Float64).to_numpy()
            return Covariate(values, "the panel")
    return None
