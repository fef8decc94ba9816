"""What a what-if changes in a model's setting."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from populace.errors import DataError, GameError, InputError, listing
from populace.expressions import Expression
from populace.games.game import Game
from populace.games.loading import BUILTINS, load_game
from populace.inverse.evidence import alignment
from populace.inverse.evidence.covariates import load_covariates, overlaid
from populace.inverse.model import Model
from populace.inverse.setting import Setting


class Change(NamedTuple):
    """The setting before and after, and the change in words. Both have the horizon of the one after."""

    before: Setting
    after: Setting
    words: list[str]
    initial: np.ndarray | None = None  # Where another game starts its crowd elsewhere.

    @property
    def alters_dynamics(self) -> bool:
        return self.after.game is not self.before.game or self.after.discount != self.before.discount


def changed_setting(
    model: Model, game: Game | str | None, parameters: Mapping[str, Any], covariates: Any, bonus: Expression | None
) -> Change:
    change = Change(model.setting, model.setting, [f"a bonus of {bonus.text}"] if bonus else [])
    change.words.extend(f"{name} set to {value!r}" for name, value in parameters.items())
    if game is not None or parameters.keys() - {"discount"}:
        change = _with_game(change, model, game, parameters)
    elif parameters:
        discount = parameters["discount"]
        if not isinstance(discount, int | float) or not 0 <= discount <= (1 if model.setting.horizon else 1 - 1e-9):
            raise InputError(f"The discount is {discount!r}, but must be at least 0 and below 1.")
        change = change._replace(after=replace(change.after, discount=float(discount)))

    tables, _ = load_covariates(
        covariates, model.setting, model.setting.spelling, [bonus] if bonus else [], carry_on=False
    )
    old = model.setting.covariates
    altered = [name for name in tables if name in old]
    if (
        covariates is not None
        and not (altered or (bonus and bonus.names & tables.keys()))
        and (tables or len(covariates))
    ):
        raise DataError(
            f"No column of the new covariates is one that the model was fitted with: {listing(old) or 'none'}."
        )
    for name in altered:
        if np.isnan(tables[name].values).all():
            raise DataError(
                f"No row of {tables[name].source} matches the model's states and times, so {name!r} would not change."
            )
    tables = {
        name: overlaid(old[name], new) if name in old else new.with_later_periods(model.setting)
        for name, new in tables.items()
    }
    change.words.extend(f"new values of {name}" for name in altered)
    return change._replace(after=replace(change.after, covariates={**old, **tables}))


def _with_game(change: Change, model: Model, game: Game | str | None, parameters: Mapping[str, Any]) -> Change:
    setting = change.before
    source: Any = model.game_source or {"name": None, "parameters": {}}
    if isinstance(game, Game):
        other = game.replace(**parameters) if parameters else game
    elif game is None and source["name"] not in BUILTINS:
        way_out = (
            "Give that game again with --game."
            if model.game_source or setting.game
            else "Only the discount can be set."
        )
        raise InputError(
            f"The model was not fitted with a built-in game, so it has no {listing(parameters)}. {way_out}"
        )
    else:
        name = str(game or source["name"])
        other = load_game(name, **{**dict(source["parameters"] if name == source["name"] else {}), **parameters})
    _check_same_world(setting, other)
    is_another = game is not None and game != source["name"]
    change.words.extend(["another game"] if is_another else [])

    horizon = other.horizon and other.horizon - setting.first_step
    if horizon is not None and horizon < 1:
        raise GameError(f"The panel starts at t = {setting.first_step}, after that game's end. Lengthen its horizon.")
    after = replace(
        setting, game=other, transition=alignment.fixed_transition(other), horizon=horizon, meets=other.meets,
        game_allows=alignment.game_allows(other, setting.first_step), frequencies=(),
        discount=other.discount if is_another or "discount" in parameters else setting.discount,
    )  # fmt: skip
    if horizon is None and max(after.discount, setting.discount) == 1:
        raise GameError(
            "With no last period the discount must be below 1, before the change as after it. Keep a horizon."
        )
    initial = None
    if setting.game is not None and not np.array_equal(setting.game.initial, other.initial):
        by_group = other.initial[setting.type_of] if other.types else other.initial
        initial = setting.mass[:, 0].sum(-1, keepdims=True) * by_group
    return Change(replace(setting, horizon=horizon), after, change.words, initial)


def _check_same_world(setting: Setting, other: Game) -> None:
    if len(setting.place_of) > len(setting.places):
        raise GameError("This model's states hold more than the panel's own, so a game cannot replace its dynamics.")
    pairs = [("states", setting.places, other.states), ("actions", setting.actions, other.actions)]
    for kind, ours, theirs in [*pairs, *([("types", setting.types, other.types)] if other.types else [])]:
        reordered = set(ours) == set(theirs) and tuple(ours) != tuple(theirs)
        if len(ours) != len(theirs) or reordered:
            raise GameError(
                f"The model has the {kind} {listing(ours)}, but that game has {listing(theirs)}. Give a game with the "
                "same ones in the same order, or fit with that game."
            )
