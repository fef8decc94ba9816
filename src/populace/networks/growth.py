"""Play a social capital game, and see the network that comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from populace.errors import InputError
from populace.networks.game import NetworkGame
from populace.networks.graph import Network
from populace.networks.learners.training import LEARNERS, find_player
from populace.networks.measures import Measures, measure
from populace.networks.players import Player, Turn, lineup, play_round
from populace.networks.position import Position
from populace.networks.writing import write_by_name, write_network
from populace.runtime.arguments import checked_seed, spelled
from populace.runtime.blas import one_blas_thread
from populace.runtime.display import Block, Result, plain
from populace.runtime.progress import track
from populace.runtime.saving import PathLike


@dataclass(frozen=True, repr=False)
class Growth(Result):
    """One play of a game. Its measures are computed when first asked for.

    Attributes:
        player: The policy that played, which can be saved if it is a learned one.
        rounds: The graph at the start and after each round.
        history: Rows of (source, target, time) by node number: the starting links at time 0, then every choice.
            Two agents who name each other at once make two rows and one link.
    """

    game: NetworkGame
    player: Player
    rounds: list[Network]
    history: np.ndarray
    seed: int

    @property
    def network(self) -> Network:
        return self.rounds[-1]

    @property
    def edges(self) -> np.ndarray:
        return self.network.edges

    @cached_property
    def measures(self) -> Measures:
        scales, core = self.game.scales, [self.network.names[node] for node in self.game.core]
        return measure(self.network, core=core, restart=scales.restart, normalised=scales.normalised, seed=self.seed)

    @cached_property
    def capital(self) -> np.ndarray:
        """Each agent's mix of the two capitals at the end."""
        return Position(self.network, self.game.scales).capital(self.game.weights)

    def to_dict(self) -> dict[str, Any]:
        played = {"policy": self.player.name, "steps": self.game.steps, "weights": self.game.weights}
        return {**self.measures.to_dict(), **plain({**played, "edges": self.edges})}

    def summary(self) -> Sequence[Block]:
        start = f"{len(self.rounds[0].edges):,} links"
        return [f"After {self.game.steps} rounds of {self.player.name} play from {start}:", *self.measures.summary()]

    def write(self, path: PathLike) -> None:
        """Write the final graph: GraphML if `path` ends in .graphml, or else a table of source and target."""
        found = self.measures.capitals
        write_network(self.network, path, weight=self.game.weights, bonding=found.bonding, bridging=found.bridging)

    def write_history(self, path: PathLike) -> None:
        """Write `history` as a table that `fit` reads."""
        source, target, time = self.history.T
        write_by_name(self.network, path, {"source": source, "target": target}, {"time": time})

    def draw(self, path: PathLike) -> None:
        """Draw the graph after each round, in the format that the suffix names (.png, .svg, .pdf)."""
        from populace.networks.pictures import draw_rounds

        draw_rounds(self.rounds, self.measures.communities, self.game.core, path)


def grow(
    game: NetworkGame,
    policy: PathLike | Player = "learned",
    *,
    others: PathLike | Player | None = None,
    episodes: int | None = None,
    seed: int = 0,
) -> Growth:
    """Play `game` once, without exploration.

    Args:
        game: The starting graph, the weights and the rules.
        policy: A player, its file or its name: random, greedy or untrained; or learned or dqn, which train first.
        others: How the agents outside the game's core play, if not by `policy`.
        episodes: How long a learner trains.
        seed: For training, for breaking ties and for the measures.
    """
    checked_seed(seed)
    if not isinstance(game, NetworkGame):
        raise InputError(f"`grow` takes a NetworkGame, not a {type(game).__name__}. Wrap it: NetworkGame(graph).")
    if episodes is not None and not (spelled(policy, LEARNERS) or spelled(others, LEARNERS)):
        raise InputError("`episodes` is for a policy that is trained now: learned or dqn. Leave it out otherwise.")
    others = None if others is None else find_player(others, game, episodes=episodes, seed=seed)
    player = find_player(policy, game, episodes=episodes, others=others, seed=seed)
    players, position, rng = lineup(game, player, others), game.start(), np.random.default_rng([seed, 2])
    rounds, made = [game.network], [game.network.edges]
    with one_blas_thread():
        for rounds_left in track(range(game.steps, 0, -1), "Playing"):
            made += play_round(game, Turn(position, game.weights, rounds_left), players, rng)
            rounds.append(position.network)
    times = np.repeat(np.arange(len(made)), [len(links) for links in made])
    return Growth(game, player, rounds, np.column_stack([np.concatenate(made), times]), seed)
