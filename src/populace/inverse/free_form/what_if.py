"""What a what-if must refuse, or warn of, for a model that is not a formula's likelihood fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from populace.errors import InputError
from populace.inverse.model import Model

_FAR, _SOME = 0.05, 0.01  # Parts of the crowd.
_BEHAVIOUR = {
    "cloning": "Cloned agents choose as they did in the data, whatever changes. Only where their choices lead differs.",
    "plirl": "This is the social optimum of the learned reward: the best found by climbing from the fitted policy.",
}


def refuse_unanswerable(model: Model, bonus: str | None, parameters: Mapping[str, Any], term: str | None) -> None:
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


def caveats(model: Model, flow: np.ndarray) -> list[str]:
    behaviour = [_BEHAVIOUR[model.method]] if model.method in _BEHAVIOUR else []
    return behaviour if model.coefficients else [*behaviour, *_strays(model, flow)]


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
