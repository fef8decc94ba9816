"""Decisions, and those of them that still wait for a reward."""

import numbers
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from populace.bandits.arms import Arm
from populace.bandits.contexts import MAX_VALUE, is_number
from populace.errors import InputError


class Decision(NamedTuple):
    """The `arm` to play and the `probability` it had of being chosen. Its reward is given under `id`."""

    arm: Arm
    probability: float
    id: int


Waiting = tuple[np.ndarray, int, float, int]
"""A decision's row, slot, probability and stage."""


def checked_reward(reward: Any) -> float:
    if type(reward) is float and abs(reward) <= MAX_VALUE:
        return reward
    if not (
        is_number(reward) and reward == reward and abs(reward if type(reward) is int else float(reward)) <= MAX_VALUE
    ):
        raise InputError(f"A reward must be a finite number within {MAX_VALUE:g}, not {reward!r:.60}.")
    return float(reward)


class Pending:
    """The latest `limit` unrewarded decisions. Ids count from 0, and those up to `expired` may have been dropped."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.waiting: OrderedDict[int, Waiting] = OrderedDict()
        self.issued = 0
        self.expired = -1

    def add(self, waiting: Waiting) -> int:
        self.waiting[self.issued] = waiting
        if len(self.waiting) > self.limit:
            self.expired = self.waiting.popitem(last=False)[0]
        self.issued += 1
        return self.issued - 1

    def find(self, decision: Decision | int, names: Sequence[Arm]) -> int:
        """The id of a decision that waits."""
        if isinstance(decision, Decision):
            waiting = self.waiting.get(decision.id)
            if waiting is not None and decision.arm == names[waiting[1]]:
                return decision.id
        number = decision.id if isinstance(decision, Decision) else decision
        if type(number) is not int and (isinstance(number, bool) or not isinstance(number, numbers.Integral)):
            raise InputError(f"Give the decision that `choose` returned, or its id, not {decision!r:.60}.")
        waiting = self.waiting.get(int(number))
        if waiting is not None and not isinstance(decision, Decision):
            return int(number)
        if waiting is not None or not 0 <= number < self.issued:
            raise InputError(
                f"This bandit did not make the decision {decision!r}. Give one that its `choose` returned."
            )
        if number > self.expired:
            raise InputError(f"Decision {number} has already had its reward. Give each reward once.")
        raise InputError(
            f"Decision {number} has already had its reward, or was dropped as {self.limit:,} later ones waited. "
            "Give each reward once and sooner, or raise `patience`."
        )

    def state(self) -> dict:
        columns = zip(*self.waiting.values(), strict=True)
        arrays = dict(zip(("rows", "slots", "probabilities", "stages"), map(np.array, columns), strict=False))
        return {"ids": np.array(list(self.waiting), np.int64), "issued": self.issued, "expired": self.expired, **arrays}

    def restore(self, state: dict, width: int, slots: int) -> None:
        self.issued, self.expired = int(state["issued"]), int(state["expired"])
        if len(state["ids"]):
            if state["rows"].shape[1:] != (1, width) or not np.isin(state["slots"], range(slots)).all():
                raise ValueError("a waiting decision does not fit the bandit")
            rest = (state[name].tolist() for name in ("slots", "probabilities", "stages"))
            self.waiting.update(zip(state["ids"].tolist(), zip(state["rows"], *rest, strict=True), strict=True))
