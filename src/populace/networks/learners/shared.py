"""The default policy: one small network for all agents, which sees only the mover's two-hop view."""

from dataclasses import dataclass

import numpy as np

from populace.learning.adam import Parameters
from populace.networks.learners.features import FEATURES, describe_moves
from populace.networks.moves import Moves
from populace.networks.players import Player, Turn
from populace.runtime.saving import PathLike, save_archive

SHAPES = {
    "first": (2 * len(FEATURES) + 1, 48), "first_bias": (48,), "second": (48, 32), "second_bias": (32,), "last": (32,)
}  # fmt: skip


@dataclass(frozen=True, repr=False)
class SharedPolicy(Player):
    """Scores a link from counts in the mover's view and from its weight. It runs on any graph, with any weights."""

    parameters: Parameters
    episodes: int = 0
    name = "learned"
    tolerance = 1e-5

    @classmethod
    def untrained(cls, rng: np.random.Generator) -> "SharedPolicy":
        spread = {"first": SHAPES["first"][0] ** -0.5, "second": 0.2, "last": 0.03}
        return cls({name: rng.normal(0, spread.get(name, 0), shape).astype("f4") for name, shape in SHAPES.items()})

    def scores(self, turn: Turn, moves: Moves, rng: np.random.Generator) -> np.ndarray:
        return layers(self.parameters, inputs_of(turn, moves))[-1]

    def save(self, path: PathLike) -> None:
        save_archive(path, "network policy", {"learner": "shared", "episodes": self.episodes}, self.parameters)

    def __repr__(self) -> str:
        return f"One network shared by all agents, trained for {self.episodes} episodes."


def inputs_of(turn: Turn, moves: Moves) -> np.ndarray:
    """Each move's features, as they are and against the agent's other moves, and last the agent's weight."""
    features = describe_moves(turn.position.network, moves, turn.weights)
    inputs = np.column_stack([features / 2, moves.centred(features), np.empty(len(features), np.float32)])
    return with_weights(inputs, turn.weights[moves.movers])


def with_weights(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Write each mover's weight into `inputs`."""
    inputs[:, -1] = 2 * weights - 1
    return inputs


def layers(parameters: Parameters, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first = np.maximum(inputs @ parameters["first"] + parameters["first_bias"], 0)
    second = np.maximum(first @ parameters["second"] + parameters["second_bias"], 0)
    return first, second, second @ parameters["last"]
