"""What a `Bandit` asks of a method, and how scores become a choice."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from populace.runtime.kernels import in_place


class Shape(NamedTuple):
    """The widths of a context and of an arm's features. A row holds the one, then the other."""

    context: int
    features: int


class Policy(ABC):
    """A method with what it has learned. Its input is already checked, and it knows arms by their slot, from 0.

    `rows` is [1, width] for fixed arms, and [arms, width] for arms with features.
    """

    @abstractmethod
    def distribution(self, rows: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """The probability of each arm in `slots`, and a stage that `learn` gets back."""

    @abstractmethod
    def learn(self, row: np.ndarray, slot: int, reward: float, probability: float, stage: int) -> None:
        """Take in one reward."""

    @abstractmethod
    def open_slot(self, slot: int) -> None:
        """Start an arm afresh in `slot`, which may be one past the last."""

    @abstractmethod
    def state(self) -> dict:
        """All that `restore` needs, as nested dictionaries of arrays and plain JSON."""

    @abstractmethod
    def restore(self, state: dict) -> None:
        """Go on from `state`."""

    def estimates(self, rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Each arm's expected reward, or NaN if the method has none."""
        return np.full(len(slots), np.nan)

    def remembered(self) -> set[int]:
        """The slots that past rows still refer to, and that a new arm therefore cannot take."""
        return set()

    def holds(self, rows: np.ndarray, slots: np.ndarray, rewards: np.ndarray) -> bool:
        """Whether it remembers learning these, one after the other."""
        return False

    def note(self, row: np.ndarray, slot: int, reward: float, probability: float) -> None:
        """Take in one reward of many, before a retraining that will use them all."""
        self.learn(row, slot, reward, probability, 0)

    def make_way(self) -> bool:
        """Do a slice of whatever must end before `open_slot`, and tell whether there was any to do."""
        return False

    @property
    def due(self) -> bool:
        """Whether a retraining is due or under way."""
        return False

    def advance(self, *, wanted: int = 0) -> bool:
        """Do a slice of retraining, if one is due or under way, and tell whether there was any to do.

        With `wanted`, one begins only if the model has not been trained on that many rewards.
        """
        return False


def best_of(scores: np.ndarray) -> np.ndarray:
    """Turn `scores`, in place, into equal probabilities for the highest."""
    _share_among_best(scores)
    return scores


@in_place("void(f8[::1])")
def _share_among_best(scores: np.ndarray) -> None:
    top, ties = -np.inf, 0
    for arm in range(len(scores)):
        if scores[arm] > top:
            top, ties = scores[arm], 0
        ties += scores[arm] == top
    for arm in range(len(scores)):
        scores[arm] = (scores[arm] == top) / ties


@in_place("Tuple((i8, f8))(f8[::1], f8, f8)")
def pick(probabilities: np.ndarray, floor: float, draw: float) -> tuple[int, float]:
    """Lift `probabilities` to at least `floor`, in place, and give the arm that a uniform `draw` picks with its own."""
    chosen, before = 0, 0.0
    for arm in range(len(probabilities)):
        probabilities[arm] = floor + (1 - floor * len(probabilities)) * probabilities[arm]
        if probabilities[arm] > 0 and before <= draw:
            chosen = arm
        before += probabilities[arm]
    return chosen, probabilities[chosen]
