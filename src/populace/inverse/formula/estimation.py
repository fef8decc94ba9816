"""Solve a `Problem`: by plain maximum likelihood, with instruments, or as a mixture of hidden types."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from populace.inverse.equilibrium import Solved
from populace.inverse.formula.hidden_types import Mixture
from populace.inverse.formula.likelihood import Likelihood, Problem
from populace.stats.choices import Choices, Curvature, Matrix, Vector, log_likelihood
from populace.stats.identification import identify
from populace.stats.scoring import Evaluation, Maximum, maximise


@dataclass(frozen=True, eq=False)
class Estimate:
    """A maximum, and the model there.

    Attributes:
        projection: With instruments, the map from the likelihood's slopes to those that the estimate rests on.
        mixture: With hidden types, whose shares follow the problem's own parameters in `maximum`.
    """

    problem: Problem
    likelihood: Likelihood
    maximum: Maximum
    solved: Solved
    choices: Choices
    projection: Matrix | None = None
    mixture: Mixture | None = None

    @property
    def coefficients(self) -> Vector:
        return self.maximum.estimate[: len(self.problem.terms)]

    @property
    def discount(self) -> float:
        return self.problem.discount_at(self.maximum.estimate)

    @property
    def membership(self) -> np.ndarray:
        """With hidden types, each agent's chance of being of each."""
        assert self.mixture is not None
        return self.mixture.membership(self.maximum.estimate, self.choices.log_policy)

    @property
    def type_shares(self) -> np.ndarray:
        assert self.mixture is not None
        return np.average(self.membership, axis=0, weights=self.mixture.weights)

    def log_likelihood(self, choices: pl.DataFrame, solved: Solved | None = None) -> float:
        """Of any choices, such as those held out."""
        log_policy = self.likelihood.log_policy(solved or self.solved)
        if self.mixture is not None:
            return Mixture(self.likelihood, choices, self.mixture.origins).log_likelihood(
                self.maximum.estimate, log_policy
            )
        return log_likelihood(log_policy, self.likelihood.counts(choices))


def estimate(
    problem: Problem,
    start: Vector,
    *,
    near: Estimate | None = None,
    tolerance: float = 1e-4,
    patience: int = 40,
    fixed: Sequence[int] = (),
) -> Estimate | None:
    """Climb from `start`. None if the model has no equilibrium there.

    Args:
        near: A related fit, whose equilibrium is the place to start from.
        tolerance: In textbook standard errors.
        patience: How many equilibria may fail or be barely stable before the climb is given up.
        fixed: Parameters that keep their starting values.
    """
    likelihood = Likelihood(problem)
    if near is not None and near.solved.is_equilibrium:
        likelihood.start_near(near.solved.crowds)
    choices = problem.evidence.choices
    counts, scales = likelihood.counts(choices), likelihood.scales
    own = np.delete(np.arange(len(scales)), len(problem.terms) + np.arange(len(problem.instruments)))
    mixture = Mixture.of(likelihood, choices) if problem.hidden_types > 1 else None
    spread = scales[own] if mixture is None else np.append(scales, np.ones(mixture.size))
    free = ~np.isin(np.arange(len(spread)), [*fixed, *problem.held])
    reached: dict[bytes, tuple[Solved, Choices, Matrix | None]] = {}

    def evaluate(parameters: Vector) -> Evaluation:
        solved = likelihood.solve(parameters)
        if solved is None:
            return -np.inf, _never
        log_policy = likelihood.log_policy(solved)

        def curvature() -> Curvature:
            model = likelihood.choices(parameters, solved)
            found = model.curvature(counts) if mixture is None else mixture.curvature(parameters, model)
            projection = None
            if problem.instruments:
                found, projection = _instrumented(found, problem, own, scales)
            if not problem.instruments or len(reached) > 50:
                reached.clear()
            reached[parameters.tobytes()] = solved, model, projection
            return Curvature(found.score * free, found.information * np.outer(free, free), found.magnitude)

        if problem.instruments:
            # There is no likelihood to climb, only equations to meet: the height is how far they are from being met.
            found = curvature()
            return -0.5 * float(np.sum((identify(found, scales[own]).whitener.T @ found.score) ** 2)), lambda: found
        height = log_likelihood(log_policy, counts) if mixture is None else mixture.height(parameters, log_policy)
        return height, curvature

    start = np.append(start, np.zeros(len(spread) - len(start)))
    maximum = maximise(evaluate, start, spread, tolerance=tolerance, give_up=lambda: likelihood.struggles >= patience)
    if maximum is None:
        return None
    if problem.held:
        # The others' errors must allow for not knowing the held terms.
        free[:] = True
        curvature = evaluate(maximum.estimate)[1]()
        maximum = replace(maximum, curvature=curvature, identification=identify(curvature, spread))
        maximum.unbounded[list(problem.held)] = True
    if near is not None:
        # A coefficient that starts at infinity, to all intents, has nowhere left to run.
        stays_far = np.flatnonzero(near.maximum.unbounded[: len(near.problem.terms)])
        vague = maximum.identification.covariance.diagonal() > maximum.estimate**2
        maximum.unbounded[stays_far] |= (vague | ~maximum.identification.identified)[stays_far]
    if maximum.estimate.tobytes() not in reached:
        evaluate(maximum.estimate)[1]()
    return Estimate(problem, likelihood, maximum, *reached[maximum.estimate.tobytes()], mixture)


def _instrumented(full: Curvature, problem: Problem, own: np.ndarray, scales: Vector) -> tuple[Curvature, Matrix]:
    """Two-stage least squares on the slopes: each is replaced by its projection on those that are exogenous.

    An instrument's slope is its expected discounted sum, as if it were a term of the reward.
    """
    endogenous = [index for index, term in enumerate(problem.terms) if term.origin in problem.endogenous]
    trusted = np.delete(np.arange(len(scales)), endogenous)
    among = Curvature(full.score[trusted], full.information[np.ix_(trusted, trusted)], full.magnitude[trusted])
    projection = np.zeros((len(scales), len(own)))
    projection[trusted] = identify(among, scales[trusted]).covariance @ full.information[np.ix_(trusted, own)]
    information = projection.T @ full.information @ projection
    return Curvature(projection.T @ full.score, information, full.magnitude[own]), projection


def _never() -> Curvature:
    raise AssertionError("a point with no likelihood has no curvature")
