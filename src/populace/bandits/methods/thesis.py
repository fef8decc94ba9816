"""InlUCB as the thesis has it (algorithms 3.1 to 3.3), and Neural-Linear, which it set out to improve on.

We depart from the text where it slips: A and b are rebuilt from I and 0, algorithm 3.2 sums f f^T, and algorithm 3.3
keeps S index sets. Features are scaled to length 1, which its analysis assumes.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from populace.bandits.history import Lesson
from populace.bandits.methods.base import setting
from populace.bandits.methods.linear import RidgeMethod, Thompson
from populace.bandits.model import Before, Model, View
from populace.bandits.network import BATCH, FROZEN_HEADS, UNIT_FEATURES, Network, Training
from populace.bandits.policy import best_of
from populace.bandits.ridge import Ridge
from populace.bandits.slices import Slices

_SETTLED = -1


@dataclass(frozen=True)
class BlockMethod(RidgeMethod):
    """After every `block` rewards, stop to train a network for `epochs` passes over the log.

    Its layers are d, `hidden`, `features` and a head an arm. `hidden` is by default d, as in the thesis, or 64 if more.
    """

    hidden: int | None = setting(None, 1, 4096)
    features: int = setting(50, 1, 256)
    block: int = setting(200, 2)
    epochs: float = setting(2.0, 0.0, 1e3)
    rate: float = setting(0.003, 0.0, 1.0)

    offline: ClassVar[bool] = True

    def interval(self, rows: int) -> int:
        return self.block

    def view(self, model: Model, inputs: np.ndarray) -> View:
        features = model.network(inputs)[1].astype(np.float64)
        return features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-6)

    def open_head(self, model: Model, head: int) -> None:
        model.ridge.open_head(head)
        model.network = model.network.with_fresh_head(head)

    def train(self, network: Network, old: Model, lesson: Lesson) -> Slices[Network]:
        """Train the features and the heads together."""
        return network.trained(lesson, self.training(UNIT_FEATURES, lesson))

    def training(self, loss: int, lesson: Lesson) -> Training:
        return Training(loss, math.ceil(self.epochs * max(len(lesson), 1024) / BATCH), self.rate)

    def fit(self, model: Model, lesson: Lesson, before: Before | None) -> Slices[None]:
        if before is None:
            width = model.encoder.width
            sizes = (width, self.hidden or max(width, 64), self.features, model.heads)
            model.network = Network.random(sizes, lesson.rng)
        else:
            model.network = yield from self.train((yield from before.network()), before.model, lesson)
        yield from self.fit_posterior(model, lesson)


@dataclass(frozen=True)
class NeuralLinear(Thompson, BlockMethod):
    """Zahavy and Mannor (2019): Thompson sampling on the last layer of a network that is trained end to end."""

    alpha: float = setting(0.1, 0.0)


@dataclass(frozen=True)
class ThesisInlUcb(BlockMethod):
    """Algorithm 3.1: the features are trained with the heads frozen at the posterior's weights."""

    def weights(self, model: Model) -> np.ndarray:
        return model.ridge.weights

    def train(self, network: Network, old: Model, lesson: Lesson) -> Slices[Network]:
        heads = np.column_stack([self.weights(old), np.zeros(old.heads)])
        return Network.of(*network.layers()[:2], heads).trained(lesson, self.training(FROZEN_HEADS, lesson))


@dataclass(frozen=True)
class BaseInlUcb(ThesisInlUcb):
    """Algorithm 3.2 on its own, with every past round in its index set: the width is weighed by 1 + `alpha`."""

    alpha: float = setting(0.1, 0.0)

    def exploration(self, model: Model) -> float:
        return 1 + self.alpha


@dataclass(frozen=True)
class SupInlUcb(BaseInlUcb):
    """Algorithm 3.3, with T = `block`: a BaseInlUCB for each of ln T stages, and each round in at most one of them.

    The posterior has one more regression a head, on all rounds, which gives the weights that training freezes.
    """

    @property
    def stages(self) -> int:
        return math.ceil(math.log(self.block))

    def posterior_size(self, width: int) -> int:
        return (self.stages + 1) * self.features**2

    def weights(self, model: Model) -> np.ndarray:
        return model.ridge.weights[self.stages :: self.stages + 1]

    def predict(self, model: Model, view: View, heads: np.ndarray) -> np.ndarray:
        return model.ridge.predict(view, self._place(heads, self.stages))

    def distribution(
        self, model: Model, view: View, heads: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, int]:
        alive = np.ones(len(heads), bool)
        for stage in range(self.stages):
            means, widths = model.ridge.predict(view, self._place(heads, stage))
            widths = np.where(alive, self.exploration(model) * widths, -np.inf)
            bounds, threshold = means + widths, 2.0 ** -(stage + 1)
            if widths.max() <= self.block**-0.5:
                break
            if widths.max() > threshold:
                return best_of(widths), stage
            alive = bounds >= bounds.max() - 2 * threshold
        return best_of(bounds), _SETTLED

    def learn(self, model: Model, view: View, row: int, head: int, reward: float, stage: int) -> None:
        for joined in [self.stages] if stage == _SETTLED else [stage, self.stages]:
            model.ridge.update(view, row, self._place(head, joined), reward)

    def open_head(self, model: Model, head: int) -> None:
        for stage in range(self.stages + 1):
            model.ridge.open_head(self._place(head, stage))
        model.network = model.network.with_fresh_head(head)

    def fit_posterior(self, model: Model, lesson: Lesson) -> Slices[None]:
        model.ridge = Ridge.empty(model.heads * (self.stages + 1), self.features, self.ridge)
        staged = np.where(lesson.stages == _SETTLED, -1, self._place(lesson.heads, lesson.stages))
        yield from self.fill(model, lesson, staged)
        yield from self.fill(model, lesson, self._place(lesson.heads, self.stages))

    def _place(self, heads: Any, stage: Any) -> Any:
        return heads * (self.stages + 1) + stage
