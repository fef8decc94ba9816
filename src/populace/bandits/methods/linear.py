"""The linear baselines: LinUCB, linear Thompson sampling and CBRAP."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from populace.bandits.history import Lesson
from populace.bandits.methods.base import setting
from populace.bandits.methods.contextual import Contextual
from populace.bandits.model import Before, Model, Notes, View
from populace.bandits.ridge import Ridge, rebuild
from populace.bandits.slices import Slices

_THOMPSON_DRAWS = 64


@dataclass(frozen=True)
class RidgeMethod(Contextual):
    """A method that regresses the reward on `view`'s features, with `ridge` as the penalty."""

    alpha: float = setting(0.5, 0.0)
    ridge: float = setting(1.0, 1e-6)

    def exploration(self, model: Model) -> float:
        return self.alpha

    def fit_posterior(self, model: Model, lesson: Lesson) -> Slices[None]:
        size = self.view(model, lesson.inputs_of(slice(1))).shape[1]
        model.ridge = Ridge.empty(model.heads, size, self.ridge)
        yield from self.fill(model, lesson, lesson.heads)

    def fill(self, model: Model, lesson: Lesson, heads: np.ndarray) -> Slices[None]:
        def examples(rows: np.ndarray, _: int) -> tuple[np.ndarray, np.ndarray]:
            return self.view(model, lesson.inputs_of(rows)), lesson.rewards[rows, None]

        yield from rebuild(model.ridge, heads, examples)


@dataclass(frozen=True)
class Thompson(RidgeMethod):
    """Thompson sampling from the posterior with its deviations times `alpha`.

    We draw several times and pick among the draws' winners. That is the same policy, and tells the probability.
    """

    draws: ClassVar[bool] = True

    def distribution(
        self, model: Model, view: View, heads: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, int]:
        means, deviations = model.ridge.draw(view, heads, _THOMPSON_DRAWS, rng)
        scores = means + self.alpha * deviations
        winners = scores == scores.max(axis=1, keepdims=True)
        return (winners / winners.sum(axis=1, keepdims=True)).mean(axis=0), 0


@dataclass(frozen=True)
class LinUcb(RidgeMethod):
    """Chu et al. (2011), on inputs of mean square length 1 and a constant. `scale=False` takes numbers as they come."""

    scale: bool = True

    def scales(self) -> bool:
        return self.scale

    def posterior_size(self, width: int) -> int:
        return (width + 1) ** 2

    def view(self, model: Model, inputs: np.ndarray) -> View:
        features = np.ones((len(inputs), inputs.shape[1] + 1))
        features[:, :-1] = inputs / math.sqrt(max(inputs.shape[1], 1)) if self.scale else inputs
        return features

    def fit(self, model: Model, lesson: Lesson, before: Before | None) -> Slices[None]:
        return self.fit_posterior(model, lesson)


@dataclass(frozen=True)
class LinTs(Thompson, LinUcb):
    """Agrawal and Goyal (2013)."""

    alpha: float = setting(0.2, 0.0)


@dataclass
class _Projection(Notes):
    projection: np.ndarray


@dataclass(frozen=True)
class Cbrap(LinUcb):
    """Yu et al. (2017): LinUCB after a Gaussian random projection to `features` dimensions."""

    features: int = setting(50, 1, 256)

    notes: ClassVar[type[Notes]] = _Projection

    def posterior_size(self, width: int) -> int:
        return (self.features + 1) ** 2

    def view(self, model: Model[_Projection], inputs: np.ndarray) -> View:
        return super().view(model, inputs @ model.notes.projection)

    def fit(self, model: Model[_Projection], lesson: Lesson, before: Before | None) -> Slices[None]:
        shape = (model.encoder.width, self.features)
        if before is not None and before.model.notes.projection.shape == shape:
            model.notes = before.model.notes
        else:
            model.notes = _Projection(lesson.rng.standard_normal(shape, np.float32) / math.sqrt(max(shape[0], 1)))
        return self.fit_posterior(model, lesson)
