"""The likelihood of choices among links."""

import numpy as np
from scipy import special

from populace.stats.choices import Choices, Slopes
from populace.stats.scoring import Evaluation, Maximum, maximise


class Logit:
    """A conditional logit in which option 0 was chosen."""

    def __init__(self, features: np.ndarray, available: np.ndarray) -> None:
        # Differences from the chosen option, with rounding removed: equal gains must not look like information.
        differences = (features - features[:, :1]) * available[..., None]
        self.features, self.available = np.where(np.abs(differences) < 1e-12, 0, differences), available
        self.counts = np.zeros(available.shape)
        self.counts[:, 0] = 1

    def at(self, estimate: np.ndarray) -> Choices:
        log_policy = special.log_softmax(np.where(self.available, self.features @ estimate, -np.inf), axis=1)
        return Choices(log_policy, [Slopes(self.features, np.arange(len(estimate)))], len(estimate))

    def part(self, rows: np.ndarray) -> "Logit":
        return Logit(self.features[rows], self.available[rows])

    def maximum(self) -> Maximum:
        def evaluate(estimate: np.ndarray) -> Evaluation:
            choices = self.at(estimate)
            return float(choices.log_policy[:, 0].sum()), lambda: choices.curvature(self.counts)

        sizes = self.features[self.available].std(axis=0)
        found = maximise(evaluate, np.zeros(len(sizes)), np.where(sizes > 0, sizes, 1.0))
        assert found is not None  # Uniform choice always has a likelihood.
        return found

    def held_out_loss(self, fold: np.ndarray) -> float:
        """The mean log loss of each fold's choices, at the estimate from the other folds."""
        if len(np.unique(fold)) < 2:
            return np.nan
        held = (fold == number for number in np.unique(fold))
        fits = (self.part(rows).at(self.part(~rows).maximum().estimate) for rows in held)
        return -sum(float(choices.log_policy[:, 0].sum()) for choices in fits) / len(fold)
