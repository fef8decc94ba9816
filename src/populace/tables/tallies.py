"""Count the records of some agents: their choices, where they were, and what followed what."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from populace.tables.agents import hashed_blocks
from populace.tables.panel import BLOCKS
from populace.tables.records import Columns, Packing

KEYS = {
    "choices": ("market", "type", "time", "state", "action", "block"),
    "present": ("market", "type", "time", "state"),
    "joining": ("market", "type", "time", "state"),
    "leaving": ("market", "type", "time", "state"),
    "transitions": ("market", "type", "time", "state", "action", "next"),
    "lagged": ("market", "type", "time", "state", "action", "previous_state", "previous_action"),
}


class RepeatedRow(Exception):
    """Two records have one agent, market and time; `args` holds the key and the two positions."""


@dataclass(frozen=True)
class Tally:
    """The tables of `KEYS` for some agents, each with a `count`, and totals such as `agents` that add up."""

    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    totals: Mapping[str, float] = field(default_factory=dict)


def link(columns: Columns, *, moves: bool, everyone: bool) -> Columns:
    """Add `next`, `action` for moves, and with agents `first` (of its rows), `follows` (the period before) and `block`.

    `columns` are sorted by agent, market and time. `everyone` says that they hold all of the panel's agents.
    """
    linked, size = dict(columns), len(columns["state"])
    if "agent" in columns:
        keys, markets, times = columns["agent"], columns.get("market"), columns.get("time", np.zeros(size, np.int32))
        first, follows = np.ones(size, bool), np.zeros(size, bool)
        first[1:] = keys[1:] != keys[:-1]
        if markets is not None:
            first[1:] |= markets[1:] != markets[:-1]
        steps, same = np.diff(times), ~first[1:]
        for row in np.flatnonzero(same & (steps == 0))[:1]:
            raise RepeatedRow(int(keys[row]), 0 if markets is None else int(markets[row]), int(times[row]))
        follows[1:] = same & (steps == 1)
        after = np.full(size, -1, np.int32)
        np.copyto(after[:-1], columns["state"][1:], where=follows[1:])
        starts = np.flatnonzero(first)
        if everyone and len(starts) <= BLOCKS:
            blocks = keys[starts].argsort(kind="stable").argsort()
        else:
            blocks = hashed_blocks(keys[starts], None if markets is None else markets[starts])
        linked |= {"first": first, "follows": follows, "block": blocks.repeat(np.diff(starts, append=size))}
        linked["next"] = np.where(columns["next"] < 0, after, columns["next"]) if "next" in columns else after
    if moves:
        linked["action"] = linked["next"]
    return linked


def tally_records(data: bytes, *, packing: Packing, moves: bool, everyone: bool, lagged_blocks: int) -> Tally:
    """Count records that hold all the rows of their agents. Only blocks below `lagged_blocks` go into `lagged`."""
    records = np.frombuffer(data, np.uint64).reshape(-1, 1 + len(packing.whole_words))
    if not len(records):
        return Tally()
    rows = link(packing.unpack(packing.sort(records)), moves=moves, everyone=everyone)
    amounts = [rows[role] for role in packing.amounts]
    weights = math.prod(amounts[1:], start=amounts[0]) if amounts else None
    seen = _count(rows, KEYS["choices"], weights)
    tables = {"choices": seen.filter(pl.col("action") >= 0), "present": add_up([seen], KEYS["present"])}
    if not moves and "next" in rows:
        known = (pl.col("action") >= 0) & (pl.col("next") >= 0)
        tables["transitions"] = _count(rows, KEYS["transitions"], weights).filter(known)
    chosen = rows["action"] >= 0
    counted = chosen & (rows["weight"] > 0) if "weight" in rows else chosen
    totals: dict[str, Any] = {
        "sample_size": float(rows["count"][counted].sum() if "count" in rows else np.count_nonzero(counted)),
        "unchosen": len(chosen) - np.count_nonzero(chosen),
    }
    if packing.has_agents:
        totals["agents"] = np.count_nonzero(rows["first"])
        totals["gaps"] = len(chosen) - totals["agents"] - np.count_nonzero(rows["follows"])
        starts = np.flatnonzero(rows["first"])
        for name, ends in (("joining", starts), ("leaving", np.append(starts[1:], len(chosen)) - 1)):
            records_there = {key: rows[key][ends] for key in KEYS[name] if key in rows}
            tables[name] = _count(records_there, KEYS[name], None if weights is None else weights[ends])
        if rows["block"].min() < lagged_blocks:
            now = np.flatnonzero(rows["follows"][1:] & chosen[1:] & chosen[:-1] & (rows["block"][1:] < lagged_blocks))
            pairs = {key: rows[key][now + 1] for key in KEYS["lagged"] if key in rows}
            pairs |= {f"previous_{key}": rows[key][now] for key in ("state", "action")}
            tables["lagged"] = _count(pairs, KEYS["lagged"], None if weights is None else weights[now + 1])
    return Tally(tables, totals)


def add_up(tables: Sequence[pl.DataFrame], keys: Sequence[str]) -> pl.DataFrame:
    """The sum of `count` by `keys` over `tables`, in order of the keys."""
    rows = pl.concat(tables)
    return _count({key: rows[key].to_numpy() for key in keys}, keys, rows["count"].to_numpy())


def _count(columns: Columns, keys: Sequence[str], weights: np.ndarray | None) -> pl.DataFrame:
    """Counts above zero, in order of `keys`. A key that `columns` lack is 0."""
    schema = pl.Schema(dict.fromkeys(keys, pl.Int64()) | {"count": pl.Float64()})
    rows = len(columns["state"])
    if not rows:
        return pl.DataFrame(schema=schema)
    least = {key: int(columns[key].min()) if key in columns else 0 for key in keys}
    sizes = {key: int(columns[key].max()) - least[key] + 1 if key in columns else 1 for key in keys}
    if (cells := math.prod(sizes.values())) >= 2**63:
        frame = pl.DataFrame({key: columns.get(key, 0) for key in keys} | {"count": 1 if weights is None else weights})
        return frame.cast(schema).group_by(keys).sum().filter(pl.col("count") > 0).sort(keys)
    index = np.zeros(rows, np.int32 if cells < 2**31 else np.int64)
    for key in (key for key in keys if sizes[key] > 1):
        index *= sizes[key]
        index += columns[key]
        if least[key]:
            index -= least[key]
    if cells <= 4 * rows:
        counts = np.bincount(index, weights, cells)
        found = np.flatnonzero(counts)
        counts = counts[found]
    elif weights is None:
        found, counts = np.unique(index, return_counts=True)
    else:
        found, inverse = np.unique(index, return_inverse=True)
        counts = np.bincount(inverse, weights)
    positions = np.unravel_index(found[counts > 0], tuple(sizes.values()))
    table = {key: values + least[key] for key, values in zip(keys, positions, strict=True)}
    return pl.DataFrame(table | {"count": counts[counts > 0].astype(float)})
