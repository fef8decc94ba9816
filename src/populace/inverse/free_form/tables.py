"""Learned rewards that are tables: the default's, and the stand-in for a cloned policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.core.passes import Time
from populace.expressions import Expression
from populace.inverse.design import Design
from populace.inverse.free_form.figures import as_vector
from populace.inverse.scope import Window
from populace.inverse.setting import TIME, Setting

NO_COEFFICIENTS = np.zeros(0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CrowdEffect:
    """What each figure about the crowd adds to the reward of each state and of each action."""

    by_state: Float[np.ndarray, "G S C"]
    by_action: Float[np.ndarray, "G A C"]
    figures: tuple[str, ...] = field(metadata={"static": True})

    def __call__(self, _: Time, figures: Mapping[str, Array]) -> Float[Array, "G S A"]:
        crowd = as_vector(jnp, figures, self.figures)
        return (self.by_state @ crowd)[:, :, None] + (self.by_action @ crowd)[:, None, :]


@dataclass(frozen=True, eq=False)
class TableReward:
    """A table, whose last period goes on for ever, plus the effect of the crowd."""

    kind: ClassVar[str] = "table"
    coefficients: ClassVar[np.ndarray] = NO_COEFFICIENTS

    table: Float[np.ndarray, "#M #T #G #S #A"]
    crowd: CrowdEffect | None = None

    def design(self, setting: Setting, window: Window, bonus: Expression | None = None) -> Design:
        figures = self.crowd.figures if self.crowd else ()
        design = Design.of(setting, window, [], bonus=bonus, extra=self.crowd, figures=figures)
        return replace(design, offset=design.offset + self.table.take(window.periods, TIME, mode="clip"))

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        if self.crowd is None:
            return {"figures": []}, {"table": self.table}
        effects = {"by_state": self.crowd.by_state, "by_action": self.crowd.by_action}
        return {"figures": self.crowd.figures}, {"table": self.table, **effects}

    @classmethod
    def unpack(cls, fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        figures = tuple(map(str, fields["figures"]))
        return cls(arrays["table"], CrowdEffect(arrays["by_state"], arrays["by_action"], figures) if figures else None)


class ClonedPolicy(TableReward):
    """Not a reward. Its table is the log of the copied policy, to which the soft response is that policy again."""

    kind: ClassVar[str] = "cloned"
