"""What a reader of a what-if should know, in plain words."""

import numpy as np

from populace.inverse.model import Model
from populace.inverse.what_if.change import Change
from populace.inverse.what_if.forecast import Forecast
from populace.inverse.what_if.scenario import Scenario

_FAR, _SOME = 0.05, 0.01  # Parts of the crowd.
_BEHAVIOUR = {
    "cloning": "Cloned agents choose as they did in the data, whatever changes. Only where their choices lead differs.",
    "plirl": "This is the social optimum of the learned reward: the best found by climbing from the fitted policy.",
}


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
    said += [_BEHAVIOUR[model.method]] if model.method in _BEHAVIOUR else []
    said += [] if model.coefficients else _strays(model, forecast.flow)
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


def _strays(model: Model, flow: np.ndarray) -> list[str]:
    """Notes on a flow [T, P] that leaves what a reward with no formula was learned on."""
    setting, notes = model.setting, []
    empty = [place in model.details["unseen"]["states"] for place in setting.places]
    if (most := flow[:, empty].sum(1).max()) > _SOME:
        notes.append(f"Up to {most:.0%} of this crowd is in states where nobody was seen to choose.")
    seen = setting.shares(setting.mass)
    beyond = np.maximum(flow.max(0) - seen.max(0), seen.min(0) - flow.min(0))
    if beyond.max() > _FAR and model.method != "cloning":
        place = int(beyond.argmax())
        low, high = 100 * seen[:, place].min(), 100 * seen[:, place].max()
        notes.append(
            f"This crowd is unlike any in the data, where state {setting.places[place]!r} held from "
            f"{low:.3g}% to {high:.3g}% of it. The crowd's effect there is extrapolated."
        )
    return notes
