"""Train the shared network.

The thesis learns from one noisy reward for each link made. In training we can compute the exact gain of every link
that an agent could have made, so each decision teaches about all its options, and free of the others' noise.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from populace.learning.adam import Adam, Parameters
from populace.networks.bridging import path_sums
from populace.networks.game import NetworkGame
from populace.networks.graph import Network
from populace.networks.learners.shared import SharedPolicy, inputs_of, layers, with_weights
from populace.networks.moves import Moves
from populace.networks.players import Player, Turn, lineup, play_round
from populace.networks.position import Position, Scales
from populace.runtime.progress import track

_ROUNDS = 500
_RATE = 0.01
_ENTROPY = 0.25
_LESSONS_PER_UPDATE = 3
_AGENTS_PER_LESSON = 25
_OTHER_WEIGHTS = 0.2
_TRAINING_NODES = 150
_SAMPLED_SOURCES = 32


class Lesson(NamedTuple):
    """Some agents' moves in one position: what they saw, and what each move would have gained."""

    counts: np.ndarray
    weights: np.ndarray
    inputs: np.ndarray
    bonding: np.ndarray
    bridging: np.ndarray


def train_shared(
    game: NetworkGame, *, episodes: int | None, others: Player | None, rng: np.random.Generator
) -> SharedPolicy:
    """Play, record the exact gains in the positions met, and climb the policy's expected gain on recent ones.

    By default it plays `_ROUNDS` rounds in all. A small core among others gives thin lessons, so it gets more.
    """
    thinness = 1 if others is None else min(-(-_AGENTS_PER_LESSON // max(len(game.core), 1)), 3)
    episodes = thinness * -(-_ROUNDS // max(game.steps, 1)) if episodes is None else episodes
    policy = SharedPolicy(SharedPolicy.untrained(rng).parameters, episodes)
    optimiser, student = Adam(policy.parameters), _Student(policy, deque(maxlen=max(episodes * game.steps // 2, 1)))
    usual_bridging = _mean_bridging(game.network, game.scales, rng)
    for episode in track(range(episodes), "Training"):
        players = lineup(game, student, others)
        nodes = _training_part(game.network, players[0][1], rng)
        players = [(player, np.flatnonzero(np.isin(nodes, agents))) for player, agents in players]
        position = Position(game.network.among(nodes), game.scales)
        if len(nodes) < game.network.size:
            student.bridging_scale = usual_bridging / _mean_bridging(position.network, game.scales, rng)
        for rounds_left in range(game.steps, 0, -1):
            play_round(game, Turn(position, game.weights[nodes], rounds_left), players, rng, at_once=True)
        for _ in range(-(-2 * game.steps // thinness) if student.lessons else 0):
            places = rng.integers(len(student.lessons), size=thinness * _LESSONS_PER_UPDATE)
            lesson = Lesson(*map(np.concatenate, zip(*(student.lessons[place] for place in places), strict=True)))
            optimiser.step(gradient(policy.parameters, *_exercise(lesson, rng)), _RATE * (1 - episode / episodes))
    return policy


def gradient(parameters: Parameters, inputs: np.ndarray, moves: Moves, gains: np.ndarray) -> Parameters:
    """The gradient of minus the agents' mean expected gain and entropy bonus, when they choose by softmax."""
    first, second, scores = layers(parameters, inputs)
    log_chance = moves.log_softmax(scores)
    chance, worth = np.exp(np.maximum(log_chance, -30)), gains - _ENTROPY * log_chance
    at_scores = (chance * (moves.spread(moves.total(chance * worth)) - worth) / len(moves.agents)).astype(inputs.dtype)
    at_second = at_scores[:, None] * parameters["last"] * (second > 0)
    at_first = at_second @ parameters["second"].T * (first > 0)
    return {
        "first": inputs.T @ at_first, "first_bias": at_first.sum(0),
        "second": first.T @ at_second, "second_bias": at_second.sum(0),
        "last": at_scores @ second,
    }  # fmt: skip


@dataclass
class _Student(Player):
    """Plays by softmax, and keeps a lesson from each position.

    Attributes:
        bridging_scale: In a part of a graph, each agent is a larger share of it than of the whole. This factor brings
            bridging back to the whole's size, so that a weight means the same in training as in play.
    """

    policy: SharedPolicy
    lessons: deque[Lesson]
    bridging_scale: float = 1.0

    def scores(self, turn: Turn, moves: Moves, rng: np.random.Generator) -> np.ndarray:
        inputs = inputs_of(turn, moves)
        chosen = rng.permutation(len(moves.agents)) < _AGENTS_PER_LESSON
        some = moves.of(chosen)
        bonding = some.centred(turn.position.bonding_gains(some))
        bridging = some.centred(turn.position.bridging_gains(some)) * self.bridging_scale
        if np.abs([bonding, bridging]).max() > 1e-12:  # On the bare ring, every move is as good as any other.
            seen = inputs[moves.spread(chosen)]
            self.lessons.append(Lesson(some.counts, turn.weights[some.agents], seen, bonding, bridging))
        return layers(self.policy.parameters, inputs)[-1] + rng.gumbel(size=len(inputs))


def _exercise(lesson: Lesson, rng: np.random.Generator) -> tuple[np.ndarray, Moves, np.ndarray]:
    """Inputs and standardised gains. Some agents get a new weight, so that the policy serves other games too."""
    agents = np.arange(len(lesson.counts))
    moves = Moves(agents, np.append(0, lesson.counts.cumsum()), np.arange(len(lesson.inputs)))
    redrawn = rng.uniform(-0.3, 1.3, len(agents)).clip(0, 1)
    weights = moves.spread(np.where(rng.random(len(agents)) < _OTHER_WEIGHTS, redrawn, lesson.weights))
    gains = lesson.bridging + weights * (lesson.bonding - lesson.bridging)
    spread = np.sqrt(moves.total(gains**2) / lesson.counts) + 1e-9
    return with_weights(lesson.inputs, weights), moves, gains / moves.spread(spread)


def _mean_bridging(network: Network, scales: Scales, rng: np.random.Generator) -> float:
    """From a sample of the paths. One pair more keeps it above 0."""
    sources = rng.permutation(network.size)[:_SAMPLED_SOURCES]
    return (path_sums(network, sources).betweenness.sum() + 1) / len(sources) * scales.bridging_unit(network.size)


def _training_part(network: Network, learners: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The nodes of one episode: all of a small graph, or else those nearest to a learner drawn by lot."""
    if network.size <= _TRAINING_NODES:
        return np.arange(network.size)
    nodes = frontier = rng.choice(learners, 1)
    while len(frontier) and len(nodes) < _TRAINING_NODES:
        beyond = [network.neighbours[network.starts[node] : network.starts[node + 1]] for node in frontier]
        frontier = rng.permutation(np.setdiff1d(np.concatenate(beyond), nodes))[: _TRAINING_NODES - len(nodes)]
        nodes = np.append(nodes, frontier)
    return nodes
