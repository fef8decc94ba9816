"""Train the thesis's Q-networks, each from its agent's own replay store.

The thesis leaves the optimiser, the exploration schedule, the store's size and the initialisation open. We use Adam,
divide rewards by their spread, and bootstrap from the network being trained, as its equation 4.10 does.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from populace.learning.adam import Adam
from populace.networks.game import NetworkGame
from populace.networks.learners.dqn import IndependentDQN, View, gradient, q_values, side_by_side
from populace.networks.moves import Moves
from populace.networks.players import Player, Turn, lineup, play_round
from populace.runtime.progress import track

_BATCH = 32
_EPISODES = 100
_RATE = 0.003
_REPLAY = 1_000
_LAST_EPSILON = 0.05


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
                if len(stores[agent]) >= _BATCH:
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
        *(store[place] for place in rng.integers(len(store), size=_BATCH)), strict=True
    )
    aims, going_on = np.array(rewards, "f4"), [place for place, after in enumerate(afters) if after is not None]
    if going_on:
        later = side_by_side([afters[place] for place in going_on])
        values = q_values(optimiser.parameters, later)
        aims[going_on] += np.maximum.reduceat(values, later.options.cumsum() - later.options)
    optimiser.step(gradient(optimiser.parameters, side_by_side(views), np.array(actions), aims), rate)
