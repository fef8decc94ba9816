"""What a reader of a what-if should know, in plain words."""

import numpy as np

from populace.inverse.change import Change
from populace.inverse.forecast import Forecast
from populace.inverse.free_form import what_if
from populace.inverse.model import Model
from populace.inverse.scenario import Scenario


def worst_miss(before: Scenario, forecast: Forecast) -> list[str]:
    """Within the panel, the baseline can be held against what happened."""
    setting, first = before.setting, int(before.window.periods[0])
    is_seen = np.asarray(setting.seen[before.weights > 0].all(0))
    periods = first + np.flatnonzero(is_seen[first : first + len(forecast.times)])
    if len(periods) < 2:
        return []
    observed, predicted = setting.shares(setting.mass, before.weights)[periods], forecast.baseline_flow[periods - first]
    # Roots weigh large states and small ones fairly.
    row, state = np.unravel_index(np.abs(predicted**0.5 - observed**0.5).argmax(), observed.shape)
    return [
        f"With no change, the model's worst miss of the panel is state {setting.places[state]!r} at time "
        f"{setting.times[periods[row]]!r}: {predicted[row, state]:.2%} of the crowd, "
        f"against {observed[row, state]:.2%}."
    ]


def caveats(model: Model, change: Change, forecast: Forecast, money: int | None, other_equilibria: int) -> list[str]:
    said = []
    if other_equilibria:
        said.append(
            f"Several equilibria turned up ({other_equilibria + 1}). This is the one nearest to the crowd without the "
            "change; which one comes about depends on what agents expect of each other."
        )
    if change.words and np.abs(forecast.flow - forecast.baseline_flow).max() < 1e-12:
        said.append(
            "Nobody's choices change. Check that the change bears on these periods, and not alike on every option."
        )
    said += what_if.caveats(model, forecast.flow)
    if change.alters_dynamics and model.knows_own_rewards:
        said.append(
            "Choices cannot tell a reward for being in a state from one for heading there. Under new dynamics the two "
            "differ, so this what-if rests on the reward's form."
        )
    if change.words and model.knows_own_rewards:
        said.append(
            "Gains leave out what choices cannot reveal, such as any effect of the crowd that falls on everyone alike, "
            "and who pays for a bonus."
        )
    if money is not None:
        price = model.coefficients[money]
        if price.robust is False or price.interval is None or np.prod(price.interval) <= 0:
            said.append(f"The weight of {price.term} is not firmly known, so neither are the values in money.")
    if change.after.turnover is not None:
        said.append("Entry and exit do not respond to the change. Past the panel's end they keep their averages.")
    return said
