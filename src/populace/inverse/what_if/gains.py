"""A what-if in the user's terms: who gains and who loses, in money if asked, and elasticities."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from populace.errors import FormulaError, InputError, suggestion
from populace.inverse.equilibrium import System
from populace.inverse.model import Model
from populace.inverse.setting import ACTION, STATE
from populace.inverse.terms import find_term
from populace.inverse.what_if.scenario import Scenario
from populace.stats.choices import Slopes
from populace.stats.clusters import Z95

_NUDGE = 1e-6
_MOST_ELASTICITY_CELLS = 2 * 10**8


def money_column(model: Model, term: str) -> int:
    """The position of the term that money is measured by."""
    column = find_term(term, [item.term for item in model.coefficients])
    if model.coefficients[column].estimate is None:
        raise FormulaError(f"The term {term!r} could not be learned, so it cannot turn gains into money. Name another.")
    return column


def mean_gain(before: Scenario, after: Scenario, money: int | None) -> float:
    return float(_mean(before, after.value - before.value)) / _price(before, money)


def gains(
    model: Model,
    before: Scenario,
    after: Scenario,
    money: int | None,
    std_error: float | None,
    others: Sequence[float],
) -> dict[str, Any]:
    """`std_error` is that of the mean gain, and `others` are its values under the checks."""
    setting, mean = before.setting, mean_gain(before, after, money)
    gain = (after.value - before.value) / _price(before, money)
    mass = before.initial + 1e-200
    by_state = setting.heads((mass * gain)[:, None], before.weights) / setting.heads(mass[:, None], before.weights)
    by_type = {}
    for code, label in enumerate(setting.types if len(setting.types) > 1 else ()):
        member = (setting.type_of == code)[:, None]
        by_type[label] = _mean(before, member * gain) / max(_mean(before, member + 0 * gain), 1e-300)
    unit = "units of reward" if money is None else f"units of {model.coefficients[money].term}"
    return {
        "unit": f"{unit}, as a present value",
        "by_state": by_state[0],
        "by_type": by_type,
        "mean": mean,
        "interval": None if std_error is None else (mean - Z95 * std_error, mean + Z95 * std_error),
        "range": (min(mean, *others), max(mean, *others)) if others else None,
    }


def gain_gradient(before: Scenario, after: Scenario, value_change: np.ndarray, money: int | None) -> np.ndarray:
    """Of the mean gain, given that of `after.value - before.value`."""
    gradient = _mean(before, value_change) / _price(before, money)
    if money is not None:
        gradient[money] -= mean_gain(before, after, money) / before.reward.coefficients[money]
    return gradient


def elasticities(baseline: Scenario, covariate: str, steps: int) -> dict[str, Any] | None:
    """Each place's response to a lasting 1% rise of `covariate` in that place alone. None if it cannot be computed."""
    setting = baseline.setting
    if covariate not in setting.covariates:
        way_out = suggestion(covariate, setting.covariates) if setting.covariates else "Fit it with --covariates."
        raise InputError(f"The model has no covariate {covariate!r}. {way_out}")
    old = setting.covariates[covariate]
    by_action = old.values.shape[ACTION] > 1 and setting.places == setting.actions
    if not by_action and old.values.shape[STATE] == 1:
        raise InputError(
            f"The covariate {covariate!r} is not keyed by state, so no state has an elasticity to its own."
        )
    nudged = replace(
        setting, covariates={**setting.covariates, covariate: old._replace(values=old.values * (1 + _NUDGE))}
    )
    rewards = [
        _reward_table(system, baseline) for system in (baseline.system, replace(baseline, setting=nudged).system)
    ]
    change, places = (rewards[1] - rewards[0]) / _NUDGE, len(setting.places)
    if not change.any():
        raise InputError(f"The reward does not depend on {covariate!r}. Name a covariate that the formula uses.")
    change = change[..., :1] if np.allclose(change, change[..., :1], atol=1e-7) else change
    if change.size * places > _MOST_ELASTICITY_CELLS:
        raise InputError(
            "This model is too large for all elasticities at once. Raise the covariate in one state instead."
        )
    own = np.eye(places) if by_action else np.eye(places)[setting.place_of][:, None]
    found = baseline.gradients([Slopes(change[..., None] * own, np.arange(places))])
    if found is None:
        return None
    with np.errstate(divide="ignore", invalid="ignore"):
        elasticity = np.einsum("tpp->tp", found.shares) / baseline.shares
    return {"covariate": covariate, "first": elasticity[1], "last": elasticity[steps]}


def _reward_table(system: System, baseline: Scenario) -> np.ndarray:
    """The reward at the baseline's crowds."""
    coefficients = baseline.reward.coefficients
    parts = [values @ coefficients[columns] for values, columns in system.design.features(baseline.solved.crowds)]
    return sum(parts, start=np.zeros((1,) * 5))


def _price(scenario: Scenario, money: int | None) -> float:
    """The reward for one unit of money. The term may be a cost, so its sign is dropped."""
    return 1.0 if money is None else abs(float(scenario.reward.coefficients[money]))


def _mean(scenario: Scenario, values: np.ndarray) -> Any:
    mass = scenario.weights[:, None, None] * scenario.initial
    return np.tensordot(mass / mass.sum(), values, 3)
