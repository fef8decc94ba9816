"""The thesis's policy (section 4.5): each agent has its own structure2vec Q-network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse

from populace.errors import InputError
from populace.learning.adam import Parameters
from populace.networks.learners.views import views_of
from populace.networks.moves import Moves
from populace.networks.players import Player, Turn
from populace.runtime.saving import PathLike, save_archive

WIDTH, DEPTH = 32, 4
MOST_AGENTS = 1_000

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
