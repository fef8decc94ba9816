"""Where to start a fit, so that it ends at the right maximum."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import logit

from populace.inverse.evidence.gathering import with_hidden_types
from populace.inverse.formula.estimation import Estimate, estimate
from populace.inverse.formula.likelihood import Problem


def first_fit(problem: Problem, seed: int = 0) -> Estimate | None:
    """The fit against the observed crowd, which needs no equilibrium."""
    problem = replace(problem, crowd="observed")
    plain = replace(problem, instruments=(), learn_discount=False)
    fit = _best_mixture(plain, seed) if problem.hidden_types > 1 else estimate(plain, np.zeros(plain.size))
    if fit is None or not (problem.instruments or problem.learn_discount):
        return fit
    problem, start = replace(problem, evidence=fit.problem.evidence), fit.maximum.estimate
    if problem.learn_discount:
        start = np.insert(start, len(problem.terms), logit(np.clip(problem.discount, 0.01, 0.9999)))
    return estimate(problem, start)


def refit(problem: Problem, near: Estimate, *, tolerance: float = 1e-4, patience: int = 40) -> Estimate | None:
    """Solve `problem`, whose first terms are those of `near`, starting from there.

    Crowds that attract can have unstable equilibria, across which the likelihood breaks up. So an equilibrium fit
    starts with no crowd effect and follows the equilibrium that grows from it.
    """
    extra = len(problem.terms) - len(near.problem.terms)
    start = np.insert(near.maximum.estimate, len(near.problem.terms), np.zeros(extra))
    crowd = problem.crowd_terms
    is_alike = near.solved.is_equilibrium and problem.discount == near.problem.discount and not extra
    climb = partial(estimate, problem, near=near, tolerance=tolerance, patience=patience)
    if problem.held:
        return climb(start)
    if problem.crowd == "observed" or not crowd or (is_alike and not near.maximum.unbounded[crowd].any()):
        found = climb(start)
        if found is not None or problem.crowd == "observed" or not crowd:
            return found
    start[crowd] = 0
    plain = estimate(replace(problem, crowd="observed"), start, tolerance=max(tolerance, 0.3), fixed=crowd)
    return plain and climb(plain.maximum.estimate)


def held_short(stalled: Estimate) -> Estimate | None:
    """Where the likelihood rises for as long as an equilibrium can be followed: the best fit of the other terms.

    The crowd terms are held at the mildest values that fit about as well as those where the climb stalled.
    """
    crowd = stalled.problem.crowd_terms
    if not (crowd and stalled.likelihood.struggles) or stalled.mixture is not None:
        return None
    problem, far = replace(stalled.problem, held=crowd), stalled.maximum.estimate
    plain = estimate(replace(problem, crowd="observed"), np.zeros(len(far)), tolerance=0.3)
    assert plain is not None
    for part in (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.5, 0.9, 1):
        start = (1 - part) * plain.maximum.estimate + part * far
        found = estimate(problem, start, near=stalled if part > 0.1 else None, tolerance=0.01, patience=5)
        if found and found.maximum.converged and found.maximum.log_likelihood > stalled.maximum.log_likelihood - 2:
            return found
    return None


def _best_mixture(problem: Problem, seed: int) -> Estimate | None:
    """The best of several starts, with the types in order of size and the observed crowd split among them."""
    fits = [_from_membership(problem, guess) for guess in _guesses(problem, seed)]
    fits = [fit for fit in fits if fit is not None]
    if not fits:
        return None
    best = max(fits, key=lambda fit: (fit.maximum.converged, fit.maximum.log_likelihood))
    membership = best.membership[:, np.argsort(-best.type_shares, kind="stable")]
    return _from_membership(replace(problem, evidence=with_hidden_types(problem.evidence, membership)), membership)


def _from_membership(problem: Problem, membership: np.ndarray) -> Estimate | None:
    choices = problem.evidence.choices
    shared_out = pl.concat(
        choices.with_columns(pl.col("group") + kind, pl.col("count") * pl.Series(chances))
        for kind, chances in enumerate(membership[choices["agent"].to_numpy()].T)
    )
    known = estimate(replace(problem, hidden_types=1).with_choices(shared_out), np.zeros(problem.size), tolerance=0.5)
    return known and estimate(problem, known.maximum.estimate)


def _guesses(problem: Problem, seed: int) -> list[np.ndarray]:
    """Agents sorted into types by what they mostly choose, by how often they change, and at random."""
    evidence, types = problem.evidence, problem.hidden_types
    assert evidence.agents is not None
    agent, action = (evidence.choices[name].to_numpy() for name in ("agent", "action"))
    habits = np.zeros((evidence.agents, len(evidence.setting.actions)))
    np.add.at(habits, (agent, action), 1)
    records = np.maximum(habits.sum(1), 1)
    habits = habits / records[:, None] - habits.sum(0) / habits.sum()
    leading = habits @ np.linalg.eigh(habits.T @ habits)[1][:, ::-1][:, :2]
    changes = np.bincount(agent[1:], (agent[1:] == agent[:-1]) & (action[1:] != action[:-1]), evidence.agents) / records
    mixed = leading @ np.random.default_rng(seed).normal(size=leading.shape[1])
    guesses = []
    for key in (leading[:, 0], changes, mixed):
        kind = np.argsort(np.argsort(key, kind="stable")) * types // len(key)
        guesses.append(0.8 * np.eye(types)[kind] + 0.2 / types)
    return guesses
