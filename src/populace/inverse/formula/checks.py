"""A fit tries to break itself: it is run again under other assumptions, and each term must survive them all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from populace.errors import InputError
from populace.expressions import parse
from populace.inverse.formula.error_bars import default_errors
from populace.inverse.formula.estimation import Estimate
from populace.inverse.formula.likelihood import Problem
from populace.inverse.formula.memory import measure_memory, unusual_pasts
from populace.inverse.formula.search import refit
from populace.inverse.refits import side_by_side
from populace.inverse.rewards import FormulaReward, Variant
from populace.inverse.setting import TIME
from populace.inverse.terms import expand
from populace.runtime.progress import track

_PATIENCE = 2
_MOST_TRENDS = 200
CROWD_NOISE = 3.0


@dataclass(frozen=True)
class Check:
    """One way of trying to break a fit.

    Attributes:
        name: Reads on from "the estimate ...", as in "at a discount of 0.9".
        fit: None if the check could not be made; `remark` then says why.
        counts: Whether a change under it is held against a term.
        std_error: The errors by which a change is judged, where they are not the fit's own.
    """

    name: str
    fit: Estimate | None
    remark: str = ""
    counts: bool = True
    std_error: np.ndarray | None = None
    is_trend: bool = False
    found_memory: bool = False

    def to_dict(self, terms: int) -> dict[str, Any]:
        estimates = None
        if self.fit is not None:
            estimates = np.where(self.fit.maximum.identified, self.fit.maximum.estimate, np.nan)[:terms]
        return {"check": self.name, "estimates": estimates, "remark": self.remark}

    def variant(self) -> Variant | None:
        if self.fit is None or not self.counts:
            return None
        return Variant(
            self.name, FormulaReward(tuple(self.fit.problem.terms), self.fit.coefficients), self.fit.discount
        )


def refit_tolerance(fit: Estimate, std_error: np.ndarray) -> float:
    """A refit need only be good to a small part of the real errors, which may be many textbook ones."""
    known = fit.maximum.identified & np.isfinite(std_error)
    inflation = std_error[known] / np.sqrt(fit.maximum.identification.covariance.diagonal()[known])
    return 0.05 * max(1.0, float(inflation.min()) if known.any() else 1.0)


def other_crowd(fit: Estimate, other: Estimate | None) -> Check:
    """The two crowds side by side. Noise in a small observed crowd biases that estimate: no fault of the fit's."""
    name = f"with the {'observed' if fit.solved.is_equilibrium else 'equilibrium'} crowd"
    if other is None or not other.maximum.converged:
        return Check(name, None, f"not checked {name}: the fit did not converge")
    # Both fits meet the same shocks, so these cannot excuse a gap between them.
    textbook = np.sqrt(other.maximum.identification.covariance.diagonal())
    if fit.solved.is_equilibrium and crowd_misfit(fit) < CROWD_NOISE:
        remark = "the observed crowd differs from the equilibrium only by sampling noise, which biases its estimate"
        return Check(name, other, remark, counts=False, std_error=textbook)
    return Check(name, other, std_error=textbook)


def without_last_period(fit: Estimate, tolerance: float) -> Check:
    name, problem = "without the last period", fit.problem
    choices = problem.evidence.choices.filter(pl.col("time") < pl.max("time"))
    if not choices.height:
        return Check(name, None, f"not checked {name}: there is only one period")
    last = int(choices["time"].to_numpy().max()) + problem.evidence.setting.moves
    return _rerun(name, replace(problem.with_choices(choices), last_period=last), fit, tolerance)


def remaining_checks(fit: Estimate, tolerance: float) -> list[Check]:
    jobs: list[Callable[[], Check]] = [partial(_trends, fit, tolerance)]
    for discount in () if fit.problem.learn_discount else _other_discounts(fit.discount):
        problem = replace(fit.problem, discount=discount)
        jobs.append(partial(_rerun, f"at a discount of {discount:.6g}", problem, fit, tolerance))
    evidence = fit.problem.evidence
    for name, transition in evidence.other_transitions.items():
        changed = replace(evidence, setting=replace(evidence.setting, transition=transition))
        jobs.append(partial(_rerun, name, replace(fit.problem, evidence=changed), fit, tolerance))
    jobs.append(partial(_memory, fit, tolerance))
    if "duration" in evidence.setting.variables:
        jobs.append(partial(_later_spells, fit, tolerance))
    return list(track(side_by_side(jobs, fit.solved.log_policy.size), "Checks", total=len(jobs)))


def _rerun(name: str, problem: Problem, fit: Estimate, tolerance: float, *, own_errors: bool = False) -> Check:
    try:
        found = refit(problem, fit, tolerance=tolerance, patience=_PATIENCE)
    except InputError as error:
        return Check(name, None, f"not checked {name}: {error}")
    if found is None or not (found.maximum.converged or found.likelihood.struggles >= _PATIENCE):
        return Check(name, None, f"not checked {name}: the fit did not converge")
    remark = (
        "" if found.maximum.converged else f"the fit {name} was stopped early, where the equilibrium turns unstable"
    )
    return Check(name, found, remark, std_error=default_errors(found)[0].std_error if own_errors else None)


def _trends(fit: Estimate, tolerance: float) -> Check:
    name, setting = "with a trend for each state", fit.problem.evidence.setting
    if not varies_along(fit)[:, TIME].any():
        return Check(name, None, "no term changes over time, so no trend can pass for one", is_trend=True)
    if len(setting.places) > _MOST_TRENDS or setting.choosing_periods < 3:
        return Check(name, None, f"trends need three periods and at most {_MOST_TRENDS} states", is_trend=True)
    labels = setting.times
    first, last = (0, len(labels) - 1) if isinstance(labels[0], str) else (labels[0], labels[-1])
    trend = parse(f"C(state) * (time - {(float(first) + float(last)) / 2!r}) / {float(last) - float(first)!r}")
    problem = replace(fit.problem, terms=[*fit.problem.terms, *expand([trend], setting)])
    # Trends widen the errors severalfold, and this fit is judged by its own.
    return replace(_rerun(name, problem, fit, 4 * tolerance, own_errors=True), is_trend=True)


def _memory(fit: Estimate, tolerance: float) -> Check:
    evidence = fit.problem.evidence
    name = "among newcomers to a state" if evidence.setting.moves else "after an unusual choice"
    memory = None if evidence.lagged is None or fit.mixture is not None else measure_memory(evidence.lagged)
    if memory is None or evidence.lagged is None:
        cause = "hidden types already allow for it" if fit.mixture is not None else "it needs agents with varied pasts"
        return Check("memory", None, f"memory was not tested: {cause}")
    remark = f"the odds of repeating one's past are {memory.odds:.3g} times those of others (p = {memory.p_value:.2g})"
    if not memory.found:
        return Check("memory", None, f"there is no clear memory beyond the state: {remark}")
    check = _rerun(name, fit.problem.with_choices(unusual_pasts(evidence.lagged)), fit, tolerance, own_errors=True)
    return replace(check, remark=f"agents remember more than their state: {remark}", found_memory=True)


def _later_spells(fit: Estimate, tolerance: float) -> Check:
    """A first record counts as the start of a spell, though the agent may have been there for years."""
    name, evidence = "without each agent's first spell", fit.problem.evidence
    place = pl.lit(pl.Series(evidence.setting.place_of)).gather("state")
    choices = evidence.choices.with_columns(place=place).filter(pl.col("place").rle_id().over("agent") > 0)
    if not choices.height:
        return Check(name, None, f"not checked {name}: nobody chooses in a second one")
    return _rerun(name, fit.problem.with_choices(choices), fit, tolerance, own_errors=True)


def _other_discounts(discount: float) -> tuple[float, float]:
    """Agents who look half as far ahead, and five times as far: 0.9 and 0.99 beside 0.95."""
    if discount == 1:
        return 0.95, 0.99
    return (0.5 if discount == 0 else max(0.0, 2 * discount - 1)), 1 - (1 - discount) / 5


def varies_along(fit: Estimate) -> np.ndarray:
    """For each term, whether it differs along each of the five axes."""
    varies = np.zeros((len(fit.likelihood.scales), 5), bool)
    for values, columns in fit.likelihood.system.design.features(fit.solved.crowds):
        varies[columns] = np.array(values.shape[:5]) > 1
    return varies[: len(fit.problem.terms)]


def crowd_misfit(fit: Estimate) -> float:
    """Pearson's dispersion of the observed crowd about the equilibrium: near 1 if only sampling parts them."""
    setting = fit.problem.evidence.setting
    periods = setting.choosing_periods
    observed, expected = (setting.by_place(mass[:, 1:periods].sum(2)) for mass in (setting.mass, fit.solved.mass))
    people = fit.problem.evidence.sample_size / (setting.mass[:, :periods].sum((1, 2, 3)) @ setting.populations)
    scale = (people * setting.populations)[:, None, None]
    counted = setting.seen[:, 1:periods, None] & (expected * scale > 1)
    if not counted.any():
        return np.inf
    return float((((observed - expected) ** 2 * scale)[counted] / expected[counted]).mean())
