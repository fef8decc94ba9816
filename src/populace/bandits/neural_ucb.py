"""NeuralUCB (Zhou et al., 2020)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from populace.bandits.compiled import Slices
from populace.bandits.contextual import Before, Contextual, View
from populace.bandits.history import Lesson
from populace.bandits.method import setting
from populace.bandits.model import Model
from populace.bandits.network import SQUARED, Network, Training
from populace.bandits.ridge import with_row

_LAYERS = ("first", "second", "heads")


@dataclass(frozen=True)
class NeuralUcb(Contextual):
    """Trains the whole network for `steps` after every reward; the width comes from the gradient of its output.

    We keep only the diagonal of the gradients' Gram matrix, a note for each layer: the whole would not fit in memory.
    """

    alpha: float = setting(0.1, 0.0)
    ridge: float = setting(1.0, 1e-6)
    hidden: int = setting(100, 1, 4096)
    features: int = setting(50, 1, 256)
    steps: int = setting(8, 1, 10_000)
    rate: float = setting(0.001, 0.0, 1.0)

    offline: ClassVar[bool] = True

    def interval(self, rows: int) -> int:
        return 1

    def exploration(self, model: Model) -> float:
        return self.alpha

    def view(self, model: Model, inputs: np.ndarray) -> View:
        return inputs

    def learn(self, model: Model, view: View, row: int, head: int, reward: float, stage: int) -> None:
        """All is learned in `fit`."""

    def open_head(self, model: Model, head: int) -> None:
        model.network = model.network.with_fresh_head(head)
        model.notes["heads"] = with_row(model.notes["heads"], head, self.ridge)

    def predict(self, model: Model, view: View, heads: np.ndarray) -> np.ndarray:
        outputs, (first, second), last = _squared_gradients(model.network, view, heads)
        variances = (last / model.notes["heads"][heads]).sum(axis=1)
        for name, (inputs, slopes) in (("first", first), ("second", second)):
            variances += (inputs @ (1 / model.notes[name]) * slopes).sum(axis=1)
        return np.array([outputs, np.sqrt(variances)], np.float64)

    def fit(self, model: Model, lesson: Lesson, before: Before | None) -> Slices[None]:
        if before is None:
            network = Network.random((model.encoder.width, self.hidden, self.features, model.heads), lesson.rng)
        else:
            network = yield from before.network()
        training = Training(SQUARED, self.steps, self.rate, decay=0.1, recent=1)
        model.network = yield from network.trained(lesson, training)
        if before is None or before.pairs:
            blank = (np.full_like(layer, self.ridge) for layer in model.network.layers())
            model.notes, unseen = dict(zip(_LAYERS, blank, strict=True)), slice(None)
        else:
            model.notes, unseen = (
                {name: before.model.notes[name].copy() for name in _LAYERS},
                slice(-lesson.fresh, None),
            )
        _, (first, second), last = _squared_gradients(model.network, lesson.inputs_of(unseen), lesson.heads[unseen])
        model.notes["first"] += first[0].T @ first[1]
        model.notes["second"] += second[0].T @ second[1]
        np.add.at(model.notes["heads"], lesson.heads[unseen], last)


def _squared_gradients(network: Network, inputs: np.ndarray, heads: np.ndarray) -> tuple:
    """Each arm's output; for each hidden layer, the two factors of its squared gradient; and that of the arm's head."""
    hidden, features, outputs = network(inputs)
    _, second, weights = network.layers()
    at_features = weights[heads, :-1] * (features > 0)
    at_hidden = at_features @ second[:-1].T * (hidden > 0)
    into = [np.pad(np.square(values), ((0, 0), (0, 1)), constant_values=1) for values in (inputs, hidden, features)]
    factors = (into[0], np.square(at_hidden)), (into[1], np.square(at_features))
    return outputs[np.arange(len(heads)) % len(outputs), heads], factors, into[2]
