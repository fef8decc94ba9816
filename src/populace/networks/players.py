"""Ways to choose a link without learning, and the one loop that plays a round."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from populace.errors import InputError
from populace.networks.game import NetworkGame
from populace.networks.moves import Moves, moves_in_batches
from populace.networks.position import Position
from populace.runtime.arguments import number


class Turn(NamedTuple):
    """What a player is asked about: the graph, everyone's weight, and the rounds left, counting this one."""

    position: Position
    weights: np.ndarray
    rounds_left: int


class Player(ABC):
    """Scores the legal moves of any agents; each takes its best, and ties are broken by lot."""

    name: ClassVar[str] = "custom"
    tolerance: ClassVar[float] = 1e-9
    """Scores this close, relative to the agent's largest, are tied: rounding must not favour low node numbers."""

    @abstractmethod
    def scores(self, turn: Turn, moves: Moves, rng: np.random.Generator) -> np.ndarray:
        """One number for each of `moves.targets`."""


class Random(Player):
    """Any legal link, with equal chance."""

    name = "random"

    def scores(self, turn: Turn, moves: Moves, rng: np.random.Generator) -> np.ndarray:
        return np.zeros(len(moves.targets))


@dataclass(frozen=True)
class Greedy(Player):
    """The link with the best exact gain if nobody else moved. It is an oracle: it sees the whole graph.

    Attributes:
        temperature: Above 0, a link's chance is proportional to exp(gain / temperature), as `fit` assumes.
    """

    temperature: float = 0.0
    name = "greedy"

    def __post_init__(self) -> None:
        number("temperature", self.temperature)

    def scores(self, turn: Turn, moves: Moves, rng: np.random.Generator) -> np.ndarray:
        gains = turn.position.gains(moves, turn.weights)
        return gains + self.temperature * rng.gumbel(size=len(gains)) if self.temperature else gains


Lineup = list[tuple[Player, np.ndarray]]
"""Players, each with the agents it moves for."""


def lineup(game: NetworkGame, player: Player, others: Player | None) -> Lineup:
    """`player` moves for everyone, or for the core alone if `others` are to move for the rest."""
    everyone = np.arange(game.network.size)
    if others is None:
        return [(player, everyone)]
    if not len(game.core):
        raise InputError("`others` says how the agents outside the core play, but there is no core. Give `core` too.")
    return [(player, game.core), (others, np.setdiff1d(everyone, game.core))]


def play_round(
    game: NetworkGame, turn: Turn, players: Lineup, rng: np.random.Generator, *, at_once: bool = False
) -> list[np.ndarray]:
    """Add one round's links to the position. Returns them as (agent, target) rows, in groups that appeared together.

    Training plays `at_once` even in a sequential game, which is far cheaper and meets similar views.
    """
    stages = [players]
    if game.sequential and not at_once:
        alone = [[(player, agent)] for player, agents in players for agent in agents[:, None]]
        stages = [alone[place] for place in rng.permutation(len(alone))]
    made = []
    for stage in stages:
        links = [np.empty((0, 2), np.int64)]
        for player, agents in stage:
            for moves in moves_in_batches(turn.position.network, agents):
                scores = player.scores(turn, moves, rng)
                best = moves.best(scores, rng, tolerance=player.tolerance)
                if game.passing and isinstance(player, Greedy):
                    best = best[scores[best] > 1e-12]
                links.append(np.column_stack([moves.movers[best], moves.targets[best]]))
        made.append(np.concatenate(links))
        turn.position.add(made[-1])
    return made
