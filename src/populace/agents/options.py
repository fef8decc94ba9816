"""Checks of the settings that a user passes to training."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, get_args

from populace.errors import InputError, suggestion
from populace.games.checks import is_finite, is_whole
from populace.games.parameters import checked
from populace.learning.views import RewardSees, View
from populace.learning.world import Settings, World
from populace.worlds.loading import view_class

MOST_LAYERS, WIDEST_LAYER = 8, 4096
_KINDS = {field.name: field.type for field in fields(Settings)}


def whole(name: str, value: Any, least: int = 1) -> int:
    if not (is_whole(value) and least <= value < 2**31):
        raise InputError(f"`{name}` must be a whole number from {least} up, not {value!r}.")
    return int(value)


def layers(name: str, value: Any) -> tuple[int, ...]:
    widths = tuple(value) if isinstance(value, list | tuple) else (value,)
    if len(widths) > MOST_LAYERS or not all(is_whole(width) and 1 <= width <= WIDEST_LAYER for width in widths):
        raise InputError(
            f"`{name}` must list up to {MOST_LAYERS} widths of 1 to {WIDEST_LAYER}, such as [64, 64], not {value!r}."
        )
    return tuple(map(int, widths))


def require_settings(names: Iterable[str]) -> None:
    for name in names:
        if name not in _KINDS:
            raise InputError(f"There is no setting {name!r}. {suggestion(name, _KINDS)}")


def settings_for(defaults: Settings, changes: Mapping[str, Any]) -> Settings:
    """A world's own settings, with the user's changes."""
    require_settings(changes)
    values: dict[str, Any] = {}
    for name, value in changes.items():
        if value is None:
            continue
        if name.endswith("hidden"):
            values[name] = layers(name, value)
        elif _KINDS[name] is int:
            values[name] = whole(name, value)
        elif _KINDS[name] is bool:
            values[name] = checked("the learner", name, value, bool)
        else:
            share = name in ("discount", "trace", "sampler_share")
            if not (is_finite(value) and value >= 0 and (value <= 1 or not share)):
                raise InputError(f"`{name}` must be a number from 0 {'to 1' if share else 'up'}, not {value!r}.")
            values[name] = float(value)
    return replace(defaults, **values)


def view_for(world: World, kind: str | None, sees: str | None = None) -> View:
    """The world's own view, or one of the two general ones."""
    own = world.view()
    if kind not in (None, own.kind, "joint", "crowd"):
        raise InputError(f"This world has no view {kind!r}. {suggestion(kind, [own.kind, 'joint', 'crowd'])}")
    if sees not in (None, *get_args(RewardSees)):
        raise InputError(f"A reward cannot see {sees!r}. {suggestion(sees, get_args(RewardSees))}")
    return (type(own) if kind is None else view_class(kind))(world.roles, sees or own.sees)
