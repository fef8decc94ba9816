"""Learn what drives a crowd and predict what it does next."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `import populace` and `populace --help` do not pay for JAX.
_HOMES = {
    "DataError": "errors",
    "FormulaError": "errors",
    "GameError": "errors",
    "InputError": "errors",
    "Game": "games.game",
    "load_game": "games.loading",
    "list_games": "games.catalogue",
    "Space": "games.spaces",
    "Solution": "solvers.results",
    "solve": "solvers.solving",
    "solve_many": "solvers.solving",
    "evaluate": "solvers.solving",
    "evaluate_finite": "solvers.finite",
    "find_equilibria": "solvers.equilibria",
    "price_of_anarchy": "solvers.equilibria",
    "simulate": "solvers.simulation",
    "Grid": "core.grid",
    "Dense": "core.transitions",
    "Moves": "core.transitions",
    "Sparse": "core.transitions",
    "NotConverged": "errors",
    "Forecast": "inverse.forecast",
    "Model": "inverse.model",
    "fit": "inverse.fit",
    "judge": "inverse.judging",
    "reward_distance": "inverse.judging",
    "deviation": "inverse.judging",
    "load_model": "inverse.model_file",
    "Panel": "tables.panel",
    "read_panel": "tables.read_panel",
    "reproduce": "experiments.runner",
}
_PACKAGES = ("agents", "bandits", "networks", "report", "worlds")
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"populace.{name}")
    if name in _HOMES:
        return getattr(import_module(f"populace.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'populace' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_PACKAGES]
