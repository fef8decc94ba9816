"""Checks of the settings that a user passes to training."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, get_args

from populace.errors import InputError
from populace.games.parameters import checked
from populace.learning.settings import Settings
from populace.learning.views import RewardSees, View
from populace.learning.world import World
from populace.runtime.arguments import is_whole, number, one_of, require_known, whole
from populace.worlds.loading import view_class

MOST_LAYERS, WIDEST_LAYER = 8, 4096
_KINDS = {field.name: field.type for field in fields(Settings)}


def world_seed(seed: Any) -> int:
    """Compiled worlds take their seed, plus a small offset, in 32 bits."""
    return whole("seed", seed, 0, 2**31 - 1)


def layers(name: str, value: Any) -> tuple[int, ...]:
    widths = tuple(value) if isinstance(value, list | tuple) else (value,)
    if len(widths) > MOST_LAYERS or not all(is_whole(width) and 1 <= width <= WIDEST_LAYER for width in widths):
        raise InputError(
            f"`{name}` must list up to {MOST_LAYERS} widths of 1 to {WIDEST_LAYER}, such as [64, 64], not {value!r}."
        )
    return tuple(map(int, widths))


def require_settings(names: Iterable[str]) -> None:
    require_known("The learner", "setting", names, _KINDS)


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
            values[name] = whole(name, value, 1, 2**31 - 1)
        elif _KINDS[name] is bool:
            values[name] = checked("the learner", name, value, bool)
        else:
            values[name] = number(name, value, 0, 1 if name in ("discount", "trace", "sampler_share") else math.inf)
    return replace(defaults, **values)


def view_for(world: World, kind: str | None, sees: str | None = None) -> View:
    """The world's own view, or one of the two general ones."""
    own = world.view()
    kind = kind and one_of("view of this world", kind, dict.fromkeys([own.kind, "joint", "crowd"]))
    sees = sees and one_of("thing for a reward to see", sees, get_args(RewardSees))
    return (type(own) if kind is None else view_class(kind))(world.roles, sees or own.sees)
