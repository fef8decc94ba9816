"""How sure a what-if is: intervals from the fit's errors, and ranges over its checks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from populace.errors import listing
from populace.inverse.model import Model
from populace.inverse.rewards import Variant
from populace.inverse.what_if import gains
from populace.inverse.what_if.scenario import Gradients, Scenario
from populace.stats.clusters import Z95, derived_error

_BLIND = 1e-6


def flow_intervals(
    model: Model, before: Scenario, after: Scenario, shown: slice, money: int | None, notes: list[str]
) -> tuple[dict[str, Any], float | None]:
    """The delta method, for the flows and for the mean gain."""
    covariances, blind = model.covariances, model.blind
    if covariances is None or blind is None:
        return {}, None
    terms, nudges = len(model.reward.coefficients), model.setting.nudge_count
    with_discount = covariances.shape[1] > terms + nudges

    def gradients(scenario: Scenario) -> Gradients | None:
        own = scenario.gradients(with_discount=with_discount)
        both = zip(own or (), scenario.nudge_gradients(nudges), strict=False)
        return own and Gradients(*(np.concatenate(pair, -1) for pair in both))

    old = gradients(before)
    new = old if after is before else gradients(after)
    if old is None or new is None:
        notes.append("There are no intervals: the equilibrium is on the edge of turning into another.")
        return {}, None
    chain, blind = np.ones(covariances.shape[1]), np.pad(blind, [(0, nudges), (0, 0)])
    if with_discount:
        chain[terms] = model.discount * (1 - model.discount)

    def error(gradient: np.ndarray, what: str) -> np.ndarray | None:
        if np.abs(gradient * chain @ blind).max(initial=0) > _BLIND:
            terms = listing((item.term for item in model.coefficients if not item.identified), 4) or "the discount"
            notes.append(
                f"{what} depends on {terms}, which choices cannot reveal: other values fit as well and change it."
            )
            return None
        return derived_error(covariances, gradient * chain)

    def on_log_odds(shares: np.ndarray, spread: np.ndarray) -> np.ndarray:
        odds = np.exp(np.minimum(Z95 * spread / np.maximum(shares * (1 - shares), 1e-300), 50))
        return np.array([shares / (shares + (1 - shares) * odds), shares * odds / (1 - shares + shares * odds)])

    spreads = error(np.array([old.shares[shown], new.shares[shown], new.shares[shown] - old.shares[shown]]), "The flow")
    gain = (
        None if after is before else error(gains.gain_gradient(before, after, new.value - old.value, money), "The gain")
    )
    if spreads is None:
        return {"undetermined": True}, None if gain is None else float(gain)
    change = after.shares[shown] - before.shares[shown]
    baseline, flow = on_log_odds(before.shares[shown], spreads[0]), on_log_odds(after.shares[shown], spreads[1])
    ends = np.clip([change - Z95 * spreads[2], change + Z95 * spreads[2]], flow[0] - baseline[1], flow[1] - baseline[0])
    bounds = {"baseline_interval": baseline, "flow_interval": flow, "change_interval": ends}
    return bounds, None if gain is None else float(gain)


def under_checks(
    model: Model, before: Scenario, after: Scenario, steps: int, notes: list[str]
) -> list[tuple[Scenario, Scenario]]:
    def varied(variant: Variant) -> tuple[Scenario, Scenario]:
        setting = replace(before.setting, discount=variant.discount)
        discount = variant.discount if after.setting.discount == before.setting.discount else after.setting.discount
        old = replace(before, reward=variant.reward, setting=setting)
        return old.compared(steps, (replace(after.setting, discount=discount), after.initial, after.bonus))

    pairs = {variant.name: varied(variant) for variant in model.variants}
    if failed := [name for name, (old, new) in pairs.items() if not (old.solved.converged and new.solved.converged)]:
        notes.append(f"The range leaves out the fit {' and '.join(failed)}, for which no equilibrium was found.")
    return [pair for name, pair in pairs.items() if name not in failed]


def extremes(values: Sequence[np.ndarray]) -> np.ndarray | None:
    return np.array([np.min(values, axis=0), np.max(values, axis=0)]) if len(values) > 1 else None
