"""The second pass over a panel: deal its rows out by block of agents, then count each pile.

All of an agent's rows meet in one pile, so they may come in any order, and only a few piles are in memory at once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from populace.errors import DataError
from populace.runtime.parallel import parallel_shuffle
from populace.tables.agents import hashed_blocks
from populace.tables.codebooks import Labels
from populace.tables.labels import texts_of
from populace.tables.layout import Layout
from populace.tables.panel import BLOCKS
from populace.tables.reading import typed_column
from populace.tables.records import Packing
from populace.tables.roles import ROLES
from populace.tables.scan import find_column
from populace.tables.tallies import KEYS, RepeatedRow, Tally, add_up, link, tally_records

PILE_ROWS = 2**19
LAGGED_ROWS = 2**22

_LACKS = ("anything", *ROLES)


def count_panel(layout: Layout, labels: Labels, packing: Packing, rows: int, scheduler: str | None) -> Tally:
    """The panel's tables, and its totals: those of `tally_records`, and `no ROLE` for rows that lack one."""
    piles = min(BLOCKS, 1 << ((rows - 1) // PILE_ROWS).bit_length())
    try:
        tally = _count(layout, packing, piles, max(1, BLOCKS * LAGGED_ROWS // rows), scheduler)
        if piles > 1 and 0 < tally.totals.get("agents", 0) <= BLOCKS:
            return _count(layout, packing, 1, BLOCKS, scheduler)
    except RepeatedRow as repeated:
        raise _repeated_row(layout, labels, packing, *repeated.args) from None
    return tally


def panel_rows(layout: Layout, packing: Packing, others: Sequence[str] = ()) -> pl.DataFrame:
    """The table that `Panel.rows` describes."""
    columns = {name: find_column(layout.scan.columns, name) for name in others}

    def read(rows: pl.DataFrame, _: int) -> tuple[np.ndarray, pl.DataFrame]:
        encoded, usable, _lacking = packing.encode(rows, layout)
        kept = np.arange(rows.height) if usable is None else np.flatnonzero(usable)
        return packing.pack(encoded)[kept], rows[kept]

    records, frames = zip(*layout.stream(read, ROLES, list(columns.values())), strict=True)
    records, stored = np.concatenate(records), pl.concat(frames)
    records = packing.sort(np.column_stack([records, np.arange(len(records), dtype=np.uint64)]))
    rows = link(packing.unpack(records), moves="action" not in layout.roles, everyone=True)
    table = {"agent": np.cumsum(rows["first"]) - 1} if packing.has_agents else {}
    for key in ("block", "market", "type", "time", "state", "action", "next"):
        table[key] = rows.get(key, np.full(len(records), -1 if key == "next" else 0)).astype(np.int64)
    table["count"] = np.ones(len(records)) * rows.get("count", 1) * rows.get("weight", 1)
    extra = [
        typed_column(stored[column], layout.scan).gather(records[:, -1]).alias(name)
        for name, column in columns.items()
        if name not in table
    ]
    return pl.DataFrame(table).with_columns(pl.col("action", "next").replace(-1, None), *extra)


def _count(layout: Layout, packing: Packing, piles: int, lagged_blocks: int, scheduler: str | None) -> Tally:
    moves = "action" not in layout.roles
    count = partial(tally_records, packing=packing, moves=moves, everyone=piles == 1, lagged_blocks=lagged_blocks)
    jobs = layout.parts() if scheduler else [layout]
    split = partial(_deal, packing=packing, piles=piles)
    combines = [*[count] * piles, _lacking]
    tables, totals = defaultdict(list), Counter()
    for tally in parallel_shuffle(split, jobs, combines, scheduler=scheduler):
        totals.update(tally.totals)
        for name, table in tally.tables.items():
            tables[name].append(table)
            if sum(part.height for part in tables[name][1:]) > max(2**22, tables[name][0].height):
                tables[name] = [add_up(tables[name], KEYS[name])]
    return Tally({name: add_up(p, KEYS[name]) if len(p) > 1 else p[0] for name, p in tables.items()}, totals)


def _deal(layout: Layout, *, packing: Packing, piles: int) -> Iterator[list[np.ndarray]]:
    """For each batch, its records pile by pile, and last how many of its rows lack what."""

    def deal(rows: pl.DataFrame, _: int) -> list[np.ndarray]:
        columns, usable, lacking = packing.encode(rows, layout)
        if usable is not None:
            columns = {role: values[usable] for role, values in columns.items()}
        records, lacks = packing.pack(columns), np.array([lacking[role] for role in _LACKS], np.int64)
        if piles == 1 or not packing.has_agents:
            return [*np.array_split(records, piles), lacks]
        markets = columns["market"] - np.uint64(1) if "market" in columns else None
        pile = hashed_blocks(columns["agent"], markets) // (BLOCKS // piles)
        order = pile.argsort(kind="stable")
        ends = np.searchsorted(pile.take(order), np.arange(1, piles, dtype=np.uint8))
        return [*np.split(records.take(order, axis=0), ends), lacks]

    return layout.stream(deal, ROLES)


def _lacking(data: bytes) -> Tally:
    sums = np.frombuffer(data, np.int64).reshape(-1, len(_LACKS)).sum(axis=0).tolist()
    return Tally(totals={f"no {role}": rows for role, rows in zip(_LACKS, sums, strict=True)})


def _repeated_row(layout: Layout, labels: Labels, packing: Packing, key: int, market: int, time: int) -> DataError:
    def find(rows: pl.DataFrame, _: int) -> pl.DataFrame:
        columns, _usable, _lacking = packing.encode(rows, layout)
        same = (columns["agent"] == key) & (columns.get("market", 1) == market + 1)
        return rows.filter(same & (columns.get("time", 1) == time + 1))

    found = pl.concat(layout.stream(find, ROLES))
    agent = texts_of(found[layout.roles["agent"][0]], layout.scan)[0]
    keys = [layout.roles[role][0] for role in ("agent", "market", "time") if role in layout.roles]
    place = layout.scan.place(pl.all_horizontal(pl.col(k) == found[k][0] for k in keys if k in layout.scan.columns))
    if "time" not in layout.roles:
        return DataError(f"Agent {agent!r} has {found.height} rows (the first is {place}). Name the time with --time.")
    return DataError(
        f"Agent {agent!r} has {found.height} rows for time {labels.of['time'][time]!r} (the first is {place}). Keep "
        "one row for each agent and time. If the same name means different agents in different places or runs, give "
        "that column as --market."
    )
