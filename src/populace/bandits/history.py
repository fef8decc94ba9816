"""The rewarded decisions that a learner retrains on: the latest so many, in a ring."""

from dataclasses import dataclass

import numpy as np

MAX_CELLS = 2**24

FIRST_LESSON = 8
"""Until this many rewards have come, arms are drawn uniformly."""


def rows_that_fit(wanted: int, width: int) -> int:
    """`wanted`, or fewer where rows are so wide that they would pass 128 MiB."""
    return min(wanted, MAX_CELLS // max(width, 1))


class History:
    """Row number `i` of the stream lies at `i % capacity`.

    Retraining reads the last `window` rows before it began. The ring is larger than that, so that rewards can keep
    coming meanwhile. A head is an arm's own part of the model; arms with features all share head 0.
    """

    def __init__(self, window: int, width: int) -> None:
        self.window = window
        self.slack = window // 4
        self.capacity = window + self.slack
        self.count = 0
        self.rows = np.zeros((self.capacity, width))
        self.heads = np.zeros(self.capacity, np.int64)
        self.stages = np.zeros(self.capacity, np.int64)
        self.rewards = np.zeros(self.capacity)

    def append(self, row: np.ndarray, head: int, reward: float, stage: int) -> None:
        at = self.count % self.capacity
        self.rows[at], self.heads[at], self.stages[at], self.rewards[at] = row, head, stage, reward
        self.count += 1

    def positions(self, start: int, end: int) -> np.ndarray:
        return np.arange(start, end) % self.capacity

    def holds(self, rows: np.ndarray, heads: np.ndarray, rewards: np.ndarray) -> bool:
        """Whether these came one after the other. Where the first row came more than once, that may be by chance."""
        starts = np.flatnonzero((self.rows[: self.count].view(np.int64) == rows[0].view(np.int64)).all(axis=1))
        if len(starts) != 1:
            return False
        at = self.positions(starts[0], starts[0] + len(rows))
        pairs = (self.rows[at], rows), (self.heads[at], heads), (self.rewards[at], rewards)
        return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)

    def state(self) -> dict:
        filled = {name: getattr(self, name)[: self.count] for name in ("rows", "heads", "stages", "rewards")}
        return {"count": self.count, "filled": filled}

    def restore(self, state: dict) -> None:
        self.count = int(state["count"])
        for name in ("rows", "heads", "stages", "rewards"):
            getattr(self, name)[: self.count] = state["filled"][name]


@dataclass(frozen=True)
class Lesson:
    """What one retraining learns from, oldest row first. The last `fresh` rows are new since the one before.

    `inputs` is the whole ring, encoded; `positions` say where in it each row lies. Rewards are about 0 to 1.
    """

    inputs: np.ndarray
    positions: np.ndarray
    heads: np.ndarray
    stages: np.ndarray
    rewards: np.ndarray
    fresh: int
    rng: np.random.Generator

    def __len__(self) -> int:
        return len(self.positions)

    def inputs_of(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.inputs.take(self.positions[rows], axis=0)

    def sample(self, most: int) -> np.ndarray:
        """The inputs of up to `most` rows, evenly spaced."""
        return self.inputs_of(slice(None, None, -(-len(self) // most)))
