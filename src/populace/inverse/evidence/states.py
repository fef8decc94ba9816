"""A model's groups and states: the panel's own types and places, or richer ones where the formula asks for them."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from populace.errors import DataError, FormulaError, InputError
from populace.expressions import Expression, parse
from populace.games.game import Game
from populace.inverse.evidence import alignment, biography
from populace.inverse.evidence.dynamics import Dynamics
from populace.inverse.evidence.own_columns import OwnColumns, complete, sort_columns
from populace.inverse.scope import CROWD_NAMES, LabelScope, experience_name
from populace.inverse.setting import (
    ACTION,
    GROUP,
    MARKET,
    STATE,
    Covariate,
    FixedTransition,
    Variable,
    along,
)
from populace.tables.panel import Panel
from populace.tables.scan import matching_columns


@dataclass(frozen=True, eq=False)
class StateSpace:
    """The fields are those of a `Setting`. `rows` holds every record in these codes, where single agents matter."""

    place_of: np.ndarray
    type_of: np.ndarray
    variables: dict[str, Variable]
    covariates: dict[str, Covariate]
    dynamics: Dynamics
    has_game: bool
    rows: pl.DataFrame | None = None

    @classmethod
    def of_places(
        cls, panel: Panel, game: Game | None, dynamics: Dynamics, covariates: dict[str, Covariate]
    ) -> "StateSpace":
        places, types = np.arange(len(panel.states)), np.arange(len(panel.types))
        variables = _place_variables(panel, game, dynamics.transition)
        return cls(places, types, variables, covariates, dynamics, game is not None)

    def enriched(
        self,
        panel: Panel,
        expressions: Sequence[Expression],
        *,
        keep: Sequence[str],
        age: str | None,
        horizon: int | None,
        hidden_types: int,
    ) -> "StateSpace":
        """With the traits, hidden types and carried values that `expressions` and the options name."""
        taken = {*self.variables, *self.covariates, *CROWD_NAMES, *panel.columns.values(), "time"}
        names = sorted({name for item in expressions for name in item.names} - taken | ({age} if age else set()))
        own = [name for name in names if matching_columns(panel.other_columns, name) or name == age]
        has_past = "duration" in names or any(item.calls("experience") for item in expressions)
        if not (own or keep or hidden_types > 1 or has_past):
            return self
        rows = panel.rows(tuple(dict.fromkeys([*own, *keep])))
        columns = sort_columns(panel, rows, own, age=age)
        rows = complete(panel, rows, columns)
        attributes = _attributes(panel, rows, expressions, columns, self.variables, "duration" in set(names) - set(own))
        if age:
            attributes[age] = biography.age(rows, age, horizon)
        rows, type_of, traits = _with_groups(panel, rows, columns.traits, hidden_types)
        place_of, dynamics = self.place_of, self.dynamics
        if attributes:
            if self.has_game or dynamics.transition is None:
                raise InputError(
                    f"A game fixes its own states, so {', '.join(attributes)} cannot join them. Leave out --game."
                )
            space = biography.reachable_space(
                rows, attributes, dynamics.transition, len(place_of), dynamics.frequencies
            )
            rows, place_of = rows.with_columns(state=space.state_of_row), space.codes[:, 0]
            dynamics = dynamics._replace(transition=space.transition, frequencies=space.frequencies)
            for index, (name, attribute) in enumerate(attributes.items(), 1):
                traits[name] = Variable(along(STATE, space.codes[:, index]), attribute.labels)
        variables = {name: _spread(item, type_of, place_of) for name, item in self.variables.items()} | traits
        tables = self.covariates | {name: item.with_later_periods(panel) for name, item in columns.covariates.items()}
        return StateSpace(place_of, type_of, variables, tables, dynamics, self.has_game, rows)


def _place_variables(panel: Panel, game: Game | None, transition: FixedTransition | None) -> dict[str, Variable]:
    def plain(axis: int, labels: tuple) -> Variable:
        return Variable(along(axis, np.arange(len(labels))), labels, positional=game is not None)

    variables = {
        "market": plain(MARKET, panel.markets), "type": plain(GROUP, panel.types),
        "state": plain(STATE, panel.states), "action": plain(ACTION, panel.actions),
    }  # fmt: skip
    leads_to = None
    if set(panel.actions) <= set(panel.states):
        position = {label: code for code, label in enumerate(panel.states)}
        leads_to = np.array([position[label] for label in panel.actions])
    elif game is not None:
        leads_to = alignment.destinations(transition, len(panel.states))
    if leads_to is not None:
        elsewhere = leads_to != np.arange(len(panel.states))[:, None]
        variables["move"] = Variable(elsewhere.astype(np.int8)[None, None, None], (0, 1))
    if panel.moves and game is None:
        variables["next"] = variables["action"]
    for name, values in panel.state_parts.items():
        labels, codes = biography.labelled(pl.Series(values))
        variables.setdefault(name, Variable(along(STATE, codes), labels))
        if panel.moves:
            variables.setdefault(f"next_{name}", Variable(along(ACTION, codes), labels))
    return variables


def _spread(variable: Variable, type_of: np.ndarray, place_of: np.ndarray) -> Variable:
    codes = variable.codes
    for axis, position in ((GROUP, type_of), (STATE, place_of)):
        codes = codes.take(position, axis) if codes.shape[axis] > 1 else codes
    return variable._replace(codes=codes)


def _attributes(
    panel: Panel,
    rows: pl.DataFrame,
    expressions: Sequence[Expression],
    columns: OwnColumns,
    variables: dict[str, Variable],
    with_duration: bool,
) -> dict[str, biography.Attribute]:
    arguments = {experience_name(argument): argument for item in expressions for argument in item.calls("experience")}
    if panel.agents is None and (arguments or with_duration):
        raise DataError("Duration and experience need each agent's own record, which counts do not have. Give --agent.")
    places, actions = len(panel.states), len(panel.actions)
    attributes = {name: biography.carried(panel, rows, name) for name in columns.carried}
    if with_duration:
        attributes["duration"] = biography.duration(rows)
    for name, argument in arguments.items():
        is_label = isinstance(argument.tree, ast.Constant)
        counts = LabelScope(variables).value(parse(f"state == {argument.text}") if is_label else argument) != 0
        if counts.shape[:STATE] != (1, 1, 1) or not counts.any():
            raise FormulaError(f"{name} needs a state's label, or a condition on state and action that some meet.")
        attributes[name] = biography.experience(rows, np.broadcast_to(counts[0, 0, 0], (places, actions)))
    return attributes


def _with_groups(
    panel: Panel, rows: pl.DataFrame, traits: Sequence[str], hidden_types: int
) -> tuple[pl.DataFrame, np.ndarray, dict[str, Variable]]:
    """Number each seen mix of type and traits, with room after each for its hidden types."""
    if hidden_types > 1 and panel.agents is None:
        raise DataError("Hidden types need each agent's own record, which counts do not have. Give --agent.")
    keys = ["type", *traits]
    groups = rows.select(keys).unique().sort(keys) if traits else pl.DataFrame({"type": range(len(panel.types))})
    groups = groups.with_columns(group=pl.int_range(pl.len()) * hidden_types)
    variables = {}
    for name in traits:
        labels, codes = biography.labelled(groups[name])
        variables[name] = Variable(along(GROUP, codes.repeat(hidden_types)), labels)
    if hidden_types > 1:
        kinds = np.tile(np.arange(hidden_types), groups.height)
        variables["hidden_type"] = Variable(along(GROUP, kinds), tuple(range(1, hidden_types + 1)))
    return rows.join(groups, keys, maintain_order="left"), groups["type"].to_numpy().repeat(hidden_types), variables
