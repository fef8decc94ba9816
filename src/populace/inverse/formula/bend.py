"""Wider errors where the likelihood is lopsided.

An equilibrium responds to a crowd term as 1 / (edge - coefficient) does. In a small sample an estimate that falls
towards the edge therefore looks far surer than it is.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from populace.inverse.formula.estimation import Estimate
from populace.stats.clusters import Z95, Uncertainty
from populace.stats.identification import identify

_MOST_TERMS = 4
_MOST_BEND = 0.75  # Past it the interval is far from symmetric, and a wider one would say no more.


def allowing_for_bend(fit: Estimate, uncertainty: Uncertainty) -> Uncertainty:
    """Measure the errors again at both ends of each crowd term's interval, and widen those that grow there.

    If an error grows by (1 + bend) squared, the likelihood's own interval is 1 / (1 - bend) times longer on that side,
    and has no end from a bend of 1. For such a curve, the root of that factor keeps a symmetric interval near 95%.
    """
    problem, maximum = fit.problem, fit.maximum
    crowd = [index for index in problem.crowd_terms if maximum.identified[index]]
    if not (crowd and fit.solved.is_equilibrium and maximum.converged) or fit.mixture is not None:
        return uncertainty
    covariance, counts = maximum.identification.covariance, fit.likelihood.counts(problem.evidence.choices)
    bend, open_side = np.zeros(len(covariance)), {}
    for index in crowd[:_MOST_TERMS]:
        for side, sign in (("lower", -1), ("upper", 1)):
            end = maximum.estimate + sign * Z95 * covariance[index] / np.sqrt(covariance[index, index])
            likelihood = copy(fit.likelihood)
            if (solved := likelihood.solve(end)) is None:
                continue
            there = identify(likelihood.choices(end, solved).curvature(counts), fit.likelihood.scales).covariance
            found = (there.diagonal() / np.maximum(covariance.diagonal(), 1e-300)) ** 0.25 - 1
            bend = np.maximum(bend, found)
            open_side |= {index: side} if found[index] >= 1 else {}
    return replace(
        uncertainty, std_error=uncertainty.std_error / np.sqrt(1 - np.minimum(bend, _MOST_BEND)), open_side=open_side
    )
