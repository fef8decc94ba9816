"""A panel, reduced to counts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from populace.errors import listing
from populace.runtime.display import Block, Result, Table, plain

BLOCKS = 128
"""Agents fall into this many blocks, which serve held-out checks and clustered errors."""

Label = str | int | float


@dataclass(frozen=True, eq=False, repr=False)
class Panel(Result):
    """Who chose what, where and when.

    In every table `market`, `type`, `time`, `state`, `action` and `next` are positions among the labels, `count` is a
    float (weighted, where weights are given), and rows are sorted by their keys.

    Attributes:
        moves: Whether the action is the next state. If so, `actions` equals `states`.
        states: Labels in natural order. Numbers where every label is written as a plain number, else text as typed.
        times: Every period from the first to the last, evenly spaced, with those that nobody was seen in. For moves,
            the last one holds no choices: it is where the last moves end (counts get one made for them).
        periods_per_year: For times that are dates, months or quarters; else None.
        markets: Labels; a single empty one where the file has no such column. Likewise `types`.
        state_parts: For a state made of several columns, each column's label in each state; else empty.
        columns: The file's name for each role (`agent`, `time`, `state`, `action`, `next`, ...) that it has. Several
            columns are joined with " / ".
        choices: `market, type, time, state, action, block, count`. Without agents every block is 0.
        present: `market, type, time, state, count`: everyone seen then, whether or not a choice is known.
        joining: As `present`, for each agent's first record; `leaving`, for its last. None without agents.
        transitions: `market, type, time, state, action, next, count`, from an agent's consecutive periods or a `next`
            column. None for moves, and where the file cannot show them.
        lagged: `market, type, time, state, action, previous_state, previous_action, count`, for tests of memory. In a
            very large panel it covers a sample of the agents. None without agents.
        agents: How many there are, or None for counts.
        sample_size: The number of choices behind `choices`, before survey weights.
        notes: What was left out in reading, each with its count and reason.
        rows: Returns one row for each agent and period: `agent` (a number from 0), `block`, `market`, `type`, `time`,
            `state`, `action` and `next` (null where unknown), `count`, then the named columns from `other_columns`.
            It may read the source again. For counts there is no `agent`.
        bins: The edges of the bins of each state column that was put in bins.
    """

    moves: bool
    states: tuple[Label, ...]
    actions: tuple[Label, ...]
    times: tuple[Label, ...]
    periods_per_year: float | None
    markets: tuple[Label, ...]
    types: tuple[Label, ...]
    state_parts: Mapping[str, tuple[Label, ...]]
    columns: Mapping[str, str]
    other_columns: tuple[str, ...]
    choices: pl.DataFrame
    present: pl.DataFrame
    joining: pl.DataFrame | None
    leaving: pl.DataFrame | None
    transitions: pl.DataFrame | None
    lagged: pl.DataFrame | None
    agents: int | None
    sample_size: float
    notes: tuple[str, ...]
    rows: Callable[[tuple[str, ...]], pl.DataFrame]
    bins: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return plain({
            "moves": self.moves, "agents": self.agents, "choices": self.sample_size, "columns": self.columns,
            "states": self.states, "actions": self.actions, "times": self.times,
            "periods_per_year": self.periods_per_year, "markets": self.markets, "types": self.types,
            "bins": self.bins, "notes": self.notes,
        })  # fmt: skip

    def summary(self) -> Sequence[Block]:
        who = "already counted" if self.agents is None else f"by {self.agents:,} agents"
        span = listing(self.times) if len(self.times) <= 2 else f"{self.times[0]!r} to {self.times[-1]!r}"
        rows = [
            ["time", self.columns.get("time"), len(self.times), span],
            ["state", self.columns.get("state"), len(self.states), listing(self.states, most=6)],
        ]
        for role, labels in (("action", self.actions), ("market", self.markets), ("type", self.types)):
            if role in self.columns:
                rows.append([role, self.columns[role], len(labels), listing(labels, most=6)])
        return [
            f"A panel of {self.sample_size:,.0f} {'moves and stays' if self.moves else 'choices'}, {who}.",
            Table(["role", "column", "size", "labels"], rows),
            *self.notes,
        ]
