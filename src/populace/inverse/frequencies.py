"""Transitions that are a file's own frequencies, and so are known only up to sampling noise.

Error bars follow that noise along `NUDGES` random directions: each is a small change of the transition, and the mean
square of what they do to any figure is that figure's variance from this source.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from populace.core.transitions import Sparse

NUDGES = 32
NUDGE_SIZE = 1e-3
"""In standard deviations: small enough to act linearly, and large enough to show above a solver's tolerance."""


class Frequencies(NamedTuple):
    """A table of counted steps, whose chances are factors of a transition's.

    Attributes:
        counts: For each situation, how often each successor followed; by type, if types move differently.
        cells: For each entry of the transition, its flat position in one type's `counts`.
    """

    counts: Float[np.ndarray, "#Y V C B"]
    cells: Int[np.ndarray, "S A B"]

    @property
    def has_noise(self) -> bool:
        return bool((np.count_nonzero(self.counts, axis=-1) > 1).any())

    def scaled(self, transition: Sparse, factors: Float[np.ndarray, "#Y V C B"]) -> Sparse:
        """`transition`, with this table's chances multiplied by `factors`."""
        spread = factors.reshape(len(factors), -1)[:, self.cells]
        return replace(transition, probabilities=transition.probabilities * (spread if len(spread) > 1 else spread[0]))


def shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)


def ratio(counts: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The chances of `counts` over those of `usual`."""
    return shares(counts) / np.where(usual > 0, shares(usual), 1)


def nudged(transition: Sparse, tables: Sequence[Frequencies], direction: int) -> Sparse:
    """`transition` moved by a draw with the multinomial's covariance."""
    # Saved models name their directions by number, and only the legacy generator's stream never changes.
    generator = np.random.RandomState(direction)
    for table in tables:
        noise = generator.choice([-1.0, 1.0], table.counts.shape) * np.sqrt(table.counts)
        change = noise / np.where(table.counts > 0, table.counts, 1) - (noise.sum(-1) / table.counts.sum(-1))[..., None]
        transition = table.scaled(transition, 1 + NUDGE_SIZE * change)
    return transition
