"""A vote of the nearest past rows, for clicks where one arm suits each context.

A network needs many rewards to tell an arm's contexts from the rest. A neighbour's one reward is enough.
"""

from dataclasses import dataclass

import numpy as np

from populace.bandits.history import Lesson
from populace.bandits.ridge import with_row
from populace.bandits.slices import Slices
from populace.runtime.kernels import in_place, multiply

_MOST_ROWS = 2000  # Not a power of two, at which a point's values would all fall in one set of the cache.
_MOST_CELLS = 2**17
_VOTERS = 16
_WEIGHTS = 1 / (2.5 + np.arange(_VOTERS)) ** 2
_WEIGHTS /= _WEIGHTS.sum()


@dataclass
class Neighbours:
    """The latest rewarded rows, in a ring. Distance is over some `columns` of the inputs, each with its scale.

    Attributes:
        points: [columns + 1, rows]. The last line has their square lengths, which are infinite until a row comes.
        rewards: 1 for a win, and 0 for a loss.
        wins: Each head's sum of `rewards`.
        count: How many rows have been added.
    """

    columns: np.ndarray
    scales: np.ndarray
    points: np.ndarray
    heads: np.ndarray
    rewards: np.ndarray
    wins: np.ndarray
    count: int = 0

    @classmethod
    def of(cls, lesson: Lesson, heads: int) -> Slices["Neighbours"]:
        """The rows before the lesson's fresh ones, with room for those and for the next lesson's."""
        relevance = _relevance(lesson)
        yield 256
        room, known = min(_MOST_ROWS, 32 + len(lesson) * 5 // 4), len(lesson) - lesson.fresh
        columns = np.argsort(-relevance, kind="stable")[: _MOST_CELLS // room]
        points = np.zeros((len(columns) + 1, room), np.float32)
        points[-1] = np.inf
        scales = np.sqrt(relevance[columns], dtype=np.float32)
        neighbours = cls(columns, scales, points, np.zeros(room, np.int64), np.zeros(room), np.zeros(heads))
        yield from neighbours.add_rows(lesson, 0, known)
        return neighbours

    def add_rows(self, lesson: Lesson, start: int, end: int) -> Slices[None]:
        for first in range(max(start, end - len(self.heads)), end, 1024):
            rows = slice(first, min(first + 1024, end))
            self.add(lesson.inputs_of(rows), lesson.heads[rows], lesson.rewards[rows])
            yield (rows.stop - first) // 16

    def add(self, inputs: np.ndarray, heads: np.ndarray, rewards: np.ndarray) -> None:
        _add(*self._arrays(), self.count, inputs, heads, rewards)
        self.count += len(inputs)

    def vote(self, inputs: np.ndarray) -> np.ndarray:
        """The chance that each head is the one that suits each row, [rows, heads]."""
        rows, (width, room) = len(inputs), self.points.shape
        votes = np.zeros((2, rows, len(self.wins)))
        asked, distances = np.empty((rows, width), np.float32), np.empty((rows, room), np.float32)
        _vote(*self._arrays(), min(self.count, room), inputs, asked, distances, np.empty(_VOTERS, np.int64), votes)
        return votes[0]

    def open_head(self, head: int) -> None:
        """Start `head` afresh. It may be one past the last."""
        self.wins, own = with_row(self.wins, head, 0.0), self.heads == head
        self.rewards[own], self.points[-1, own] = 0, np.inf

    def check(self, width: int, heads: int) -> None:
        """Make sure that arrays from a file fit together: compiled code does not check its indices."""
        fits = self.points.shape == (len(self.columns) + 1, len(self.heads)) and len(self.wins) == heads
        fits &= len(self.scales) == len(self.columns) and len(self.rewards) == len(self.heads) > 0 and self.count >= 0
        if not (fits and np.isin(self.columns, range(width)).all() and np.isin(self.heads, range(heads)).all()):
            raise ValueError("the neighbours' arrays do not fit together")

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.columns, self.scales, self.points, self.heads, self.rewards, self.wins


def _relevance(lesson: Lesson) -> np.ndarray:
    """Each input's weight in a square distance: more as it differs between the arms' wins and is steady within them."""
    won = np.flatnonzero(lesson.rewards[: -lesson.fresh] > 0.5)[-max(256, _MOST_CELLS // lesson.inputs.shape[1]) :]
    if len(won) < 3:
        return np.ones(lesson.inputs.shape[1])
    inputs = lesson.inputs_of(won)
    members = (np.unique(lesson.heads[won])[:, None] == lesson.heads[won]).astype(np.float32)
    counts = members.sum(axis=1)
    centres = members @ inputs / counts[:, None]
    # Ten made-up rows of unit variance steady the estimate.
    scatter = np.einsum("ij,ij->j", inputs, inputs) - counts @ np.square(centres)
    within = (scatter.clip(0) + 10) / (len(won) - len(counts) + 10) + 0.02
    between = counts @ np.square(centres - counts @ centres / len(won))
    signal = (between / within - (len(counts) - 1)).clip(0) / len(won)
    return (signal + 0.3 * signal.mean() + 3 / len(won)) / within


_ARRAYS = "i8[::1], f4[::1], f4[:, ::1], i8[::1], f8[::1], f8[::1]"


@in_place(f"void({_ARRAYS}, i8, f4[:, ::1], i8[::1], f8[::1])")
def _add(
    columns: np.ndarray, scales: np.ndarray, points: np.ndarray, heads: np.ndarray, rewards: np.ndarray,
    wins: np.ndarray, count: int, inputs: np.ndarray, new_heads: np.ndarray, new_rewards: np.ndarray,
) -> None:  # fmt: skip
    for i in range(len(inputs)):
        at, square = (count + i) % len(heads), np.float32(0)
        for j in range(len(columns)):
            points[j, at] = value = inputs[i, columns[j]] * scales[j]
            square += value * value
        points[-1, at] = square
        wins[heads[at]] -= rewards[at]
        heads[at], rewards[at] = new_heads[i], new_rewards[i] > 0.5
        wins[heads[at]] += rewards[at]


@in_place(f"void({_ARRAYS}, i8, f4[:, ::1], f4[:, ::1], f4[:, ::1], i8[::1], f8[:, :, ::1])")
def _vote(
    columns: np.ndarray, scales: np.ndarray, points: np.ndarray, heads: np.ndarray, rewards: np.ndarray,
    wins: np.ndarray, filled: int, inputs: np.ndarray, asked: np.ndarray, distances: np.ndarray, nearest: np.ndarray,
    votes: np.ndarray,
) -> None:  # fmt: skip
    """Write the chances to `votes[0]`. The voters count by their rank, so that no scale of distance is needed.

    An arm's wins nearby count for it, and its losses against it, though less beside a win. Among many arms, one with
    few wins has probably been overlooked, so that each of them counts for more.
    """
    for i in range(len(inputs)):
        for j in range(len(columns)):
            asked[i, j] = -2 * inputs[i, columns[j]] * scales[j]
        asked[i, -1] = 1
    multiply(asked, points, distances)
    overlooked = 2 + (filled / len(wins) if filled < 3 * len(wins) ** 2 else 3.0 * len(wins))
    for i in range(len(inputs)):
        found, bar = 0, np.float32(np.inf)
        for row in range(filled):
            if distances[i, row] < bar:
                found += found < _VOTERS
                place = found - 1
                while place and distances[i, nearest[place - 1]] > distances[i, row]:
                    nearest[place] = nearest[place - 1]
                    place -= 1
                nearest[place] = row
                bar = distances[i, nearest[-1]] if found == _VOTERS else bar
        for rank in range(found):
            votes[0 if rewards[nearest[rank]] else 1, i, heads[nearest[rank]]] += _WEIGHTS[rank]
        total = 0.0
        for head in range(len(wins)):
            won, lost = votes[0, i, head], votes[1, i, head]
            boost, doubt = 1 + overlooked / (wins[head] + 0.5), 1 + 15 * lost / (1 + 8 * won)
            votes[0, i, head] = (won * filled + 0.5 + 0.1 * wins[head]) * boost / (doubt * doubt * doubt)
            total += votes[0, i, head]
        for head in range(len(wins)):
            votes[0, i, head] /= total
