"""What-ifs: solve a fitted model with and without a change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from populace.errors import InputError, NotConverged, suggestion
from populace.expressions import parse
from populace.games.game import Game
from populace.inverse.evidence.gathering import check_size
from populace.inverse.model import Model
from populace.inverse.scope import Window
from populace.inverse.setting import Setting
from populace.inverse.what_if import gains
from populace.inverse.what_if.bounds import extremes, flow_intervals, under_checks
from populace.inverse.what_if.caveats import caveats, worst_miss
from populace.inverse.what_if.change import changed_setting
from populace.inverse.what_if.forecast import Forecast
from populace.inverse.what_if.scenario import Scenario
from populace.runtime.arguments import (
    whole,
)
from populace.runtime.blas import one_blas_thread
from populace.runtime.precision import in_float64
from populace.tables.labels import match_labels
from populace.tables.panel import Label
from populace.tables.times import find_time

DEFAULT_STEPS = 10
MAX_STEPS = 10_000

_LOOK_AHEAD = 30  # Periods solved beyond those shown, so that the last ones shown do not depend on where they stop.


@in_float64
@one_blas_thread()
def predict(
    model: Model,
    game: Game | str | None,
    bonus: str | None,
    *,
    parameters: Mapping[str, Any],
    covariates: Any,
    start: Label | None,
    steps: int | None,
    market: Label | None,
    money: str | None,
    elasticity: str | None,
    strict: bool,
) -> Forecast:
    """`Model.predict` describes the arguments."""
    if strict and not model.converged:
        raise NotConverged("This model's fit did not converge, so a what-if from it would mean nothing. Fit it again.")
    _refuse_unanswerable(model, bonus, parameters, money or elasticity)
    extra = parse(bonus) if bonus else None
    change = changed_setting(model, game, parameters, covariates, extra)
    priced = gains.money_column(model, money) if money else None
    window, steps = _window(change.after, start, steps)
    initial, weights = change.before.mass[:, window.periods[0]], _market_weights(change.before, market)
    far_sighted = model.scenario(change.before, window, initial, weights)
    new_initial = initial if change.initial is None or start else change.initial
    before, after = far_sighted.compared(steps, (change.after, new_initial, extra) if change.words else None)

    shown = slice(steps + 1)
    forecast = Forecast(
        converged=model.converged and before.solved.converged and after.solved.converged,
        change=" and ".join(change.words),
        states=change.after.places,
        actions=change.after.actions,
        times=change.after.time_labels(window.periods[0] + steps + 1)[window.periods[0] :],
        policy=after.policy(steps),
        baseline_policy=before.policy(steps),
        flow=after.shares[shown],
        baseline_flow=before.shares[shown],
        model=model,
    )
    if not forecast.converged:
        if strict:
            raise NotConverged(
                "No equilibrium was found for this what-if. Try a smaller change or fewer steps.", forecast
            )
        return forecast

    notes: list[str] = []
    if before is not far_sighted:
        sight = (
            "expect each period's world to last" if before.setting.outlook == "today" else "see only the periods shown"
        )
        notes.append(
            "The pull of the crowd is so strong that far-sighted agents would have several equilibria, each a rush to "
            f"wherever they all expect one. So here they {sight}, and no long run is given."
        )
    intervals, gain_error = flow_intervals(model, before, after, shown, priced, notes)
    pairs = under_checks(model, far_sighted, after, steps, notes) if change.words else []
    changes = [forecast.flow - forecast.baseline_flow, *(new.shares[shown] - old.shares[shown] for old, new in pairs)]
    other_gains = [gains.mean_gain(old, new, priced) for old, new in pairs]
    has_gains = change.words and model.knows_own_rewards
    others = [shares[shown] for shares in after.other_equilibria()]
    return replace(
        forecast,
        **intervals,
        change_range=extremes(changes),
        long_run=None if change.after.horizon or before is not far_sighted else _long_run(before, after, pairs, notes),
        gains=gains.gains(model, before, after, priced, gain_error, other_gains) if has_gains else None,
        elasticities=gains.elasticities(before, elasticity, steps) if elasticity else None,
        other_equilibria=others,
        notes=[*caveats(model, change, forecast, priced, len(others)), *worst_miss(before, forecast), *notes],
    )


@in_float64
def replay(model: Model) -> np.ndarray | None:
    """The model's shares over the panel's periods, or None if they cannot be had."""
    setting = model.setting
    if not model.converged or (setting.transition is None and setting.game is None):
        return None
    scenario = model.fitted_scenario()
    if not scenario.solved.converged:
        scenario, _ = scenario.compared(len(setting.times))
    return scenario.shares[: len(setting.times)] if scenario.solved.converged else None


def _refuse_unanswerable(model: Model, bonus: str | None, parameters: Mapping[str, Any], term: str | None) -> None:
    """`term` is what was named for money or for an elasticity."""
    if model.method == "cloning" and (bonus or "discount" in parameters):
        raise InputError(
            f"A cloned policy has no reward, so it cannot respond to {'a bonus' if bonus else 'a new discount'}. Fit "
            "again with another --method, or with none."
        )
    if term and not (model.coefficients and model.knows_own_rewards):
        raise InputError(
            f"Money and elasticities need an agent's own reward as a formula, which this model (method "
            f"{model.method!r}) lacks. Fit again with --reward and no --method."
        )


def _window(setting: Setting, start: Label | None, steps: int | None) -> tuple[Window, int]:
    last_seen = int(np.flatnonzero(setting.seen.any(0))[-1])
    if start is not None:
        first = _period(setting, start)
    elif setting.horizon:
        first = 0 if setting.game is not None or setting.variables["state"].positional else last_seen
        first = first if first < setting.horizon else 0
    else:
        first = last_seen
    steps = None if steps is None else whole("steps", steps, 1, MAX_STEPS)
    known = len(setting.times)
    if setting.horizon:
        length = setting.horizon - first
        if length < (steps or 1):
            raise InputError(
                f"Agents choose for only {length} periods from there. Start earlier, or ask for fewer steps."
            )
        steps = steps or length
    else:
        steps = steps or (last_seen - first if first < last_seen else DEFAULT_STEPS)
        # Within the panel agents look as far as they did in the fit, so that a replay is the fitted model.
        within = first < last_seen and first + steps < known
        foreseen = max([known, *(item.values.shape[1] for item in setting.covariates.values())])
        length = known - first if within else max(steps + _LOOK_AHEAD, foreseen - first)
    check_size((len(setting.markets), length, *setting.shape))
    return Window(first + np.arange(length), None if setting.horizon else known - 1), steps


def _period(setting: Setting, start: Label) -> int:
    position = find_time(setting.times, start)
    if position is None:
        raise InputError(
            f"The change must come when the crowd is known, {setting.times[0]!r} to {setting.times[-1]!r}, not "
            f"{start!r}. For a later one, put the time in the change, as in --bonus '0.5 * (time >= ...)'."
        )
    return position


def _market_weights(setting: Setting, market: Label | None) -> np.ndarray:
    if market is None:
        return setting.populations
    [position] = match_labels([str(market)], setting.markets)
    if position is None:
        raise InputError(f"The model has no market {market!r}. {suggestion(market, setting.markets)}")
    return np.eye(len(setting.markets))[position]


def _long_run(
    before: Scenario, after: Scenario, pairs: Sequence[tuple[Scenario, Scenario]], notes: list[str]
) -> dict[str, Any] | None:
    old = before.long_run()
    new = old if after is before or old is None else after.long_run()
    if old is None or new is None:
        notes.append("No steady state was found for the long run.")
        return None
    ends = [(first.long_run(), second.long_run()) for first, second in pairs]
    changes = [new - old, *(second - first for first, second in ends if first is not None and second is not None)]
    return {"flow": new, "baseline_flow": old, "change_range": extremes(changes)}
