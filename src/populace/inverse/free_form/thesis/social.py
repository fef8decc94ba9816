"""What PLIRL learns, and how it predicts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float

from populace.expressions import Expression
from populace.inverse.design import Design
from populace.inverse.equilibrium import Solved
from populace.inverse.free_form.thesis import planner
from populace.inverse.free_form.thesis.network import NetworkReward
from populace.inverse.rewards import FormulaReward
from populace.inverse.scope import Window
from populace.inverse.setting import TIME, Setting
from populace.inverse.what_if.scenario import Scenario


@dataclass(frozen=True, eq=False)
class SocialReward:
    """A reward of which only the crowd's mean is known. It predicts by its social optimum, climbing from `plan`."""

    kind: ClassVar[str] = "social"

    each: NetworkReward | FormulaReward
    plan: Float[np.ndarray, "M T G S A"]

    @property
    def coefficients(self) -> np.ndarray:
        return self.each.coefficients

    def design(self, setting: Setting, window: Window, bonus: Expression | None = None) -> Design:
        return self.each.design(setting, window, bonus)

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        fields, arrays = self.each.pack()
        return fields, arrays | {"plan": self.plan}

    @classmethod
    def unpack(cls, fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        return cls((FormulaReward if "terms" in fields else NetworkReward).unpack(fields, arrays), arrays["plan"])


class PlannedScenario(Scenario):
    """A what-if in which a planner chooses for everyone."""

    @cached_property
    def solved(self) -> Solved:
        assert isinstance(self.reward, SocialReward)
        arena = self.system.arena(self.reward.coefficients, self.setting.discount)
        start = np.maximum(self.reward.plan.take(self.window.periods, TIME, mode="clip"), -30)
        best = planner.optimum(arena, start, None if self.setting.horizon else self.system.observed_crowds()[:, -1])
        return Solved(arena, np.asarray(best.flow.crowds), best, False, bool(np.all(best.solved)))

    def feedback(self) -> float:
        return 0.0

    def other_equilibria(self) -> list[np.ndarray]:
        return []

    def long_run(self) -> None:
        return None
