"""A few hidden types of agent, as a finite mixture over whole histories.

An agent's chance of each type depends on where it is first seen, since tastes have already had a part in that.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from jaxtyping import Float, Int
from scipy import sparse
from scipy.special import log_softmax, logsumexp, softmax

from populace.inverse.formula.likelihood import Likelihood
from populace.stats.choices import Choices, Curvature, Vector
from populace.stats.identification import identify

_PSEUDO_AGENTS = 0.1  # Of each type at each starting place, which keeps a share of zero from running off to infinity.


@dataclass(frozen=True, eq=False)
class Mixture:
    """The parameters are the problem's own, then for each place the log-odds of each type but the first."""

    likelihood: Likelihood
    choices: pl.DataFrame
    origins: Int[np.ndarray, "agents"]  # Where each of the panel's agents is first seen.

    @classmethod
    def of(cls, likelihood: Likelihood, choices: pl.DataFrame) -> "Mixture":
        evidence = likelihood.problem.evidence
        assert evidence.rows is not None
        first = evidence.rows.filter(pl.col("agent").is_first_distinct())["state"].to_numpy()
        return cls(likelihood, choices, evidence.setting.place_of[first])

    @property
    def types(self) -> int:
        return self.likelihood.problem.hidden_types

    @property
    def size(self) -> int:
        return len(self.likelihood.problem.evidence.setting.places) * (self.types - 1)

    def log_likelihood(self, parameters: Vector, log_policy: np.ndarray) -> float:
        return float(self.weights @ logsumexp(self._log_joint(parameters, log_policy), axis=1))

    def height(self, parameters: Vector, log_policy: np.ndarray) -> float:
        return self.log_likelihood(parameters, log_policy) + _PSEUDO_AGENTS * float(self._log_prior(parameters).sum())

    def membership(self, parameters: Vector, log_policy: np.ndarray) -> Float[np.ndarray, "agents H"]:
        """Each agent's chance of being of each type, given its history."""
        return softmax(self._log_joint(parameters, log_policy), axis=1)

    def weighted_counts(self, membership: np.ndarray) -> np.ndarray:
        """The choices, each shared out among the types."""
        counts = np.zeros(int(np.prod(self.likelihood.shape)))
        counts[self._cells] = self._histories[0].T @ (self.weights[:, None] * membership)
        return counts.reshape(self.likelihood.shape)

    def agent_scores(self, parameters: Vector, model: Choices) -> Float[np.ndarray, "agents K"]:
        membership = self.membership(parameters, model.log_policy)
        return self.weights[:, None] * np.einsum("nh,hnk->nk", membership, self._scores_by_type(parameters, model))

    def curvature(self, parameters: Vector, model: Choices) -> Curvature:
        """The observed information by Louis's identity, with negative curvature turned round to keep steps uphill."""
        membership, prior = self.membership(parameters, model.log_policy), np.exp(self._log_prior(parameters))
        known = model.curvature(self.weighted_counts(membership))
        own, size = model.size, model.size + self.size
        complete = np.zeros((size, size))
        complete[:own, :own] = known.information
        agents = np.bincount(self.origins, self.weights, len(prior)) + _PSEUDO_AGENTS * self.types
        for place, chances in enumerate(prior[:, 1:]):
            block = slice(own + place * len(chances), own + (place + 1) * len(chances))
            complete[block, block] = agents[place] * (np.diag(chances) - np.outer(chances, chances))

        scores = self._scores_by_type(parameters, model)
        mean = np.einsum("nh,hnk->nk", membership, scores)
        spread = ((scores - mean) * np.sqrt(self.weights * membership.T)[..., None]).reshape(-1, size)
        score = self.weights @ mean
        score[own:] += _PSEUDO_AGENTS * (1 - self.types * prior[:, 1:]).ravel()
        magnitude = np.append(known.magnitude, complete.diagonal()[own:])

        scales = np.append(self.likelihood.scales, np.ones(self.size))
        whitener = identify(Curvature(score, complete, magnitude), scales).whitener
        missing, directions = np.linalg.eigh(whitener.T @ (spread.T @ spread) @ whitener)
        root = complete @ whitener @ directions * np.sqrt(np.abs(1 - missing))
        return Curvature(score, root @ root.T, magnitude)

    @cached_property
    def weights(self) -> Float[np.ndarray, "agents"]:
        """Each agent's survey weight; zero for one with no choices here."""
        agents = self.choices["agent"].to_numpy()
        totals = np.bincount(agents, self.choices["count"].to_numpy(), len(self.origins))
        return totals / np.maximum(np.bincount(agents, minlength=len(self.origins)), 1)

    @cached_property
    def _histories(self) -> tuple[sparse.csr_array, np.ndarray]:
        """How often each agent made the choice of each visited cell, and those cells for the first type."""
        cells, position = np.unique(self.likelihood.cells(self.choices), return_inverse=True)
        entries = (np.ones(len(position)), (self.choices["agent"].to_numpy(), position))
        return sparse.csr_array(entries, shape=(len(self.origins), len(cells))), cells

    @property
    def _cells(self) -> Int[np.ndarray, "visited H"]:
        return self._histories[1][:, None] + np.arange(self.types) * int(np.prod(self.likelihood.shape[-2:]))

    def _log_prior(self, parameters: Vector) -> Float[np.ndarray, "P H"]:
        return log_softmax(np.pad(parameters[-self.size :].reshape(-1, self.types - 1), ((0, 0), (1, 0))), axis=1)

    def _log_joint(self, parameters: Vector, log_policy: np.ndarray) -> Float[np.ndarray, "agents H"]:
        return self._log_prior(parameters)[self.origins] + self._histories[0] @ log_policy.ravel()[self._cells]

    def _scores_by_type(self, parameters: Vector, model: Choices) -> Float[np.ndarray, "H agents K"]:
        prior = np.exp(self._log_prior(parameters))
        starts_at = np.eye(len(prior))[self.origins]
        scores = []
        for kind, cells in enumerate(self._cells.T):
            surprise = (np.eye(self.types)[kind] - prior[self.origins])[:, 1:]
            of_shares = (starts_at[:, :, None] * surprise[:, None, :]).reshape(len(surprise), -1)
            scores.append(np.hstack([self._histories[0] @ model.centred(cells), of_shares]))
        return np.array(scores)
