"""What a method that reads the context must provide: how to fit a model, and how to decide and learn with one."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from populace.bandits.history import FIRST_LESSON, Lesson
from populace.bandits.methods.base import Method, setting
from populace.bandits.model import Before, Model, Notes, View
from populace.bandits.policy import Policy, Shape, best_of
from populace.bandits.retraining import RetrainingPolicy
from populace.bandits.slices import Slices
from populace.errors import InputError

MAX_FIXED_ARMS = 1000
_MAX_POSTERIOR_CELLS = 2**27


@dataclass(frozen=True)
class Contextual(Method):
    """A method that learns from the last `memory` rewards. By default it plays the highest bound of `model.ridge`."""

    memory: int = setting(100_000, 256, 10**7)

    offline: ClassVar[bool] = False
    """Whether a retraining runs in one go, as it must if it reads anything that changes between retrainings."""

    projects: ClassVar[bool] = False
    """Whether many redundant columns are projected to few."""

    notes: ClassVar[type[Notes]] = Notes
    """The kind of notes that `fit` gives a model."""

    @abstractmethod
    def fit(self, model: Model, lesson: Lesson, before: Before | None) -> Slices[None]:
        """Fill in the new `model`."""

    @abstractmethod
    def view(self, model: Model, inputs: np.ndarray) -> View: ...

    @abstractmethod
    def exploration(self, model: Model) -> float:
        """The weight of a width against a mean."""

    def posterior_size(self, width: int) -> int:
        """How many numbers the posterior keeps for each head, if that can be many."""
        return 0

    def interval(self, rows: int) -> int:
        """How many more rewards to wait for after learning from `rows`."""
        return max(FIRST_LESSON, rows // 2)

    def haste(self, rows: int) -> int:
        """How many slices of retraining to do with each reward, once `rows` have come."""
        return 1

    def scales(self) -> bool:
        return True

    def predict(self, model: Model, view: View, heads: np.ndarray) -> np.ndarray:
        """The arms' means and widths, [2, arms]."""
        return model.ridge.predict(view, heads)

    def means(self, model: Model, view: View, heads: np.ndarray) -> np.ndarray:
        return self.predict(model, view, heads)[0]

    def distribution(
        self, model: Model, view: View, heads: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, int]:
        predicted = self.predict(model, view, heads)
        return best_of(predicted[0] + self.exploration(model) * predicted[1]), 0

    def learn(self, model: Model, view: View, row: int, head: int, reward: float, stage: int) -> None:
        """Take in the reward for one `row` of `view`."""
        model.ridge.update(view, row, head, reward)

    def open_head(self, model: Model, head: int) -> None:
        model.ridge.open_head(head)

    def start(self, shape: Shape, slots: int, seed: int) -> Policy:
        return RetrainingPolicy(self, shape, slots, seed)

    def check_size(self, shape: Shape, slots: int) -> None:
        heads = 1 if shape.features else slots
        if heads > MAX_FIXED_ARMS:
            raise InputError(
                f"There would be {heads:,} arms, retired ones still in memory included, past the limit of "
                f"{MAX_FIXED_ARMS:,} for arms without features. Give the arms features, so that they share one model."
            )
        if heads * self.posterior_size(sum(shape)) > _MAX_POSTERIOR_CELLS:
            raise InputError(
                f"With {sum(shape):,} values and {heads:,} arms, this method would pass its limit of 1 GiB. "
                "Use the default method, which takes wide contexts."
            )
