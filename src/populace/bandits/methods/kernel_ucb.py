"""KernelUCB (Valko et al., 2013) with a Gaussian kernel."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import get_blas_funcs

from populace.bandits.history import Lesson
from populace.bandits.methods.base import setting
from populace.bandits.methods.contextual import Contextual
from populace.bandits.model import Before, Model, Notes, View
from populace.bandits.slices import Slices


@dataclass
class _Window(Notes):
    """The last points, their heads and their rewards, oldest first, and the inverse of their penalised Gram matrix."""

    points: np.ndarray
    heads: np.ndarray
    rewards: np.ndarray
    inverse: np.ndarray

    def drop_oldest(self) -> None:
        oldest = self.inverse[0].copy()
        _add_outer(self.inverse, -1 / oldest[0], oldest)
        self.points, self.heads, self.rewards = self.points[1:], self.heads[1:], self.rewards[1:]
        self.inverse = self.inverse[1:, 1:]

    def append(self, point: np.ndarray, head: int, reward: float) -> None:
        """The inverse gets a border of zeros, which is still to be filled in."""
        self.points = np.vstack([self.points, point])
        self.heads, self.rewards = np.append(self.heads, head), np.append(self.rewards, reward)
        self.inverse = np.pad(self.inverse, (0, 1))


@dataclass(frozen=True)
class KernelUcb(Contextual):
    """Exact kernel ridge regression on the last `points` rewards; a round costs their square.

    The kernel is exp(-`gamma` * the mean square difference of the inputs) within a head, and 0 between heads. So one
    inverse serves all heads.
    """

    alpha: float = setting(0.5, 0.0)
    ridge: float = setting(0.3, 1e-3)
    gamma: float = setting(1.0, 0.0)
    points: int = setting(1000, 16, 5000)

    notes: ClassVar[type[Notes]] = _Window

    def exploration(self, model: Model) -> float:
        return self.alpha

    def view(self, model: Model, inputs: np.ndarray) -> View:
        return inputs.astype(np.float64)

    def fit(self, model: Model[_Window], lesson: Lesson, before: Before | None) -> Slices[None]:
        last = slice(-self.points, None)
        points, heads = lesson.inputs_of(last).astype(np.float64), lesson.heads[last]
        inverse = np.zeros((len(points), len(points)))
        for head in np.unique(heads):
            own = np.flatnonzero(heads == head)
            gram = self._similarity(points[own], points[own]) + self.ridge * np.eye(len(own))
            inverse[np.ix_(own, own)] = np.linalg.inv(gram)
            yield len(own)
        model.notes = _Window(points, heads, lesson.rewards[last], inverse)

    def predict(self, model: Model[_Window], view: View, heads: np.ndarray) -> np.ndarray:
        notes = model.notes
        similarity = self._similarity(view, notes.points)
        weights = (similarity @ notes.inverse) * (heads[:, None] == notes.heads)
        return np.stack([weights @ notes.rewards, np.sqrt((1 - (weights * similarity).sum(axis=1)).clip(0))])

    def learn(self, model: Model[_Window], view: View, row: int, head: int, reward: float, stage: int) -> None:
        notes = model.notes
        if len(notes.points) >= self.points:
            notes.drop_oldest()
        notes.append(view[row], head, reward)
        similarity = self._similarity(view[row : row + 1], notes.points)[0] * (notes.heads == head)
        border = notes.inverse @ similarity
        remainder = 1 + self.ridge - border @ similarity
        border[-1] = -1
        _add_outer(notes.inverse, 1 / remainder, border)

    def open_head(self, model: Model[_Window], head: int) -> None:
        model.notes.heads = np.where(model.notes.heads == head, -1, model.notes.heads)

    def _similarity(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        distances = np.square(rows).sum(axis=1)[:, None] + np.square(points).sum(axis=1) - 2 * rows @ points.T
        return np.exp(-self.gamma / max(rows.shape[1], 1) * distances.clip(0))


def _add_outer(symmetric: np.ndarray, weight: float, vector: np.ndarray) -> None:
    get_blas_funcs("ger", [symmetric])(weight, vector, vector, a=symmetric.T, overwrite_a=True)
