"""What a reward with no formula sees of the crowd."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from populace.inverse.crowd import View, observed_policy
from populace.inverse.equilibrium import Crowds, System
from populace.inverse.setting import TIME, Setting

Counts = Float[np.ndarray, "M T G S A"]


def sees_actions(setting: Setting) -> bool:
    """A game says whether its crowd includes choices. In a panel of moves they are just the next period's shares."""
    return not setting.moves if setting.game is None else setting.game.crowd == "choices"


def share_figures(setting: Setting, prefix: str = "") -> tuple[str, ...]:
    """The names, as `crowd.View` knows them, of each type's shares. The prefix `floored_` gives their logarithms."""
    return tuple(f"{prefix}share_of_{kind}" for kind in range(len(setting.types)))


def as_vector(numerics: Any, figures: Mapping[str, Any], names: Sequence[str]) -> Any:
    """The named figures side by side, with any leading axes kept. Viewers, where there are several, are averaged."""
    parts = [figures[name] for name in names]
    return numerics.concatenate(
        [
            part.reshape(*part.shape[:-3], -1) if name == "joint" else part.mean(-2)
            for name, part in zip(names, parts, strict=True)
        ],
        -1,
    )


def observed_crowds(system: System, counts: Counts) -> Crowds:
    """The panel's crowds over the system's periods. The last that was seen goes on."""
    return system.observed_crowds(observed_policy(counts).take(system.design.window.periods, TIME, mode="clip"))


def observed_figures(setting: Setting, counts: Counts, names: Sequence[str]) -> Float[np.ndarray, "M T C"]:
    view, periods = View.of(setting, [], names), counts.shape[1]
    return as_vector(np, view.unpack(view.measure(np, setting.mass[:, :periods], observed_policy(counts), [])), names)
