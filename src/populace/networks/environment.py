"""The social capital game as a PettingZoo parallel environment."""

from typing import Any, ClassVar

import numpy as np

from populace.errors import InputError, listing
from populace.networks.game import NetworkGame
from populace.networks.moves import legal_moves

try:
    from gymnasium import spaces
    from pettingzoo import ParallelEnv
except ImportError as error:
    raise InputError(
        'The environment needs PettingZoo. In the Populace folder, run: pip install ".[worlds]"'
    ) from error

MOST_NODES = 1_000

Observation = dict[str, np.ndarray]


class NetworkEnv(ParallelEnv):
    """Agent `agent_k` is node k. Its action is the number of the node to link to, or its own number to pass.

    An observation has `action_mask`, and the agent's two-hop view with zeros outside it: `adjacency` [n, n], and
    `observation` [n, 3], holding for each node whether it is in view, its weight and its distance. `rounds_left`
    counts the coming one. The reward is the change in the agent's capital. The game has no chance in it.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "social_capital_v0", "render_modes": []}  # ty: ignore[incompatible-attribute-override]
    render_mode = None

    def __init__(self, game: NetworkGame) -> None:
        size = game.network.size
        if size > MOST_NODES:
            raise InputError(
                f"Each agent observes an n x n matrix, so the limit is {MOST_NODES:,} nodes, not {size:,}."
            )
        if game.sequential or not game.steps:
            raise InputError("The environment needs a game with at least one round, in which agents move at once.")
        self.game = game
        self.possible_agents = [f"agent_{node}" for node in range(size)]
        self.agents = []
        self.action_spaces = {agent: spaces.Discrete(size) for agent in self.possible_agents}
        view = spaces.Dict({
            "observation": spaces.Box(0, 2, (size, 3), np.float32),
            "adjacency": spaces.MultiBinary((size, size)),
            "action_mask": spaces.MultiBinary(size),
            "rounds_left": spaces.Box(0, game.steps, (1,), np.float32),
        })  # fmt: skip
        self.observation_spaces = dict.fromkeys(self.possible_agents, view)
        self.state_space = spaces.MultiBinary((size, size))

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict[str, Observation], dict]:
        self.agents, self.position, self.rounds_left = list(self.possible_agents), self.game.start(), self.game.steps
        self.capital = self.position.capital(self.game.weights)
        return self._observe(), self._infos()

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise InputError("No game is under way. Call reset() first.")
        links = []
        for node, agent in enumerate(self.agents):
            legal = np.flatnonzero(self.masks[node])
            if agent not in actions or actions[agent] not in legal:
                raise InputError(
                    f"{agent} cannot take the action {actions.get(agent)!r}: its action_mask allows "
                    f"{listing(legal.tolist())}. Sample with action_space(agent).sample(mask)."
                )
            if actions[agent] != node:
                links.append((node, int(actions[agent])))
        self.position.add(np.array(links, np.int64).reshape(-1, 2))
        before, self.capital = self.capital, self.position.capital(self.game.weights)
        self.rounds_left -= 1
        everyone, over = self.possible_agents, self.rounds_left == 0
        self.agents = [] if over else self.agents
        rewards = dict(zip(everyone, (self.capital - before).tolist(), strict=True))
        return self._observe(), rewards, dict.fromkeys(everyone, over), dict.fromkeys(everyone, False), self._infos()

    def state(self) -> np.ndarray:
        """The whole adjacency matrix."""
        network = self.position.network
        adjacency = np.zeros((network.size, network.size), np.int8)
        adjacency[network.owners, network.neighbours] = 1
        return adjacency

    def _observe(self) -> dict[str, Observation]:
        adjacency, nodes = self.state(), np.arange(self.game.network.size)
        moves = legal_moves(self.position.network, nodes)
        self.masks = np.zeros_like(adjacency)
        self.masks[moves.movers, moves.targets] = 1
        distances = adjacency + 2 * self.masks
        seen = (distances > 0) | np.eye(len(nodes), dtype=bool)
        self.masks[nodes, nodes] = self.game.passing | ~self.masks.any(axis=1)
        features = np.stack([seen, seen * self.game.weights, distances], axis=-1).astype(np.float32)
        return {
            agent: {
                "observation": features[node],
                "adjacency": adjacency * seen[node] * seen[node, :, None],
                "action_mask": self.masks[node].copy(),
                "rounds_left": np.array([self.rounds_left], np.float32),
            }
            for node, agent in enumerate(self.possible_agents)
        }

    def _infos(self) -> dict[str, dict[str, float]]:
        return {agent: {"capital": float(self.capital[node])} for node, agent in enumerate(self.possible_agents)}
