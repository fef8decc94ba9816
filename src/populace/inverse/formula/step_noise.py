"""How noise in an estimated transition moves the coefficients (the correction of Murphy and Topel, 1985)."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from populace.inverse.formula.estimation import Estimate
from populace.inverse.frequencies import NUDGE_SIZE
from populace.stats.choices import Vector
from populace.stats.clusters import Uncertainty


def shifts(fit: Estimate) -> Float[np.ndarray, "D K"]:
    """Where the estimate would move for each of the setting's nudges, at a size of one standard deviation."""
    likelihood, estimate = fit.likelihood, fit.maximum.estimate
    if not fit.problem.evidence.setting.frequencies:
        return np.zeros((0, len(estimate)))
    counts = likelihood.counts(fit.problem.evidence.choices).ravel()
    cells = np.flatnonzero(counts)

    def score(log_policy: np.ndarray) -> Vector:
        model = replace(fit.choices, log_policy=log_policy)
        if fit.mixture is not None:
            return fit.mixture.agent_scores(estimate, model).sum(0)
        [total] = model.summed(cells, counts[cells], np.zeros_like(cells))
        return total if fit.projection is None else total @ fit.projection

    nudged = likelihood.system.nudges(likelihood.coefficients(estimate), fit.discount, fit.solved)
    scores = np.array([score(likelihood.log_policy(solved)) for solved in nudged]) - score(fit.choices.log_policy)
    return scores @ fit.maximum.identification.covariance / NUDGE_SIZE


def widened(uncertainty: Uncertainty, shifts: Float[np.ndarray, "D K"]) -> Uncertainty:
    """Given where an agent is and what it chooses, its next state is a fresh draw. So the two variances add."""
    if not len(shifts):
        return uncertainty
    return replace(uncertainty, std_error=np.sqrt(uncertainty.std_error**2 + (shifts**2).mean(0)))


def with_nudges(covariances: Float[np.ndarray, "C K K"], shifts: Float[np.ndarray, "D K"]) -> np.ndarray:
    """The joint covariances of the coefficients and, after them, of the weight on each nudge."""
    loadings = np.hstack([shifts, np.eye(len(shifts))])
    return np.pad(covariances, [(0, 0), (0, len(shifts)), (0, len(shifts))]) + loadings.T @ loadings / max(
        len(shifts), 1
    )
