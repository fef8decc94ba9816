"""Games by name: the built-in ones, and `file.py:name`."""

import inspect
import os
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any

from populace.errors import GameError, suggestion
from populace.games.game import Game
from populace.games.parameters import checked
from populace.runtime.arguments import require_known, spelled
from populace.runtime.display import plain
from populace.runtime.user_code import from_file, names_a_file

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


def load_game(name: str | os.PathLike[str], /, **parameters: Any) -> Game:
    """A built-in game by its name, or `file.py:name`, which runs that Python file.

    Args:
        name: See `populace games`. In a file, `name` is a `Game` or a function that returns one.
        **parameters: The game's parameters. Any game takes `horizon` and `discount`.
    """
    name = os.fspath(name) if isinstance(name, os.PathLike) else name
    if not isinstance(name, str):
        raise GameError(f"A game's name must be text, such as 'malware' or 'file.py:name', not {name!r}.")
    if names_a_file(name):
        with from_file(name, GameError) as defined:
            return _users_game(defined, name, parameters)
    if rich := spelled(name, ("linear-quadratic-continuous", "battle")):
        raise GameError(f"{rich!r} is too rich for a table. Learn its play from samples: populace agents train {rich}")
    if not (key := spelled(name, BUILTINS)):
        raise GameError(
            f"There is no built-in game {name!r}. {suggestion(name, BUILTINS)} `populace games` lists them."
        )
    build = builder(key)
    known = inspect.signature(build).parameters
    require_known(f"The game {key!r}", "parameter", parameters, known, GameError)
    values = {item: checked(key, item, value, known[item].annotation) for item, value in parameters.items()}
    game = build(**values)
    game.source = {"name": key, "parameters": plain(values)}
    return game


def as_game(game: Game | str) -> Game:
    """`game` itself, or the game of that name."""
    return game if isinstance(game, Game) else load_game(game)


def builder(name: str) -> Callable[..., Game]:
    return resolve_name(f"populace.games.{BUILTINS[name]}")


def _users_game(game: Any, spec: str, parameters: Mapping[str, Any]) -> Game:
    known = inspect.signature(game).parameters if callable(game) else {}
    takes_any = any(item.kind is item.VAR_KEYWORD for item in known.values())
    own = {name: value for name, value in parameters.items() if takes_any or name in known}
    rest = {name: value for name, value in parameters.items() if name not in own}
    require_known(f"The game {spec!r}", "parameter", rest, [*known, "horizon", "discount"], GameError)
    game = game(**own) if callable(game) else game
    if not isinstance(game, Game):
        raise GameError(f"{spec!r} gives a {type(game).__name__}. It must be a `populace.Game`, or return one.")
    return game.replace(**rest) if rest else game
