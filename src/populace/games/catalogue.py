"""The list of built-in games."""

import inspect
from dataclasses import dataclass
from typing import Any

from populace.games.loading import BUILTINS, builder, load_game
from populace.runtime.display import Block, Result, Table, plain


@dataclass(frozen=True, repr=False)
class Catalogue(Result):
    games: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return plain({"games": self.games})

    def summary(self) -> list[Block]:
        header = ["name", "states", "actions", "horizon", "discount"]
        blocks: list[Block] = [Table(header, [[game[column] for column in header] for game in self.games])]
        for game in self.games:
            settings = ", ".join(
                f"{name}={value}".lower().replace(" ", "") for name, value in game["parameters"].items()
            )
            blocks.append(f"{game['name']}: {game['description']} Parameters: {settings}.")
        return blocks


def list_games() -> Catalogue:
    """Each built-in game's size, description and parameters with their defaults."""
    return Catalogue([_entry(name) for name in BUILTINS])


def _entry(name: str) -> dict[str, Any]:
    game, build = load_game(name), builder(name)
    return {
        "name": name,
        "description": inspect.getdoc(build),
        "states": len(game.states),
        "actions": len(game.actions),
        "types": game.types,
        "horizon": game.horizon,
        "discount": game.discount,
        "parameters": plain({key: item.default for key, item in inspect.signature(build).parameters.items()}),
    }
