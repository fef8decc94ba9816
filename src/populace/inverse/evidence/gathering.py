"""From a panel to what an estimator needs: the setting, and the choices in the setting's own codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from populace.core.transitions import Sparse
from populace.errors import DataError, InputError
from populace.expressions import Expression, parse
from populace.games.game import Game
from populace.inverse.evidence import alignment
from populace.inverse.evidence.census import Heads, take_census
from populace.inverse.evidence.covariates import load_covariates
from populace.inverse.evidence.dynamics import Dynamics, dynamics_of
from populace.inverse.evidence.states import StateSpace
from populace.inverse.scope import SettingScope
from populace.inverse.setting import CELL, Setting
from populace.tables.panel import Panel

YEARLY_DISCOUNT = 0.95
MAX_CELLS = 10**8
"""Markets x periods x groups x states x actions."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """A panel, ready for a fit.

    Attributes:
        choices: The columns of `CELL`, `block` and `count`. Where the fit needs single agents, one row for each of
            their choices, with `agent` and the panel's columns that were asked for.
        all_choices: The same before any were held out or reweighted: what the crowd did.
        lagged: The columns of `CELL`, `past` (the state before, for moves; else the action before) and `count`.
        rows: Every record, choice or not, where the fit needs single agents.
        other_transitions: Those of a period or a market that clearly differs from the estimate, by a check's name.
    """

    setting: Setting
    choices: pl.DataFrame
    all_choices: pl.DataFrame
    lagged: pl.DataFrame | None
    rows: pl.DataFrame | None
    agents: int | None
    sample_size: float
    notes: tuple[str, ...]
    other_transitions: Mapping[str, Sparse]


def gather(
    panel: Panel,
    expressions: Sequence[Expression] = (),
    *,
    game: Game | None = None,
    covariates: Any = None,
    discount: float | None = None,
    horizon: int | None = None,
    age: str | None = None,
    available: str | None = None,
    expectations: Literal["foresight", "today"] = "foresight",
    hidden_types: int = 1,
    keep: Sequence[str] = (),
) -> Evidence:
    """Build the setting that `expressions` need. `keep` names more of the panel's columns to keep with the choices."""
    expressions = [*expressions, *([parse(available)] if available else [])]
    first_step, spelling = 0, {"state": panel.states, "action": panel.actions}
    if game is None:
        dynamics, periods = dynamics_of(panel), None if age else horizon
    else:
        transition, first_step = alignment.fixed_transition(game), alignment.first_step(panel, game)
        dynamics, (panel, spelling) = Dynamics(transition), alignment.align(panel, game, transition)
        periods, discount = game.horizon and game.horizon - first_step, game.discount if discount is None else discount
    discount = YEARLY_DISCOUNT ** (1 / (panel.periods_per_year or 1)) if discount is None else discount
    _check_choices(panel)
    _check_timing(panel, discount, periods, expectations, has_end=bool(periods or horizon))
    tables, table_notes = load_covariates(covariates, panel, spelling, expressions)
    states = StateSpace.of_places(panel, game, dynamics, tables)
    states = states.enriched(panel, expressions, keep=keep, age=age, horizon=horizon, hidden_types=hidden_types)
    shape = (len(panel.markets), len(panel.times), len(states.type_of), len(states.place_of))
    check_size((shape[0], max(shape[1], periods or 0), *shape[2:], len(panel.actions)))
    if states.rows is not None and panel.agents is not None:
        choices, lagged, heads = _count_rows(states.rows, states.place_of, moves=panel.moves)
    else:
        choices, lagged, heads = _counted(panel, states.rows)
    census = take_census(heads, shape, goes_on=periods is None)
    unit = min(float(choices["count"].sum()) / panel.sample_size, float(heads.present["count"].to_numpy().min()))
    setting = Setting(
        markets=panel.markets, types=panel.types, times=panel.times, places=panel.states, actions=panel.actions,
        moves=panel.moves, periods_per_year=panel.periods_per_year, columns=dict(panel.columns), spelling=spelling,
        place_of=states.place_of, type_of=states.type_of, variables=states.variables, covariates=states.covariates,
        transition=states.dynamics.by_type(), discount=float(discount), horizon=periods, expectations=expectations,
        frequencies=tuple(table for table in states.dynamics.frequencies if table.has_noise),
        share_floor=0.5 * unit / float((census.mass.sum((2, 3)).T * census.populations).max()),
        available=available, game=game, first_step=first_step, meets=None if game is None else game.meets,
        game_allows=None if game is None else alignment.game_allows(game, first_step), **census._asdict(),
    )  # fmt: skip
    _refuse_closed_choices(setting, choices)
    # Survey weights say who stands for whom, not how much evidence there is.
    choices = choices.with_columns(pl.col("count") * (panel.sample_size / pl.sum("count")))
    notes = (*panel.notes, *dynamics.notes, *table_notes)
    others = states.dynamics.other_transitions()
    return Evidence(setting, choices, choices, lagged, states.rows, panel.agents, panel.sample_size, notes, others)


def with_hidden_types(evidence: Evidence, membership: np.ndarray) -> Evidence:
    """Split the observed crowd among the hidden types, by each agent's chance of being of each."""
    setting, rows = evidence.setting, evidence.rows
    assert rows is not None
    chances = membership[rows["agent"].to_numpy()].T
    split = [
        pl.concat(
            table.with_columns(pl.col("group") + kind, pl.col("count") * f"chance{kind}")
            for kind in range(len(chances))
        )
        for table in _ends(rows.with_columns(pl.Series(f"chance{kind}", chance) for kind, chance in enumerate(chances)))
    ]
    census = take_census(Heads(split[0], split[1], split[2], None), setting.mass.shape, goes_on=setting.horizon is None)
    return replace(evidence, setting=replace(setting, **census._asdict()))


def check_size(shape: Sequence[int]) -> None:
    if np.prod(shape, dtype=float) > MAX_CELLS:
        named = zip(shape, ("markets", "periods", "groups", "states", "actions"), strict=True)
        axes = ", ".join(f"{size:,} {name}" for size, name in named if size > 1)
        raise InputError(
            f"The model is too large: {axes} make {np.prod(shape, dtype=float):,.0f} cells, and the limit is "
            f"{MAX_CELLS:,}. Merge states or periods, shorten the horizon, or round a trait that has many values. "
            "If the state is an identifier, give it as --agent; if it is a measurement, use --bins."
        )


def _check_choices(panel: Panel) -> None:
    if len(panel.actions) < 2:
        raise DataError(
            f"Every choice in the panel is {panel.actions[0]!r}, so there is nothing to explain. Check the columns "
            "given as --state and --action, and any --where."
        )


def _check_timing(panel: Panel, discount: float, periods: int | None, expectations: str, *, has_end: bool) -> None:
    if not 0 <= discount <= 1 or (discount == 1 and not has_end):
        raise InputError(
            f"The discount is {discount}, but must be at least 0 and below 1 (1 is allowed with --horizon)."
        )
    if periods is not None and periods < len(panel.times) - panel.moves:
        raise InputError(
            f"The horizon counts periods from the first; the panel has choices in {len(panel.times) - panel.moves}. "
            f"Raise --horizon from {periods} to at least that."
        )
    if periods is not None and expectations == "today":
        raise InputError("Agents cannot expect today to last in a life that ends with the calendar. Name their --age.")


def _ends(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    rows = rows.filter(pl.col("count") > 0)
    return rows, rows.filter(pl.col("agent").is_first_distinct()), rows.filter(pl.col("agent").is_last_distinct())


def _count_rows(rows: pl.DataFrame, place_of: np.ndarray, *, moves: bool) -> tuple[pl.DataFrame, pl.DataFrame, Heads]:
    chose = pl.col("action").is_not_null() & (pl.col("count") > 0)
    follows = (pl.col("agent").shift() == pl.col("agent")) & (pl.col("time").shift() == pl.col("time") - 1)
    past = pl.lit(pl.Series(place_of[rows["state"].to_numpy()])) if moves else pl.col("action")
    lagged = rows.with_columns(past=past.shift()).filter(follows & chose).drop_nulls("past")
    return rows.filter(chose), lagged.select(*CELL, "past", "count"), Heads(*_ends(rows), None)


def _counted(panel: Panel, rows: pl.DataFrame | None) -> tuple[pl.DataFrame, pl.DataFrame | None, Heads]:
    def grouped(table: pl.DataFrame | None) -> Any:
        return None if table is None else table.rename({"type": "group"})

    choices, lagged = grouped(panel.choices) if rows is None else rows.drop_nulls("action"), grouped(panel.lagged)
    steps = grouped(panel.choices).with_columns(next="action") if panel.moves else grouped(panel.transitions)
    arrivals = (
        None if steps is None or (panel.moves and panel.actions != panel.states) else steps.with_columns(state="next")
    )
    if lagged is not None:
        lagged = lagged.select(*CELL, "count", past="previous_state" if panel.moves else "previous_action")
    heads = Heads(grouped(panel.present), grouped(panel.joining), grouped(panel.leaving), arrivals)
    return choices.filter(pl.col("count") > 0), lagged, heads


def _refuse_closed_choices(setting: Setting, choices: pl.DataFrame) -> None:
    if setting.available is None and setting.game_allows is None:
        return
    scope = SettingScope.of_choices(setting)
    shape = setting.choice_shape
    cells = tuple(choices[name].to_numpy() for name in CELL)
    closed = ~np.broadcast_to(scope.allowed, shape)[cells]
    if closed.any():
        where = np.zeros(shape, bool)
        where[tuple(codes[closed] for codes in cells)] = True
        culprit = "the game forbids" if setting.available is None else f"--available {setting.available!r} closes"
        raise DataError(
            f"The panel has a choice{scope.place(where)}, which {culprit} (choices affected: "
            f"{choices['count'].filter(closed).sum():,.0f}). Allow it, or leave those rows out with --where."
        )
