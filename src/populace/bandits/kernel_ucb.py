"""KernelUCB (Valko et al., 2013) with a Gaussian kernel."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_blas_funcs

from populace.bandits.compiled import Slices
from populace.bandits.contextual import Before, Contextual, View
from populace.bandits.history import Lesson
from populace.bandits.method import setting
from populace.bandits.model import Model

_LOGGED = ("points", "heads", "rewards")


@dataclass(frozen=True)
class KernelUcb(Contextual):
    """Exact kernel ridge regression on the last `points` rewards; a round costs their square.

    The kernel is exp(-`gamma` * the mean square difference of the inputs) within a head, and 0 between heads. So one
    inverse serves all heads. The notes hold it, with the points, their heads and their rewards, oldest first.
    """

    alpha: float = setting(0.5, 0.0)
    ridge: float = setting(0.3, 1e-3)
    gamma: float = setting(1.0, 0.0)
    points: int = setting(1000, 16, 5000)

    def exploration(self, model: Model) -> float:
        return self.alpha

    def view(self, model: Model, inputs: np.ndarray) -> View:
        return inputs.astype(np.float64)

    def fit(self, model: Model, lesson: Lesson, before: Before | None) -> Slices[None]:
        last = slice(-self.points, None)
        points, heads = lesson.inputs_of(last).astype(np.float64), lesson.heads[last]
        inverse = np.zeros((len(points), len(points)))
        for head in np.unique(heads):
            own = np.flatnonzero(heads == head)
            gram = self._similarity(points[own], points[own]) + self.ridge * np.eye(len(own))
            inverse[np.ix_(own, own)] = np.linalg.inv(gram)
            yield len(own)
        model.notes = {"points": points, "heads": heads, "rewards": lesson.rewards[last], "inverse": inverse}

    def predict(self, model: Model, view: View, heads: np.ndarray) -> np.ndarray:
        notes = model.notes
        similarity = self._similarity(view, notes["points"])
        weights = (similarity @ notes["inverse"]) * (heads[:, None] == notes["heads"])
        return np.stack([weights @ notes["rewards"], np.sqrt((1 - (weights * similarity).sum(axis=1)).clip(0))])

    def learn(self, model: Model, view: View, row: int, head: int, reward: float, stage: int) -> None:
        notes = model.notes
        if len(notes["points"]) < self.points:
            notes["inverse"] = np.pad(notes["inverse"], (0, 1))
            notes.update({name: np.concatenate([notes[name], notes[name][-1:]]) for name in _LOGGED})
        else:
            oldest = notes["inverse"][0].copy()
            _add_outer(notes["inverse"], -1 / oldest[0], oldest)
            notes["inverse"] = np.pad(notes["inverse"][1:, 1:], (0, 1))
            notes.update({name: np.roll(notes[name], -1, axis=0) for name in _LOGGED})
        notes["points"][-1], notes["heads"][-1], notes["rewards"][-1] = view[row], head, reward
        similarity = self._similarity(view[row : row + 1], notes["points"])[0] * (notes["heads"] == head)
        border = notes["inverse"] @ similarity
        remainder = 1 + self.ridge - border @ similarity
        border[-1] = -1
        _add_outer(notes["inverse"], 1 / remainder, border)

    def open_head(self, model: Model, head: int) -> None:
        model.notes["heads"] = np.where(model.notes["heads"] == head, -1, model.notes["heads"])

    def _similarity(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        distances = np.square(rows).sum(axis=1)[:, None] + np.square(points).sum(axis=1) - 2 * rows @ points.T
        return np.exp(-self.gamma / max(rows.shape[1], 1) * distances.clip(0))


def _add_outer(symmetric: np.ndarray, weight: float, vector: np.ndarray) -> None:
    get_blas_funcs("ger", [symmetric])(weight, vector, vector, a=symmetric.T, overwrite_a=True)
