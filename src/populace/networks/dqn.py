"""The thesis's learner (section 4.5): each agent has its own structure2vec Q-network and its own replay store.

The thesis leaves the optimiser, the exploration schedule, the store's size and the initialisation open. We use Adam,
divide rewards by their spread, and bootstrap from the network being trained, as its equation 4.10 does.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse

from populace.errors import InputError
from populace.learning.adam import Adam, Parameters
from populace.networks.game import NetworkGame
from populace.networks.moves import Moves
from populace.networks.players import Player, Turn, lineup, play_round
from populace.networks.views import views_of
from populace.runtime.progress import track
from populace.runtime.saving import PathLike, save_archive

WIDTH, DEPTH, BATCH = 32, 4, 32
MOST_AGENTS = 1_000

_EPISODES = 100
_RATE = 0.003
_REPLAY = 1_000
_LAST_EPSILON = 0.05
# Fixed factors on the two sums, which only rescale theta_2 and theta_4, so that one step size suits all five.
_NEIGHBOUR_SCALE, _POOL_SCALE = 0.25, 0.05


class View(NamedTuple):
    """One agent's observation. Its last `options` rows are its legal targets."""

    features: np.ndarray
    degrees: np.ndarray
    neighbours: np.ndarray
    options: int


class Batch(NamedTuple):
    """Views side by side, as one graph."""

    features: np.ndarray
    adjacency: scipy.sparse.csr_array
    offsets: np.ndarray
    options: np.ndarray


def shapes(inputs: int) -> dict[str, tuple[int, ...]]:
    """The thesis's theta_1, theta_2, theta_4, theta_5 and the two halves of theta_3."""
    square = (WIDTH, WIDTH)
    return {
        "node": (inputs, WIDTH), "neighbours": square, "pool": square, "target": square,
        "pool_out": (WIDTH,), "target_out": (WIDTH,),
    }  # fmt: skip


@dataclass(frozen=True, repr=False)
class IndependentDQN(Player):
    """One Q-network for each node, stacked along the first axis. It runs on any graph with as many nodes."""

    parameters: Parameters
    episodes: int = 0
    name = "dqn"
    tolerance = 1e-5

    @classmethod
    def untrained(cls, agents: int, rng: np.random.Generator, *, clock: bool = False) -> "IndependentDQN":
        if agents > MOST_AGENTS:
            raise InputError(f"The DQN trains a network for each agent, up to {MOST_AGENTS:,}. Use 'learned' instead.")
        drawn = {name: rng.normal(0, shape[0] ** -0.5, (agents, *shape)) for name, shape in shapes(2 + clock).items()}
        return cls({name: array.astype("f4") for name, array in drawn.items()})

    def of(self, agent: int) -> Parameters:
        return {name: array[agent] for name, array in self.parameters.items()}

    def observe(self, turn: Turn, moves: Moves) -> list[View]:
        """Node features are (weight, distance from the agent), and the rounds left if the networks have a clock."""
        agents, inputs, _ = self.parameters["node"].shape
        if len(turn.weights) != agents:
            raise InputError(
                f"This DQN has a network for each of {agents} agents, but the graph has {len(turn.weights)} nodes. "
                "Train it on this graph, or use the shared policy, which runs on any."
            )
        views = views_of(turn.position.network, moves)
        columns = [turn.weights[views.nodes], views.distances, np.full(len(views.nodes), turn.rounds_left / 5)]
        features, starts = np.column_stack(columns[:inputs]).astype("f4"), views.starts.astype(np.int32)
        return [
            View(
                features[first:end],
                np.diff(starts[first : end + 1]),
                (views.neighbours[starts[first] : starts[end]] - first).astype(np.int32),
                options,
            )
            for first, end, options in zip(views.offsets[:-1], views.offsets[1:], moves.counts, strict=True)
        ]

    def scores(self, turn: Turn, moves: Moves, rng: np.random.Generator) -> np.ndarray:
        views = zip(moves.agents, self.observe(turn, moves), strict=True)
        return np.concatenate([q_values(self.of(agent), side_by_side([view])) for agent, view in views])

    def save(self, path: PathLike) -> None:
        save_archive(path, "network policy", {"learner": "dqn", "episodes": self.episodes}, self.parameters)

    def __repr__(self) -> str:
        return f"{len(self.parameters['node'])} independent Q-networks, trained for {self.episodes} episodes."


def side_by_side(views: Sequence[View]) -> Batch:
    features, degrees, neighbours, options = zip(*views, strict=True)
    offsets = np.cumsum([0, *map(len, degrees)], dtype=np.int32)
    columns = np.concatenate(neighbours) + np.repeat(offsets[:-1], list(map(len, neighbours)))
    starts = np.cumsum(np.concatenate([[0], *degrees]), dtype=np.int32)
    arrays = (np.full(len(columns), _NEIGHBOUR_SCALE, features[0].dtype), columns, starts)
    adjacency = scipy.sparse.csr_array(arrays, shape=(offsets[-1], offsets[-1]))
    return Batch(np.concatenate(features), adjacency, offsets, np.array(options))


def q_values(own: Parameters, batch: Batch) -> np.ndarray:
    """Equation 4.9, for every legal target of every view in turn."""
    embedded = _embed(own, batch)[-1]
    pooled = np.maximum(_pool(embedded, batch) @ own["pool"], 0) @ own["pool_out"]
    rows = np.arange(batch.options.sum()) + np.repeat(batch.offsets[1:] - batch.options.cumsum(), batch.options)
    return np.repeat(pooled, batch.options) + np.maximum(embedded[rows] @ own["target"], 0) @ own["target_out"]


def gradient(own: Parameters, batch: Batch, actions: np.ndarray, aims: np.ndarray) -> Parameters:
    """The gradient of half the mean squared error between `aims` and the Q-values of `actions` (equation 4.10)."""
    *earlier, embedded = _embed(own, batch)
    rows = batch.offsets[1:] - batch.options + actions
    heads = {"pool": _pool(embedded, batch), "target": embedded[rows]}
    hidden = {name: np.maximum(heads[name] @ own[name], 0) for name in heads}
    error = (sum(hidden[name] @ own[f"{name}_out"] for name in heads) - aims) / len(aims)

    found, at_heads = {}, {}
    for name in heads:
        at_hidden = error[:, None] * own[f"{name}_out"] * (hidden[name] > 0)
        found |= {f"{name}_out": error @ hidden[name], name: heads[name].T @ at_hidden}
        at_heads[name] = at_hidden @ own[name].T
    at_layer = np.repeat(_POOL_SCALE * at_heads["pool"], np.diff(batch.offsets), axis=0)
    at_layer[rows] += at_heads["target"]
    at_layer *= embedded > 0
    at_nodes, found["neighbours"] = at_layer, np.zeros_like(own["neighbours"])
    for layer in reversed(earlier):
        at_messages = batch.adjacency @ at_layer
        found["neighbours"] += layer.T @ at_messages
        at_layer = at_messages @ own["neighbours"].T
        at_layer *= layer > 0
        at_nodes += at_layer
    return found | {"node": batch.features.T @ at_nodes}


def _embed(own: Parameters, batch: Batch) -> list[np.ndarray]:
    """Equation 4.8: the embeddings after each iteration."""
    from_nodes = batch.features @ own["node"]
    layers = [np.maximum(from_nodes, 0)]
    for _ in range(DEPTH - 1):
        layer = batch.adjacency @ (layers[-1] @ own["neighbours"])
        layer += from_nodes
        layers.append(np.maximum(layer, 0, out=layer))
    return layers


def _pool(embedded: np.ndarray, batch: Batch) -> np.ndarray:
    return _POOL_SCALE * np.add.reduceat(embedded, batch.offsets[:-1])


class Transition(NamedTuple):
    view: View
    action: int
    reward: float
    after: View | None


class _Explorer(Player):
    """Plays epsilon-greedily, and remembers what each agent saw and did in this round."""

    def __init__(self, policy: IndependentDQN) -> None:
        self.policy, self.epsilon = policy, 1.0
        self.played: dict[int, tuple[View, int]] = {}

    def scores(self, turn: Turn, moves: Moves, rng: np.random.Generator) -> np.ndarray:
        chosen = np.zeros(len(moves.targets))
        for agent, offset, view in zip(moves.agents, moves.offsets, self.policy.observe(turn, moves), strict=False):
            explores = rng.random() < self.epsilon
            values = np.zeros(view.options) if explores else q_values(self.policy.of(agent), side_by_side([view]))
            best = np.flatnonzero(values >= values.max() - self.policy.tolerance * np.abs(values).max())
            self.played[agent] = view, best[rng.integers(len(best))]
            chosen[offset + self.played[agent][1]] = 1
        return chosen


def train_dqn(
    game: NetworkGame, *, episodes: int | None, others: Player | None, rng: np.random.Generator, clock: bool = False
) -> IndependentDQN:
    """Algorithm 4.4: every round, each agent stores its transition and takes one step on a replayed batch."""
    episodes = _EPISODES if episodes is None else episodes
    policy = IndependentDQN(IndependentDQN.untrained(game.network.size, rng, clock=clock).parameters, episodes)
    explorer = _Explorer(policy)
    players = lineup(game, explorer, others)
    learners = players[0][1]
    stores = {agent: deque(maxlen=_REPLAY) for agent in learners}
    optimisers = {agent: Adam(policy.of(agent)) for agent in learners}
    scale = 0.0
    for episode in track(range(episodes), "Training"):
        explorer.epsilon = max(1 - 2 * episode / episodes, _LAST_EPSILON)
        position, rounds = game.start(), []
        capital = [position.capital(game.weights)]
        for rounds_left in range(game.steps, 0, -1):
            explorer.played = {}
            play_round(game, Turn(position, game.weights, rounds_left), players, rng, at_once=True)
            rounds.append(explorer.played)
            capital.append(position.capital(game.weights))
            for agent in learners:
                if len(stores[agent]) >= BATCH:
                    _replay(optimisers[agent], stores[agent], _RATE * (1 - episode / episodes), rng)
        rewards = np.diff(capital, axis=0)
        scale = scale or (rewards[:, learners].std() if rewards.size else 0.0) + 1e-9
        for agent in learners:
            steps = [step for step, played in enumerate(rounds) if agent in played]
            # An agent with no legal move stays so, and what it earns from then on belongs to its last move.
            earned = np.add.reduceat(rewards[:, agent], steps) / scale if steps else []
            afters = [*(rounds[step][agent][0] for step in steps[1:]), None]
            for step, reward, after in zip(steps, earned, afters, strict=False):
                stores[agent].append(Transition(*rounds[step][agent], reward, after))
    return policy


def _replay(optimiser: Adam, store: deque[Transition], rate: float, rng: np.random.Generator) -> None:
    views, actions, rewards, afters = zip(
        *(store[place] for place in rng.integers(len(store), size=BATCH)), strict=True
    )
    aims, going_on = np.array(rewards, "f4"), [place for place, after in enumerate(afters) if after is not None]
    if going_on:
        later = side_by_side([afters[place] for place in going_on])
        values = q_values(optimiser.parameters, later)
        aims[going_on] += np.maximum.reduceat(values, later.options.cumsum() - later.options)
    optimiser.step(gradient(optimiser.parameters, side_by_side(views), np.array(actions), aims), rate)
