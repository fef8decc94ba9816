"""Social capital games (thesis, chapter 4): grow a network from its members' motives, or infer them from its links."""

from importlib import import_module
from typing import Any

# Names load on first use: most calls need neither Polars nor PettingZoo.
_HOMES = {
    "Capitals": "capital",
    "Greedy": "players",
    "Growth": "growth",
    "IndependentDQN": "dqn",
    "LinkFit": "fitting",
    "LinkGains": "capital",
    "Measures": "measures",
    "Network": "graph",
    "NetworkEnv": "environment",
    "NetworkGame": "game",
    "Player": "players",
    "Random": "players",
    "SharedPolicy": "shared",
    "baseline": "baselines",
    "capitals": "capital",
    "fit": "fitting",
    "grow": "growth",
    "link_gains": "capital",
    "load_policy": "training",
    "measure": "measures",
    "read_network": "reading",
    "ring": "graph",
    "train": "training",
}
__all__ = [name for name in _HOMES if name != "NetworkEnv"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'populace.networks' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
