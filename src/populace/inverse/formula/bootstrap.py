"""Error bars from refits."""

from functools import partial

import numpy as np
import polars as pl

from populace.errors import InputError, NotConverged
from populace.inverse.formula.clusterings import Clusterable, numbered, one_cluster
from populace.inverse.formula.estimation import Estimate, estimate
from populace.inverse.formula.likelihood import Problem
from populace.runtime.parallel import parallel_map
from populace.runtime.precision import in_float64
from populace.runtime.progress import track
from populace.stats.choices import Vector
from populace.stats.clusters import (
    Sandwich,
    Uncertainty,
    clustered,
)

_TOLERANCE = 0.05  # In textbook standard errors. It adds under a quarter of a percent to a variance.


def bootstrap(
    fit: Estimate, columns: dict[str, str], draws: int, seed: int, scheduler: str | None
) -> tuple[Uncertainty, str]:
    """Refit with a random weight on each cluster. Unlike resampling, this never drops a state from the data."""
    evidence, setting = fit.problem.evidence, fit.problem.evidence.setting
    columns = columns or ({"state": "place"} if evidence.agents is None else {"agent": "block"})
    if len(columns) > 1:
        raise InputError("The bootstrap takes one column to cluster by. Keep the one that matters most.")
    [(name, column)] = columns.items()
    keys = {"place": setting.place_of[evidence.choices["state"]], "type": setting.type_of[evidence.choices["group"]]}
    cluster = numbered([keys[column] if column in keys else evidence.choices[column]])
    clusters = int(cluster.max()) + 1
    if clusters < 2:
        raise one_cluster(name)
    weights = np.random.default_rng(seed).exponential(size=(draws, clusters))
    weights /= weights.mean(1, keepdims=True)
    refit = partial(_reweighted, fit.problem, fit.maximum.estimate, cluster)
    jobs = list(zip(weights, _first_steps(fit, cluster, weights), strict=True))
    outcomes = parallel_map(refit, jobs, scheduler=scheduler)
    found = np.array([item for item in track(outcomes, "Bootstrap", total=draws) if item is not None])
    if len(found) < 0.9 * draws:
        raise NotConverged(f"Only {len(found)} of {draws} bootstrap fits converged. Use --errors default.")
    size = found.shape[1]
    # Exponential weights shrink a variance by (clusters - 1) / (clusters + 1).
    bias, freedom = np.full(size, (clusters - 1) / (clusters + 1)), np.full(size, clusters - 1.0)
    spread = Sandwich(np.atleast_2d(np.cov(found.T)), bias, freedom, clusters)
    return clustered({name: spread}), f"bootstrap of {len(found)} fits, by {name} ({clusters:,} clusters)"


def _first_steps(fit: Estimate, cluster: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each refit's first step of scoring, which the fit's own slopes give for all at once."""
    if fit.mixture is not None or fit.problem.held:
        return np.zeros((len(weights), len(fit.maximum.estimate)))
    choices = fit.problem.evidence.choices
    scores = Clusterable(fit).summed(fit.likelihood.cells(choices), choices["count"].to_numpy(), cluster)
    return weights @ scores @ fit.maximum.identification.covariance * fit.maximum.identified


@in_float64
def _reweighted(problem: Problem, start: Vector, cluster: np.ndarray, job: tuple[np.ndarray, Vector]) -> Vector | None:
    weights, step = job
    problem = problem.with_choices(problem.evidence.choices.with_columns(pl.col("count") * pl.Series(weights[cluster])))
    for first in (start + step, start)[: 1 + step.any()]:
        found = estimate(problem, first, tolerance=_TOLERANCE)
        if found is not None and found.maximum.converged:
            return found.maximum.estimate
    return None
