"""Everything about the world of a panel but the reward: labels, dynamics, the observed crowd and what agents expect."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from populace.core.passes import Turnover
from populace.core.sweep import Outlook
from populace.core.transitions import Dense, Moves, Sparse
from populace.inverse.frequencies import NUDGES, Frequencies, nudged
from populace.tables.panel import Label, Panel
from populace.tables.times import later_times

if TYPE_CHECKING:
    import polars as pl

    from populace.games.game import Game

FixedTransition = Dense | Sparse | Moves
CELL = ("market", "time", "group", "state", "action")
MARKET, TIME, GROUP, STATE, ACTION = range(5)


class Variable(NamedTuple):
    """Something with labels that a formula can name. `codes` has all five axes, most of them of size one."""

    codes: Int[np.ndarray, "#M #T #G #S #A"]
    labels: tuple[Label, ...]
    positional: bool = False  # Whether a label that is text counts as its position in arithmetic.


class Covariate(NamedTuple):
    values: Float[np.ndarray, "#M #T #Y #P #A"]  # NaN where its table has no row.
    source: str

    def with_later_periods(self, panel: "Panel | Setting") -> "Covariate":
        """After the panel's last choices, a cell with no value keeps the one before."""
        values = self.values.copy()
        for period in range(max(len(panel.times) - panel.moves, 1), values.shape[TIME]):
            values[:, period] = np.where(np.isnan(values[:, period]), values[:, period - 1], values[:, period])
        return self._replace(values=values)


def along(axis: int, values: np.ndarray) -> np.ndarray:
    """A vector laid along one of the five axes."""
    return np.asarray(values).reshape([-1 if index == axis else 1 for index in range(5)])


def tallied(table: "pl.DataFrame", shape: tuple[int, ...]) -> np.ndarray:
    """The sum of `count` in each cell. An axis of size one in `shape` takes all rows."""
    return np.bincount(cells_of(table, shape), table["count"].to_numpy(), math.prod(shape)).reshape(shape)


def cells_of(table: "pl.DataFrame", shape: tuple[int, ...]) -> Int[np.ndarray, "N"]:
    """Each row's flat position in `shape`, which has the first four or all five axes."""
    return np.ravel_multi_index([table[name].to_numpy() for name in CELL[: len(shape)]], shape, mode="clip")


@dataclass(frozen=True, eq=False)
class Setting:
    """The world in which a reward is fitted. It holds no agent's record, and it is what a model file keeps.

    Attributes:
        times: The periods in which the crowd is known. For moves, nobody is seen to choose in the last one.
        variables: What a formula can name besides time, covariates and the crowd.
        mass: The observed crowd, as parts of each market's first population. Unseen periods repeat a neighbour.
        seen: Whether anybody was seen in each market and period.
        turnover: Entry and exit after each period, with a leading axis of markets. None for a closed crowd.
        transition: The dynamics, or None where they depend on time or the crowd and so come from `game`.
        frequencies: The counts behind a transition that was estimated from the panel, where chance has a part in it.
        first_step: The game's own time in the first period.
        horizon: The number of periods, from the first, in which agents choose; None if they never stop.
        spelling: The labels of states and actions as the panel wrote them, by which covariate tables are keyed.
        share_floor: What an empty state's share counts as in a logarithm or a division.
    """

    markets: tuple[Label, ...]
    types: tuple[Label, ...]
    times: tuple[Label, ...]
    places: tuple[Label, ...]
    actions: tuple[Label, ...]
    moves: bool
    periods_per_year: float | None
    columns: Mapping[str, str]
    spelling: Mapping[str, tuple[Label, ...]]
    place_of: Int[np.ndarray, "S"]
    type_of: Int[np.ndarray, "G"]
    variables: Mapping[str, Variable]
    mass: Float[np.ndarray, "M T G S"]
    seen: Bool[np.ndarray, "M T"]
    populations: Float[np.ndarray, "M"]
    turnover: Turnover | None
    transition: FixedTransition | None
    discount: float
    horizon: int | None
    share_floor: float
    expectations: Literal["foresight", "today"] = "foresight"
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    available: str | None = None
    game: "Game | None" = None
    first_step: int = 0
    game_allows: Bool[np.ndarray, "#T #Y #S #A"] | None = None
    meets: Float[np.ndarray, "Y Y"] | None = None
    frequencies: tuple[Frequencies, ...] = ()

    @property
    def periods(self) -> int:
        """How many periods the fitted model spans."""
        return self.horizon or len(self.times)

    @property
    def choosing_periods(self) -> int:
        return len(self.times) - self.moves

    @property
    def shape(self) -> tuple[int, int, int]:
        """Groups, states and actions."""
        return len(self.type_of), len(self.place_of), len(self.actions)

    @property
    def choice_shape(self) -> tuple[int, ...]:
        """All five axes, over the periods with choices."""
        return len(self.markets), self.choosing_periods, *self.shape

    @cached_property
    def operator(self) -> FixedTransition | None:
        """The transition in its fastest form."""
        return self.transition.with_arrivals() if isinstance(self.transition, Sparse) else self.transition

    @property
    def outlook(self) -> Outlook:
        return "ends" if self.horizon else "today" if self.expectations == "today" else "lasts"

    @property
    def nudge_count(self) -> int:
        return NUDGES if self.frequencies else 0

    def nudges(self) -> Iterator["Setting"]:
        """This setting, with its estimated transition moved a little in each direction of its noise."""
        for direction in range(self.nudge_count):
            assert isinstance(self.transition, Sparse)
            yield replace(self, transition=nudged(self.transition, self.frequencies, direction))

    def time_labels(self, count: int) -> tuple[Label, ...]:
        """The labels of the first `count` periods, carried on past the panel's end."""
        more = count - len(self.times)
        return self.times[:count] if more <= 0 else self.times + later_times(self.times, self.periods_per_year, more)

    def by_place(self, values: np.ndarray, axis: int = -1) -> np.ndarray:
        """Sum over the states of each place."""
        if len(self.place_of) == len(self.places):
            return values
        return np.moveaxis(np.moveaxis(values, axis, -1) @ np.eye(len(self.places))[self.place_of], -1, axis)

    def heads(self, mass: Float[np.ndarray, "M T G S *K"], weights: np.ndarray | None = None) -> np.ndarray:
        """[T, P, *K]: everyone in each place, over markets weighted by their populations or by `weights`."""
        return self.by_place(np.tensordot(self.populations if weights is None else weights, mass, 1).sum(1), axis=1)

    def shares(self, mass: Float[np.ndarray, "M T G S"], weights: np.ndarray | None = None) -> Float[np.ndarray, "T P"]:
        heads = self.heads(mass, weights)
        return heads / np.maximum(heads.sum(1, keepdims=True), 1e-300)
