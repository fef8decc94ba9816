"""The social capital game (thesis, Definition 4.11): a starting graph, a weight for each agent, a number of rounds."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from populace.errors import GameError
from populace.networks.graph import ring
from populace.networks.position import Position, Scales
from populace.networks.reading import GraphSource, read_network, read_weights
from populace.runtime.arguments import checked_seed, whole

CORE_WEIGHT = 1 / 700


class NetworkGame:
    """In each round every agent names a node two steps away, and all those links appear. There is no consent,
    cost or removal. An agent earns the change in its capital, `weight * bonding + (1 - weight) * bridging`.

    Args:
        graph: The number of nodes of a ring, or anything that `read_network` reads.
        steps: The number of rounds.
        bonding: The weight on bonding, from 0 to 1: one number, one for each node in order, a mapping from node
            names, or a table with the columns `node` and `weight`.
        core: Agents whose weight is `core_weight` instead: their names, or how many to draw by lot.
        core_weight: The thesis's 1/700, unless given. Such agents are all but pure bridgers.
        restart: The chance at each step that bonding's random walk starts again.
        normalised: Whether bridging is a share of all pairs of other nodes, or a count of them.
        sequential: Agents move one at a time, in a new random order each round, and see the earlier moves.
        passing: Greedy agents, and agents in the environment, may decline to link. Otherwise only an agent with
            nobody two steps away passes.
        seed: Draws the core.
    """

    def __init__(
        self,
        graph: int | GraphSource = 100,
        *,
        steps: int = 5,
        bonding: Any = 1.0,
        core: int | Iterable[Any] = 0,
        core_weight: float = CORE_WEIGHT,
        restart: float = 0.15,
        normalised: bool = True,
        sequential: bool = False,
        passing: bool = False,
        seed: int = 0,
    ) -> None:
        whole("steps", steps, 0)
        checked_seed(seed)
        self.network = ring(int(graph)) if isinstance(graph, int | np.integer) else read_network(graph)
        self.steps, self.sequential, self.passing = steps, sequential, passing
        self.scales = Scales(restart, normalised)
        self.core = self._core(core, seed)
        self.weights = read_weights(bonding, self.network)
        self.weights[self.core] = read_weights(float(core_weight), self.network)[self.core]

    def start(self) -> Position:
        return Position(self.network, self.scales)

    def _core(self, core: int | Iterable[Any], seed: int) -> np.ndarray:
        if isinstance(core, Iterable):
            return np.unique(self.network.numbers([core] if isinstance(core, str) else core))
        whole("core", core, 0)
        if core > self.network.size:
            raise GameError(f"A core of {core} does not fit among {self.network.size} nodes. Choose a smaller one.")
        return np.sort(np.random.default_rng(seed).choice(self.network.size, core, replace=False))

    def __repr__(self) -> str:
        low, high = self.weights.min(), self.weights.max()
        weights = f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
        return f"A social capital game of {self.steps} rounds, with bonding weighted {weights}. {self.network}"
