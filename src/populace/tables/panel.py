"""A panel, reduced to counts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

BLOCKS = 128
"""Agents fall into this many blocks, which serve held-out checks and clustered errors."""

Label = str | int | float


@dataclass(frozen=True, eq=False)
class Panel:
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
        columns: The file's name for each role (`agent`, `time`, `state`, `action`, `next`, ...) that it has.
        choices: `market, type, time, state, action, block, count`. Without agents every block is 0.
        present: `market, type, time, state, count`: everyone seen then, whether or not a choice is known.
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
    transitions: pl.DataFrame | None
    lagged: pl.DataFrame | None
    agents: int | None
    sample_size: float
    notes: tuple[str, ...]
    rows: Callable[[tuple[str, ...]], pl.DataFrame]
