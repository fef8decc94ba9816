"""Rows packed into 64-bit words, so that they are cheap to move and to sort by agent and time."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from populace.errors import DataError
from populace.tables.agents import agent_keys
from populace.tables.codebooks import Codebook
from populace.tables.layout import Layout

AMOUNTS = ("count", "weight")
Columns = dict[str, np.ndarray]

# From the lowest bits up, so that words sort by agent, market and time.
_FIELDS = ("next", "action", "state", "type", "time", "market")
_KEYS = ("agent", "state", "time", "market", "type")


@dataclass(frozen=True)
class Packing:
    """How rows become records. A record is a word of codes; the agent's key, unless it fits in that word; any amounts.

    Attributes:
        books: The codebook of each role that has labels.
        ids: The least and the most agent, if they are stored as integers.
        has_agents: Whether rows name an agent.
        amounts: Which of `count` and `weight` they have.
    """

    books: Mapping[str, Codebook]
    ids: tuple[int, ...]
    has_agents: bool
    amounts: tuple[str, ...]

    @cached_property
    def fields(self) -> dict[str, tuple[int, int]]:
        """The first bit and the number of bits of each role in the first word."""
        bits = {role: int(self.books[role].codes.max()).bit_length() for role in _FIELDS if role in self.books}
        if sum(bits.values()) > 64:
            raise DataError("There are too many combinations of market, type, time, state and action. Group some.")
        if self.ids and self.ids[1] < 2**63 and sum(bits.values()) + (self.ids[1] - self.ids[0]).bit_length() < 64:
            bits["agent"] = 64 - sum(bits.values())
        starts = np.cumsum([0, *bits.values()]).tolist()
        return {role: (start, bits[role]) for role, start in zip(bits, starts, strict=False)}

    @property
    def whole_words(self) -> tuple[str, ...]:
        """What follows the first word."""
        return ("agent", *self.amounts) if self.has_agents and "agent" not in self.fields else self.amounts

    def encode(self, rows: pl.DataFrame, layout: Layout) -> tuple[Columns, np.ndarray | None, Counter]:
        """The rows' codes, agents and amounts; which rows are usable (None for all); and how many lack what."""
        columns = {role: book.encode(rows) for role, book in self.books.items()}
        given = {role: columns[role] for role in _KEYS if role in columns}
        if self.has_agents:
            columns["agent"], given["agent"] = agent_keys(rows[layout.roles["agent"][0]], layout.scan)
        usable, lacking = None, Counter()
        if not all(values.all() for values in given.values()):
            usable = np.any([values != 0 for values in given.values()], axis=0)
            lacking["anything"] = int((~usable).sum())
            for role in (role for role in _KEYS if role in given):
                lacking[role] = int((usable & (given[role] == 0)).sum())
                usable &= given[role] != 0
        for role in self.amounts:
            cells = rows[layout.roles[role][0]]
            amounts = _amounts(cells if usable is None else cells.set(pl.Series(~usable), None), role, layout)
            lacking[role] = (amounts if usable is None else amounts.filter(usable)).null_count()
            columns[role] = amounts.fill_null(0).to_numpy()
        return columns, usable, +lacking

    def pack(self, columns: Columns) -> np.ndarray:
        """One record a row."""
        word = np.zeros(len(columns["state"]), np.uint64)
        for role, (start, _) in self.fields.items():
            values = columns[role] - np.uint64(self.ids[0] % 2**64) if role == "agent" else columns[role]
            word |= values << np.uint64(start)
        rest = [columns[role].view(np.uint64) for role in self.whole_words]
        return np.stack([word, *rest], axis=1) if rest else word[:, None]

    def sort(self, records: np.ndarray) -> np.ndarray:
        """Records in order of agent, market and time. Further words on the right go along."""
        if records.shape[1] == 1:
            return np.sort(records[:, 0])[:, None]
        words = records[:, 0]
        if "agent" not in self.whole_words:
            return records.take(words.argsort(), axis=0)
        keys = pl.DataFrame({"agent": records[:, 1], "word": words})
        return records.take(keys.select(pl.arg_sort_by("agent", "word")).to_series().to_numpy(), axis=0)

    def unpack(self, records: np.ndarray) -> Columns:
        """Positions among the labels (-1 where missing), agents' keys and amounts."""
        word, columns = np.ascontiguousarray(records[:, 0]), {}
        for role, (start, bits) in self.fields.items():
            values = word >> np.uint64(start)
            if role == "agent":
                columns[role] = values + np.uint64(self.ids[0] % 2**64)
            else:
                columns[role] = values.astype(np.int32)
                columns[role] &= (1 << bits) - 1
                columns[role] -= 1
        for place, role in enumerate(self.whole_words, start=1):
            columns[role] = np.ascontiguousarray(records[:, place]).view(np.uint64 if role == "agent" else np.float64)
        return columns


def _amounts(cells: pl.Series, role: str, layout: Layout) -> pl.Series:
    numbers = layout.numbers.read(cells)
    wrong = cells.filter((numbers < 0) | numbers.is_infinite()).cast(pl.String)
    if len(wrong):
        name = cells.name if cells.name.isidentifier() else f"`{cells.name}`"
        kind = "negative" if wrong[0].strip()[0] in "-\u2212" else "infinite"
        raise DataError(
            f"The {role} {wrong[0]} in column {cells.name!r} ({layout.scan.place_of(cells.name, wrong[0])}) is {kind}. "
            f'Correct it; or if it marks a suppressed cell, leave such rows out with --where "{name} >= 0".'
        )
    return numbers
