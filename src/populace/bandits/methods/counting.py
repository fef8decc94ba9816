"""The two baselines that ignore the context: epsilon-greedy and EXP3."""

from dataclasses import dataclass

import numpy as np

from populace.bandits.methods.base import Method, setting
from populace.bandits.policy import Policy, Shape, best_of
from populace.bandits.ridge import with_row


@dataclass(frozen=True)
class EpsilonGreedy(Method):
    """Try each arm once; then play the best average, or with probability `epsilon` any arm."""

    epsilon: float = setting(0.1, 0.0, 1.0)

    def start(self, shape: Shape, slots: int, seed: int) -> Policy:
        return _Averages(self.epsilon, slots)


@dataclass(frozen=True)
class Exp3(Method):
    """Auer et al. (2002), with rewards scaled to the range seen so far, which starts as 0 to 1."""

    gamma: float = setting(0.1, 1e-9, 1.0)

    def start(self, shape: Shape, slots: int, seed: int) -> Policy:
        return _Weights(self.gamma, slots)


class _Averages(Policy):
    def __init__(self, epsilon: float, slots: int) -> None:
        self.epsilon = epsilon
        self.tally = np.zeros((slots, 2))

    def estimates(self, rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
        plays, totals = self.tally[slots].T
        return totals / np.where(plays > 0, plays, np.nan)

    def distribution(self, rows: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        averages = self.estimates(rows, slots)
        averages[np.isnan(averages)] = 1e300
        return (1 - self.epsilon) * best_of(averages) + self.epsilon / len(slots), 0

    def learn(self, row: np.ndarray, slot: int, reward: float, probability: float, stage: int) -> None:
        self.tally[slot] += 1, reward

    def open_slot(self, slot: int) -> None:
        self.tally = with_row(self.tally, slot, 0.0)

    def state(self) -> dict:
        return {"tally": self.tally}

    def restore(self, state: dict) -> None:
        self.tally[:] = state["tally"]


class _Weights(Policy):
    def __init__(self, gamma: float, slots: int) -> None:
        self.gamma = gamma
        self.log_weights = np.zeros(slots)
        self.low, self.high = 0.0, 1.0

    def distribution(self, rows: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        weights = np.exp(self.log_weights[slots] - self.log_weights[slots].max())
        return (1 - self.gamma) * weights / weights.sum() + self.gamma / len(slots), 0

    def learn(self, row: np.ndarray, slot: int, reward: float, probability: float, stage: int) -> None:
        self.low, self.high = min(self.low, reward), max(self.high, reward)
        gain = (reward - self.low) / (self.high - self.low) / probability
        self.log_weights[slot] += self.gamma * gain / len(self.log_weights)

    def open_slot(self, slot: int) -> None:
        # Level with the leader: from further down a new arm could never catch up.
        self.log_weights = with_row(self.log_weights, slot, self.log_weights.max())

    def state(self) -> dict:
        return {"log_weights": self.log_weights, "range": [self.low, self.high]}

    def restore(self, state: dict) -> None:
        self.log_weights[:] = state["log_weights"]
        self.low, self.high = map(float, state["range"])
