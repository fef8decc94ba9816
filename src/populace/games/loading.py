"""Games by name: the built-in ones, and `file.py:name`."""

import ast
import inspect
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from populace.errors import GameError, InputError, suggestion
from populace.games.game import Game
from populace.games.parameters import checked
from populace.runtime.display import plain

BUILTINS = {
    "invest": "classic:invest",
    "malware": "classic:malware",
    "virus": "classic:virus",
    "rps": "classic:rps",
    "left-right": "classic:left_right",
    "bus-engine": "classic:bus_engine",
    "beach-bar": "crowds:beach_bar",
    "building-evacuation": "crowds:building_evacuation",
    "crowd-motion": "crowds:crowd_motion",
    "conservative-treasure-hunting": "mfglib:conservative_treasure_hunting",
    "equilibrium-price": "mfglib:equilibrium_price",
    "mfglib-left-right": "mfglib:left_right",
    "linear-quadratic": "mfglib:linear_quadratic",
    "random-linear": "mfglib:random_linear",
    "rock-paper-scissors": "mfglib:rock_paper_scissors",
    "susceptible-infected": "mfglib:susceptible_infected",
    "crowd-modelling": "crowds:crowd_modelling",
    "crowd-modelling-2d": "crowds:crowd_modelling_2d",
    "predator-prey": "crowds:predator_prey",
}
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def load_game(name: str | os.PathLike[str], /, **parameters: Any) -> Game:
    """A built-in game by its name, or `file.py:name`, which runs that Python file.

    Args:
        name: See `populace games`. In a file, `name` is a `Game` or a function that returns one.
        **parameters: The game's parameters. Any game takes `horizon` and `discount`.
    """
    name = os.fspath(name) if isinstance(name, os.PathLike) else name
    if not isinstance(name, str):
        raise GameError(f"A game's name must be text, such as 'malware' or 'file.py:name', not {name!r}.")
    path, _, member = name.rpartition(":")
    if path.endswith(".py"):
        return _from_file(Path(path), member, parameters)
    if name.endswith(".py"):
        raise GameError(f"Say which game in the file you mean, as in '{name}:game'.")
    key = name.strip().casefold().replace("_", "-")
    if key in ("linear-quadratic-continuous", "battle"):
        raise GameError(f"{key!r} is too rich for a table. Learn its play from samples: populace agents train {key}")
    if key not in BUILTINS:
        raise GameError(f"There is no built-in game {name!r}. {suggestion(key, BUILTINS)} `populace games` lists them.")
    build = builder(key)
    known = inspect.signature(build).parameters
    _check_names(key, parameters, known)
    values = {item: checked(key, item, value, known[item].annotation) for item, value in parameters.items()}
    game = build(**values)
    game.source = {"name": key, "parameters": plain(values)}
    return game


def as_game(game: Game | str) -> Game:
    """`game` itself, or the game of that name."""
    return game if isinstance(game, Game) else load_game(game)


def builder(name: str) -> Callable[..., Game]:
    module, function = BUILTINS[name].split(":")
    return getattr(import_module(f"populace.games.{module}"), function)


def parse_settings(settings: Iterable[str] | None) -> dict[str, Any]:
    """Read `NAME=VALUE` items. A value is a number, true, false, none, a list, or else text."""
    parsed = {}
    for setting in settings or ():
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not (name and equals and text):
            raise InputError(f"--set needs NAME=VALUE, as in --set discount=0.9, not {setting!r}.")
        try:
            value = _WORDS[text.casefold()] if text.casefold() in _WORDS else ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = text
        parsed[name.replace("-", "_")] = value
    return parsed


def _check_names(game: str, given: Iterable[str], known: Iterable[str]) -> None:
    for name in given:
        if name not in known:
            raise GameError(f"The game {game!r} has no parameter {name!r}. {suggestion(name, known)}")


def _from_file(path: Path, member: str, parameters: Mapping[str, Any]) -> Game:
    if not path.is_file():
        raise GameError(f"There is no file {str(path)!r}. Check the path.")
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)  # As when the file is run, it may import its neighbours.
    try:
        return _from_namespace(runpy.run_path(str(path)), f"{path}:{member}", member, parameters)
    except InputError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f" at line {lines[-1]}" if lines else ""
        raise GameError(f"Running {str(path)!r} failed{place}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)


def _from_namespace(namespace: Mapping[str, Any], spec: str, member: str, parameters: Mapping[str, Any]) -> Game:
    if member not in namespace:
        names = [name for name, item in namespace.items() if isinstance(item, Game) or inspect.isfunction(item)]
        raise GameError(f"{spec!r} is not defined in that file. {suggestion(member, names) if names else ''}")
    game = namespace[member]
    known = inspect.signature(game).parameters if callable(game) else {}
    takes_any = any(item.kind is item.VAR_KEYWORD for item in known.values())
    own = {name: value for name, value in parameters.items() if takes_any or name in known}
    rest = {name: value for name, value in parameters.items() if name not in own}
    _check_names(spec, rest, dict.fromkeys([*known, "horizon", "discount"]))
    game = game(**own) if callable(game) else game
    if not isinstance(game, Game):
        raise GameError(f"{spec!r} gives a {type(game).__name__}. It must be a `populace.Game`, or return one.")
    return game.replace(**rest) if rest else game
