"""The fit of a formula, from evidence to a model: estimate, error bars, held-out choices and checks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from populace.errors import NotConverged, listing
from populace.inverse import held_out
from populace.inverse.evidence.gathering import with_hidden_types
from populace.inverse.formula import checks, step_noise, verdicts
from populace.inverse.formula.estimation import Estimate, estimate
from populace.inverse.formula.likelihood import Likelihood, Problem
from populace.inverse.formula.search import first_fit, held_short, refit
from populace.inverse.model import Model
from populace.inverse.rewards import FormulaReward
from populace.inverse.setting import Setting
from populace.runtime.display import format_cell
from populace.stats.clusters import Z95, Uncertainty
from populace.stats.coefficients import Coefficient, coefficients

ErrorBars = Callable[[Estimate], tuple[Uncertainty, str]]


def fit_formula(problem: Problem, formula: str, error_bars: ErrorBars, *, run_checks: bool, seed: int) -> Model:
    fit, other = _both_crowds(problem, seed)
    is_discount_lost = problem.learn_discount and not (
        fit.maximum.converged and fit.maximum.identified[problem.size - 1]
    )
    if is_discount_lost:
        fit, other = _both_crowds(replace(problem, learn_discount=False), seed)
    problem, maximum = fit.problem, fit.maximum
    uncertainty, errors = error_bars(fit)
    shifts = step_noise.shifts(fit)
    uncertainty = step_noise.widened(uncertainty, shifts)
    errors += "; noise in the estimated transitions is added" * bool(len(shifts))
    found = coefficients([term.name for term in problem.terms], maximum, uncertainty)
    found = _with_held_terms(found, fit)
    converged, tolerance = maximum.converged, checks.refit_tolerance(fit, uncertainty.std_error)

    parts = held_out.split(problem.evidence, seed)
    made, beside, notes = [], None, []
    if fit.likelihood.system.design.view.size and not problem.instruments:
        made.append(checks.other_crowd(fit, other))
        beside = _beside(problem, found, made[0])
        notes += _crowd_notes(problem, found, made[0], beside)
    shorter = (
        checks.without_last_period(fit, tolerance)
        if converged and (run_checks or (parts and parts.by_period))
        else None
    )
    if shorter is not None and run_checks:
        made += [shorter, *checks.remaining_checks(fit, tolerance)]
        found = verdicts.judge(fit, found, made)
    elif not converged:
        found = [replace(item, std_error=None, robust=False, note="the fit did not converge") for item in found]
    remedies = _remedies(fit, uncertainty)
    found = verdicts.with_weak_instruments(found, remedies.get("instruments", {}).get("strength", {}))
    held = _held_out_likelihood(fit, parts, shorter) if converged and parts else None

    size = problem.size
    details: dict[str, Any] = {"formula": formula, "crowd": problem.crowd, "errors": errors, "other_crowd": beside}
    details |= {"checks": [check.to_dict(len(found)) for check in made] if run_checks else []}
    if is_discount_lost:
        details["discount_estimate"] = {"identified": False, "estimate": None, "interval": None}
    return Model(
        method="formula",
        setting=replace(_final_setting(fit), discount=fit.discount),
        reward=FormulaReward(tuple(problem.terms), fit.coefficients),
        converged=converged,
        log_likelihood=fit.log_likelihood(problem.evidence.choices),
        choices=problem.evidence.sample_size,
        held_out=held_out.scores(problem.evidence, parts, held),
        coefficients=tuple(found),
        covariances=step_noise.with_nudges(uncertainty.covariances[:, :size, :size], shifts[:, :size]),
        blind=_blind(fit),
        variants=tuple(variant for check in made if run_checks and (variant := check.variant())),
        details=details | remedies,
        notes=(*notes, *problem.evidence.notes),
    )


def _both_crowds(problem: Problem, seed: int) -> tuple[Estimate, Estimate | None]:
    """The fit that was asked for, and beside it the one with the other crowd, where the crowd matters."""
    observed = first_fit(problem, seed)
    if observed is None:
        raise NotConverged("The model has no finite values even with all coefficients at zero. Lower the discount.")
    if not observed.likelihood.system.design.view.size or problem.instruments:
        return observed, None
    wanted = replace(observed.problem, crowd="equilibrium")
    equilibrium = refit(wanted, observed)
    if problem.learn_discount and equilibrium is not None:
        observed = refit(observed.problem, equilibrium) or observed
    if problem.crowd == "observed":
        return observed, equilibrium
    if equilibrium is None:
        raise NotConverged(
            "No equilibrium was found, even with no crowd effect in the reward; a game whose transitions jump with "
            "the crowd may have none. Try --crowd observed."
        )
    return (equilibrium if equilibrium.maximum.converged else held_short(equilibrium) or equilibrium), observed


def _with_held_terms(found: list[Coefficient], fit: Estimate) -> list[Coefficient]:
    covariance = fit.maximum.identification.covariance
    for held in fit.problem.held:
        is_tied = covariance[held] ** 2 > 0.8 * covariance[held, held] * covariance.diagonal()
        note = f"moves with {found[held].term}, which has no best value"
        found = [
            replace(item, note=note) if tied and item.identified else item
            for item, tied in zip(found, is_tied, strict=False)
        ]
        note = "has no best value: the likelihood rises for as long as a stable equilibrium can be followed"
        found[held] = replace(found[held], note=note)
    return found


def _blind(fit: Estimate) -> np.ndarray:
    """The directions in which the data do not pin the reward down, each worth about one unit of reward."""
    size, scales = fit.problem.size, fit.likelihood.scales[: fit.problem.size, None]
    blind = np.hstack([fit.maximum.identification.blind[:size] * scales, np.eye(size)[:, fit.maximum.unbounded[:size]]])
    blind = blind[:, np.abs(blind).max(0, initial=0) > 0]
    return blind / np.abs(blind).max(0, initial=0) / scales


def _final_setting(fit: Estimate) -> Setting:
    evidence = fit.problem.evidence
    return evidence.setting if fit.mixture is None else with_hidden_types(evidence, fit.membership).setting


def _held_out_likelihood(fit: Estimate, parts: held_out.Split, shorter: checks.Check | None) -> float | None:
    if not parts.by_period:
        trained = estimate(fit.problem.with_choices(parts.train), fit.maximum.estimate, near=fit, tolerance=0.05)
        return trained.log_likelihood(parts.test) if trained is not None and trained.maximum.converged else None
    if shorter is None or shorter.fit is None:
        return None
    # The coefficients come from before the last period; the covariates, which its choosers knew, go on to it.
    solved = Likelihood(fit.problem).solve(shorter.fit.maximum.estimate)
    return None if solved is None else fit.log_likelihood(parts.test, solved)


def _beside(problem: Problem, found: Sequence[Coefficient], check: checks.Check) -> dict[str, Any]:
    estimates = check.to_dict(len(found))["estimates"]
    estimates = np.full(len(found), np.nan) if estimates is None else estimates
    return {
        "crowd": "observed" if problem.crowd == "equilibrium" else "equilibrium",
        "coefficients": [{"term": item.term, "estimate": value} for item, value in zip(found, estimates, strict=True)],
        "disagree": [
            item.term
            for index, item in sorted(enumerate(found), key=lambda pair: not problem.terms[pair[0]].reads_crowd)
            if item.estimate is not None
            and check.std_error is not None
            and verdicts.disagrees(item, estimates[index], float(check.std_error[index]))
        ],
    }


def _crowd_notes(
    problem: Problem, found: Sequence[Coefficient], check: checks.Check, beside: dict[str, Any]
) -> list[str]:
    if check.fit is None:
        return [f"There is no estimate {check.name} to compare, as that fit did not converge."]
    pairs = [
        f"{item.term} is {format_cell(item.estimate)} with the {problem.crowd} crowd and "
        f"{format_cell(other['estimate'])} {check.name}"
        for term, item, other in zip(problem.terms, found, beside["coefficients"], strict=True)
        if term.reads_crowd and item.estimate is not None
    ]
    verdict = "The two crowds agree, though that alone does not rule out unseen trends."
    if beside["disagree"]:
        cause = check.remark or "the model does not explain how the crowd itself moved"
        verdict = f"The two crowds disagree on {listing(beside['disagree'], 4)}: {cause}."
    return [" ".join([*(f"{pair}." for pair in pairs[:4]), verdict])]


def _remedies(fit: Estimate, uncertainty: Uncertainty) -> dict[str, Any]:
    problem, found = fit.problem, {}
    if problem.learn_discount:
        margin = Z95 * uncertainty.std_error[len(problem.terms)]
        ends = [problem.discount_at(fit.maximum.estimate + sign * margin) for sign in (-1, 1)]
        found["discount_estimate"] = {"identified": True, "estimate": fit.discount, "interval": ends}
    if fit.mixture is not None:
        found["hidden_type_shares"] = fit.type_shares
    if problem.instruments:
        plain = fit.choices.curvature(fit.likelihood.counts(problem.evidence.choices)).information
        size = len(problem.terms)
        least = np.linalg.pinv(plain[:size, :size], hermitian=True).diagonal()
        strength = least / np.maximum(fit.maximum.identification.covariance.diagonal()[:size], 1e-300)
        found["instruments"] = {
            "terms": list(dict.fromkeys(term.origin for term in problem.instruments)),
            "strength": {
                term.name: strength[index] * fit.maximum.identified[index]
                for index, term in enumerate(problem.terms)
                if term.origin in problem.endogenous
            },
        }
    return found
