"""NeuralUCB (Zhou et al., 2020)."""

from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from populace.bandits.history import Lesson
from populace.bandits.methods.base import setting
from populace.bandits.methods.contextual import Contextual
from populace.bandits.model import Before, Model, Notes, View
from populace.bandits.network import SQUARED, Network, Training
from populace.bandits.ridge import with_row
from populace.bandits.slices import Slices


@dataclass
class _Diagonal(Notes):
    """The diagonal of the gradients' Gram matrix, shaped as `Network.layers`. The whole would not fit in memory."""

    first: np.ndarray
    second: np.ndarray
    heads: np.ndarray


@dataclass(frozen=True)
class NeuralUcb(Contextual):
    """Trains the whole network for `steps` after every reward; the width comes from the gradient of its output."""

    alpha: float = setting(0.1, 0.0)
    ridge: float = setting(1.0, 1e-6)
    hidden: int = setting(100, 1, 4096)
    features: int = setting(50, 1, 256)
    steps: int = setting(8, 1, 10_000)
    rate: float = setting(0.001, 0.0, 1.0)

    offline: ClassVar[bool] = True
    notes: ClassVar[type[Notes]] = _Diagonal

    def interval(self, rows: int) -> int:
        return 1

    def exploration(self, model: Model) -> float:
        return self.alpha

    def view(self, model: Model, inputs: np.ndarray) -> View:
        return inputs

    def learn(self, model: Model, view: View, row: int, head: int, reward: float, stage: int) -> None:
        """All is learned in `fit`."""

    def open_head(self, model: Model[_Diagonal], head: int) -> None:
        model.network = model.network.with_fresh_head(head)
        model.notes.heads = with_row(model.notes.heads, head, self.ridge)

    def predict(self, model: Model[_Diagonal], view: View, heads: np.ndarray) -> np.ndarray:
        outputs, (first, second), last = _squared_gradients(model.network, view, heads)
        variances = (last / model.notes.heads[heads]).sum(axis=1)
        for diagonal, (inputs, slopes) in ((model.notes.first, first), (model.notes.second, second)):
            variances += (inputs @ (1 / diagonal) * slopes).sum(axis=1)
        return np.array([outputs, np.sqrt(variances)], np.float64)

    def fit(self, model: Model[_Diagonal], lesson: Lesson, before: Before | None) -> Slices[None]:
        if before is None:
            network = Network.random((model.encoder.width, self.hidden, self.features, model.heads), lesson.rng)
        else:
            network = yield from before.network()
        training = Training(SQUARED, self.steps, self.rate, decay=0.1, recent=1)
        model.network = yield from network.trained(lesson, training)
        if before is None or before.pairs:
            model.notes = _Diagonal(*(np.full_like(layer, self.ridge) for layer in model.network.layers()))
            unseen = slice(None)
        else:
            model.notes, unseen = deepcopy(before.model.notes), slice(-lesson.fresh, None)
        _, (first, second), last = _squared_gradients(model.network, lesson.inputs_of(unseen), lesson.heads[unseen])
        model.notes.first += first[0].T @ first[1]
        model.notes.second += second[0].T @ second[1]
        np.add.at(model.notes.heads, lesson.heads[unseen], last)


def _squared_gradients(network: Network, inputs: np.ndarray, heads: np.ndarray) -> tuple:
    """Each arm's output; for each hidden layer, the two factors of its squared gradient; and that of the arm's head."""
    hidden, features, outputs = network(inputs)
    _, second, weights = network.layers()
    at_features = weights[heads, :-1] * (features > 0)
    at_hidden = at_features @ second[:-1].T * (hidden > 0)
    into = [np.pad(np.square(values), ((0, 0), (0, 1)), constant_values=1) for values in (inputs, hidden, features)]
    factors = (into[0], np.square(at_hidden)), (into[1], np.square(at_features))
    return outputs[np.arange(len(heads)) % len(outputs), heads], factors, into[2]
