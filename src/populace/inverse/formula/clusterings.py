"""A fit's choices, split into clusters by the columns that a user names or by the panel's own roles."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from populace.errors import InputError, suggestion
from populace.inverse.formula.estimation import Estimate
from populace.stats.clusters import (
    Clustering,
    Sandwich,
    sandwich,
)
from populace.tables.panel import Panel

_MOST_CLUSTERS = 256  # Merging clusters keeps the errors valid and their cost bounded.
_SITUATION = ("market", "time", "group", "state")
_ROLES = {
    "agent": "block", "time": "time", "state": "place", "action": "action", "next": "action", "market": "market",
    "type": "type",
}  # fmt: skip


def cluster_columns(panel: Panel, names: Sequence[str]) -> dict[str, str]:
    """For each name given to `cluster_by`, the column of the choices that it means."""
    if len(names) > 2:
        raise InputError(
            f"Errors can be clustered by one column or two, not {len(names)}. Keep the two that matter most."
        )
    by_name = {
        role: column for role, column in _ROLES.items() if role in panel.columns or column in ("place", "action")
    }
    by_name |= {panel.columns[role]: column for role, column in _ROLES.items() if role in panel.columns}
    known = {name: name for name in panel.other_columns} | by_name
    folded = {name.strip().casefold(): column for name, column in known.items()} | known
    for name in names:
        if name not in known and name.strip().casefold() not in folded:
            raise InputError(f"Cannot cluster by {name!r}: the panel has no such column. {suggestion(name, known)}")
    return {name: folded.get(name) or folded[name.strip().casefold()] for name in names}


def kept_columns(columns: dict[str, str]) -> list[str]:
    """Those that are not among the counts' own keys."""
    return [column for column in columns.values() if column not in _ROLES.values()]


class Clusterable:
    """A fit's choices, ready to be split into clusters."""

    def __init__(self, fit: Estimate) -> None:
        self.fit, self.setting = fit, fit.problem.evidence.setting
        self.choices, self._situations = fit.problem.evidence.choices, {}

    def sandwich(self, keys: Sequence[str], *, merge: bool = True) -> Sandwich | None:
        """None if there is only one cluster."""
        own = tuple(key for key in keys if key not in (*_SITUATION, "action", "place", "pair", "type"))
        if own and tuple(keys) == own and self._is_too_fine(own):
            cluster = numbered([self.choices[key] for key in own])
            clustering = Clustering(
                cluster, self.fit.likelihood.cells(self.choices), self.choices["count"].to_numpy(), None
            )
        else:
            columns, cell, observed, expected = self._options(own)
            cluster = numbered([columns[key] for key in keys])
            clustering = Clustering(cluster % _MOST_CLUSTERS if merge else cluster, cell, observed, expected)
        if not clustering.cluster.any():
            return None
        return sandwich(self, self.fit.maximum.identification.whitener, clustering)

    def _is_too_fine(self, own: tuple[str, ...]) -> bool:
        """Whether listing every option for every cluster would be wasted on clusters that are many and alike."""
        is_blocks = own == ("block",) and (self.fit.problem.evidence.agents or 0) > self.choices["block"].n_unique()
        return is_blocks or (self.fit.problem.evidence.agents is not None and self.choices.height > 10**6)

    def _options(self, own: tuple[str, ...]) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
        """Every open option of every situation: its keys, its cell, and the counts observed and expected."""
        if own not in self._situations:
            choices, actions = self.choices, len(self.setting.actions)
            # In counts, a column belongs to a cell (a destination's region, say) and not to those who choose.
            of_cells = self.fit.problem.evidence.agents is None
            row = numbered([choices[key] for key in (*_SITUATION, *(() if of_cells else own))])
            first = choices[np.unique(row, return_index=True)[1]]
            position = row * actions + choices["action"].to_numpy()
            observed = np.bincount(position, choices["count"].to_numpy(), first.height * actions)
            cell = (self.fit.likelihood.cells(first.with_columns(action=0))[:, None] + np.arange(actions)).ravel()
            expected = observed.reshape(-1, actions).sum(1).repeat(actions) * self.fit.choices.policy.ravel()[cell]
            columns = {key: numbered([first[key]]).repeat(actions) for key in own}
            if of_cells:
                for key in own:
                    codes = numbered([choices[key]])
                    columns[key] = codes[np.unique(row, return_index=True)[1]].repeat(actions)
                    columns[key][position] = codes
            columns |= {key: first[key].to_numpy().repeat(actions) for key in _SITUATION}
            place, action = self.setting.place_of[columns["state"]], np.tile(np.arange(actions), first.height)
            pair = np.minimum(place, action) * actions + np.maximum(place, action)
            columns |= {"place": place, "action": action, "pair": pair, "type": self.setting.type_of[columns["group"]]}
            is_open = slice(None) if expected.all() else (expected > 0) | (observed > 0)
            columns = {key: values[is_open] for key, values in columns.items()}
            self._situations[own] = columns, cell[is_open], observed[is_open], expected[is_open]
        return self._situations[own]

    def centred(self, cells: np.ndarray) -> np.ndarray:
        if self._visited is None:
            return self._projected(self.fit.choices.centred(cells))
        table, row = self._visited
        return table[row[cells]]

    def summed(self, cells: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return self._projected(self.fit.choices.summed(cells, weights, groups))

    def _projected(self, slopes: np.ndarray) -> np.ndarray:
        return slopes if self.fit.projection is None else slopes @ self.fit.projection

    @cached_property
    def _visited(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The slopes of every option in a visited situation, and each cell's row among them; if they are few."""
        choices = self.fit.choices
        actions = choices.log_policy.shape[-1]
        visited = np.unique(self.fit.likelihood.cells(self.choices) // actions)
        if len(visited) * actions * choices.size > 2 * 10**7:
            return None
        cells = (visited[:, None] * actions + np.arange(actions)).ravel()
        row = np.zeros(choices.log_policy.size, np.int64)
        row[cells] = np.arange(len(cells))
        return self._projected(choices.centred(cells)), row


def numbered(columns: Sequence[pl.Series | np.ndarray]) -> np.ndarray:
    """A number from 0 for each distinct row of `columns`."""
    combined = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if isinstance(column, pl.Series):
            is_code = column.name in (*_SITUATION, *_ROLES.values())
            column = (column if is_code else column.rank("dense").fill_null(0)).to_numpy()
        combined = combined * (int(column.max()) + 1) + column.astype(np.int64)
    if combined.max() < 8 * len(combined):
        return (np.cumsum(np.bincount(combined) > 0) - 1)[combined]
    return np.unique(combined, return_inverse=True)[1]


def one_cluster(name: str) -> InputError:
    return InputError(f"All choices have the same {name!r}, so there is one cluster. Cluster by another column.")
