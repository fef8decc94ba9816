"""Which terms survive the checks, and why the others do not."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from populace.inverse.formula.checks import CROWD_NOISE, Check, crowd_misfit, varies_along
from populace.inverse.formula.estimation import Estimate
from populace.inverse.setting import ACTION, STATE, TIME
from populace.inverse.terms import Term
from populace.runtime.display import format_cell
from populace.stats.clusters import Z95
from populace.stats.coefficients import Coefficient

_LARGE_CHANGE = 0.5
_WEAK = 0.02  # The part of a term's information that its instruments keep.


def judge(fit: Estimate, coefficients: Sequence[Coefficient], checks: Sequence[Check]) -> list[Coefficient]:
    """Mark each term as robust or not, with its range and the reasons."""
    varies = varies_along(fit)
    judged = []
    for index, item in enumerate(coefficients):
        if item.estimate is None:
            judged.append(item)
            continue
        term, made = fit.problem.terms[index], [check for check in checks if check.fit is not None and check.counts]
        if "time" in term.expression.names or fit.problem.evidence.setting.columns.get("time") in term.expression.names:
            made = [check for check in made if not check.is_trend]
        reasons = [reason for check in made if (reason := _objection(check, index, item, term, varies[index, TIME]))]
        reasons += [f"it {item.note}"] if item.note else []
        if varies[index, STATE] and varies[index, ACTION] and any(check.found_memory for check in checks):
            reasons.append("agents remember more than their state, so hidden tastes or duration may pass for this term")
        if term.reads_crowd and fit.likelihood.on_edge:
            reasons.append("the equilibrium is barely stable there, so the fit leans on a knife edge")
        reasons += [doubt for check in checks if term.reads_crowd and check.is_trend and (doubt := _drift_doubt(check))]
        values = [item.estimate]
        values += [
            float(c.fit.coefficients[index]) for c in made if c.fit is not None and c.fit.maximum.identified[index]
        ]
        judged.append(replace(item, robust=not reasons, range=(min(values), max(values)), note="; ".join(reasons)))
    return judged


def with_weak_instruments(coefficients: Sequence[Coefficient], strengths: Mapping[str, float]) -> list[Coefficient]:
    """A normal interval misleads there, so such a term is not robust, with or without the checks."""

    def doubted(item: Coefficient) -> Coefficient:
        if item.estimate is None or strengths.get(item.term, 1) >= _WEAK:
            return item
        note = "; ".join(filter(None, [item.note, "its instruments are weak"]))
        return replace(item, robust=False, range=item.range or (item.estimate, item.estimate), note=note)

    return list(map(doubted, coefficients))


def disagrees(item: Coefficient, other: float, noise: float | None = None) -> bool:
    """Whether `other` is off by more than half of the estimate, and by more than its error, or `noise` allows."""
    assert item.estimate is not None
    return abs(other - item.estimate) > max(
        _LARGE_CHANGE * abs(item.estimate), Z95 * noise if noise else item.std_error or 0
    )


def _objection(check: Check, index: int, item: Coefficient, term: Term, changes_over_time: bool) -> str | None:
    assert check.fit is not None and item.estimate is not None
    tests_trend = check.is_trend and changes_over_time
    if not check.fit.maximum.identified[index]:
        return f"it cannot be learned {check.name}" if tests_trend or check.std_error is None else None
    value = float(check.fit.coefficients[index])
    noise = None if check.std_error is None else float(check.std_error[index])
    if disagrees(item, value, noise):
        return f"it is {format_cell(value)} {check.name}"
    is_lost = tests_trend and noise is not None and abs(value) < Z95 * noise
    if is_lost and (term.reads_crowd or abs(value - item.estimate) > _LARGE_CHANGE * abs(item.estimate)):
        return f"it cannot be told from zero {check.name}"
    return None


def _drift_doubt(trends: Check) -> str | None:
    """One crowd's history cannot tell its own pull from appeal that wanders, where the data show that appeal does."""
    if trends.fit is None:
        return "it could not be checked against a trend for each state"
    problem = trends.fit.problem
    if (
        len(problem.evidence.setting.markets) == 1
        and not problem.instruments
        and crowd_misfit(trends.fit) > CROWD_NOISE
    ):
        return "unseen shocks move this crowd even beyond trends, and in one market they can pass for a crowd effect"
    return None
