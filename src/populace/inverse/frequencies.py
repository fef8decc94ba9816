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
        counts: For each situation, how often each successor followed.
        cells: For each entry of the transition, its flat position in `counts`.
    """

    counts: Float[np.ndarray, "*R C"]
    cells: Int[np.ndarray, "S A B"]

    @property
    def has_noise(self) -> bool:
        return bool((np.count_nonzero(self.counts, axis=-1) > 1).any())


def nudged(transition: Sparse, tables: Sequence[Frequencies], direction: int) -> Sparse:
    """`transition` moved by a draw with the multinomial's covariance."""
    # Saved models name their directions by number, and only the legacy generator's stream never changes.
    generator, chances = np.random.RandomState(direction), np.asarray(transition.probabilities)
    for counts, cells in tables:
        noise = generator.choice([-1.0, 1.0], counts.shape) * np.sqrt(counts)
        relative = noise / np.where(counts > 0, counts, 1) - (noise.sum(-1) / counts.sum(-1))[..., None]
        chances = chances * (1 + NUDGE_SIZE * relative.ravel()[cells])
    return replace(transition, probabilities=chances)
