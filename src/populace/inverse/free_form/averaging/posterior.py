"""Bayesian averaging over which parts a linear model has, and how large they are.

The coefficients of a part are independent normals with one scale, which may be zero. With the log-likelihood taken as
quadratic the coefficients integrate out, so a Gibbs sampler needs to visit only the scales.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg import cho_solve, solve_triangular

from populace.stats.choices import Matrix, Vector

SCALES = np.array([0, 0.03, 0.1, 0.3, 1, 3, 10])
"""In units of the noise in choices."""

_SCALE_CHANCES = np.array([0.05, 0.15, 0.25, 0.3, 0.2, 0.05])
_BURN_IN = 4

Scales = Float[np.ndarray, "B"]


class Prior(NamedTuple):
    columns: Int[np.ndarray, "J"]
    chance: float
    lean: Float[np.ndarray, "J"]  # The mean, in units of the scale.
    capped: bool  # Whether to rule out scales at which a coefficient that leans below zero comes out above it.


@dataclass(frozen=True, eq=False)
class Posterior:
    """For the log-likelihood `pull @ x - x @ information @ x / 2`."""

    priors: Sequence[Prior]
    information: Matrix
    pull: Vector

    def sample_scales(self, start: Scales, sweeps: int, rng: np.random.Generator) -> Float[np.ndarray, "N B"]:
        scales, kept = start.copy(), []
        for _ in range(_BURN_IN + sweeps):
            for part, luck in enumerate(rng.gumbel(size=(len(scales), len(SCALES)))):
                if not self.priors[part].chance:
                    continue
                trial = scales.copy()
                odds = self._log_odds(scales, part)
                trial[part] = SCALES[np.argmax(odds + luck[: len(odds)])]
                if trial[part] != scales[part] and self._excess(trial) <= self._excess(scales):
                    scales = trial
            kept.append(scales.copy())
        return np.array(kept[_BURN_IN:])

    def mean(self, samples: Float[np.ndarray, "N B"]) -> Vector:
        return np.mean([self.given(scales) for scales in samples], 0)

    def given(self, scales: Scales, rng: np.random.Generator | None = None) -> Vector:
        """The coefficients' mean at these scales or, with `rng`, a draw."""
        active, size, root, pull = self._standardised(scales)
        found = cho_solve((root, True), pull, check_finite=False) if len(active) else pull
        if rng is not None and len(active):
            found = found + solve_triangular(root.T, rng.normal(size=len(active)), check_finite=False)
        coefficients = np.zeros(len(self.pull))
        coefficients[active] = size * found
        return coefficients

    def _standardised(self, scales: Scales) -> tuple[np.ndarray, Vector, Matrix, Vector]:
        """In units of their scales: the Cholesky factor of the active coefficients' precision, and their pull."""
        size = scales[self._part_of]
        active = np.flatnonzero(size)
        size = size[active]
        precision = self.information[active][:, active] * size * size[:, None]
        precision.flat[:: len(active) + 1] += 1 + 1e-12 * precision.diagonal()
        return active, size, np.linalg.cholesky(precision), size * self.pull[active] + self._leans[active]

    def _excess(self, scales: Scales) -> float:
        return self.given(scales)[self._capped].max(initial=0) if scales[self._part_of][self._capped].any() else 0.0

    def _log_odds(self, scales: Scales, part: int) -> Float[np.ndarray, "levels"]:
        """Of each of one part's possible scales, given those of the others.

        A part that leans never has the largest, which would swamp the mean wherever the choices are silent on it.
        """
        columns, chance, lean, _ = self.priors[part]
        active, size, root, pull = self._standardised(np.where(np.arange(len(scales)) == part, 0, scales))
        rows = self.information[columns]
        links = np.column_stack([(rows[:, active] * size).T, pull])
        links = solve_triangular(root, links, lower=True, check_finite=False) if len(active) else links
        explained = links.T @ links
        strengths, directions = np.linalg.eigh(rows[:, columns] - explained[:-1, :-1])
        own = (self.pull[columns] - explained[:-1, -1]) @ directions
        precision = 1 + SCALES[:, None] ** 2 * np.maximum(strengths, 0)
        pulled = SCALES[:, None] * own + lean @ directions
        evidence = 0.5 * (pulled**2 / precision - np.log(precision)).sum(1)
        odds = evidence + np.log(np.append(1 - chance, chance * _SCALE_CHANCES))
        return odds[:-1] if lean.any() else odds

    @cached_property
    def _part_of(self) -> Int[np.ndarray, "K"]:
        return np.repeat(np.arange(len(self.priors)), [len(prior.columns) for prior in self.priors])

    @cached_property
    def _leans(self) -> Vector:
        return np.concatenate([prior.lean for prior in self.priors])

    @cached_property
    def _capped(self) -> Bool[np.ndarray, "K"]:
        return np.concatenate([prior.capped & (prior.lean < 0) for prior in self.priors])
