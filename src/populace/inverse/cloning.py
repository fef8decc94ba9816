"""Behaviour cloning for a panel: the frequencies of choices, smoothed just as much as the data ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Bool, Float

from populace.expressions import Expression
from populace.inverse.design import Design
from populace.inverse.scope import Window
from populace.inverse.setting import TIME, Setting

_STRENGTHS = 4.0 ** np.arange(-2, 9)
_MOST_TRIED = 100_000  # Cells, which are plenty to choose one number.


def clone(
    counts: Float[np.ndarray, "M T G S A"], allowed: Bool[np.ndarray, "#M #T #G #S #A"], place_of: np.ndarray
) -> Float[np.ndarray, "M T G S A"]:
    """Shrink each cell's frequencies towards its state's, those towards its place's, and those towards everyone's.

    At each level the strength is the one that best predicts each choice when that choice is left out.
    """
    by_state = counts.sum((0, 1), keepdims=True)
    by_place = np.zeros((place_of.max() + 1, counts.shape[-1]))
    np.add.at(by_place, place_of, by_state.sum((0, 1, 2)))
    levels = [by_state.sum((2, 3), keepdims=True), by_place[place_of][None, None, None], by_state, counts]

    cells = np.flatnonzero(counts)
    if len(cells) > _MOST_TRIED:
        cells = np.random.default_rng(0).choice(cells, _MOST_TRIED)
    cells = np.unravel_index(cells, counts.shape)
    seen, policy = counts[cells], np.full((1,) * 5, 1 / counts.shape[-1])
    left_out = np.full(len(seen), 1 / counts.shape[-1])
    for level in levels:
        totals = level.sum(-1, keepdims=True)
        own, whole = (np.broadcast_to(array, counts.shape)[cells] - np.minimum(seen, 1) for array in (level, totals))
        candidates = (own + _STRENGTHS[:, None] * left_out) / (whole + _STRENGTHS[:, None])
        best = int((np.log(candidates) @ seen).argmax())
        left_out, policy = candidates[best], (level + _STRENGTHS[best] * policy) / (totals + _STRENGTHS[best])
    policy = policy * allowed
    return policy / policy.sum(-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class ClonedPolicy:
    """Not a reward. Its table is the log of the copied policy, to which the soft response is that policy again."""

    kind: ClassVar[str] = "cloned"
    coefficients: ClassVar[np.ndarray] = np.zeros(0)

    log_policy: Float[np.ndarray, "M T G S A"]

    def design(self, setting: Setting, window: Window, bonus: Expression | None = None) -> Design:
        design = Design.of(setting, window, [])
        table = design.offset + self.log_policy.take(window.periods, TIME, mode="clip")
        return replace(design, offset=table - np.logaddexp.reduce(table, -1, keepdims=True))

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {}, {"log_policy": self.log_policy}

    @classmethod
    def unpack(cls, fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["log_policy"])
