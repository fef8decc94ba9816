"""A logit model at one value of its coefficients: its likelihood, score and information."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

Vector = Float[np.ndarray, "K"]
Matrix = Float[np.ndarray, "K K"]


class Slopes(NamedTuple):
    """How the logits move with the coefficients at `columns`. Any axis but the last may have size one, to broadcast."""

    values: Float[np.ndarray, "*R A J"]
    columns: Int[np.ndarray, "J"]


class Curvature(NamedTuple):
    """The slope and expected curvature of a log-likelihood."""

    score: Vector
    information: Matrix
    magnitude: Vector  # The diagonal before its parts cancel: the yardstick that tells a zero from rounding.


@dataclass(frozen=True)
class Choices:
    """The chance of each of A options in each situation (the leading axes), and its slopes as a sum of parts.

    The parts are never added up. Where the action is the next state, most coefficients act through the destination
    alone, and keeping that part small makes the information cost S^3 a period instead of S^4.
    """

    log_policy: Float[np.ndarray, "*R A"]  # Minus infinity for an option that is closed.
    slopes: Sequence[Slopes]
    size: int

    @cached_property
    def policy(self) -> Float[np.ndarray, "*R A"]:
        return np.exp(self.log_policy)

    def curvature(self, counts: Float[np.ndarray, "*R A"]) -> Curvature:
        totals = counts.sum(-1, keepdims=True)
        widest = max(reversed(self.slopes), key=lambda part: len(part.columns))
        if counts.ndim > 2 and widest.values.shape[-3] > 1:
            visited = np.flatnonzero(totals)
            parts = [Slopes(self._situations(values, visited), columns) for values, columns in self.slopes]
            log_policy, counts = (_flat(array).take(visited, 0) for array in (self.log_policy, counts))
            return Choices(log_policy, parts, self.size).curvature(counts)

        expected = totals * self.policy
        score, information, magnitude = np.zeros(self.size), np.zeros((self.size, self.size)), np.zeros(self.size)
        parts = sorted(self._levelled, key=lambda part: len(part.columns))
        for index, (values, columns) in enumerate(parts):
            score[columns] += _sum_to(counts - expected, values.shape[:-1]).ravel() @ _flat(values)
            for other in parts[index:]:
                block = _gram(expected, values, other.values)
                information[np.ix_(columns, other.columns)] += block
                if other is parts[index]:
                    magnitude[columns] += block.diagonal()
                else:
                    information[np.ix_(other.columns, columns)] += block.T
        means = _flat(self._means)
        return Curvature(score, information - (totals.reshape(-1, 1) * means).T @ means, magnitude)

    def centred(self, cells: Int[np.ndarray, "N"]) -> Float[np.ndarray, "N K"]:
        """The slope of the log-probability of each cell, a cell being a flat position in `log_policy`."""
        slopes = -_flat(self._means)[cells // self.log_policy.shape[-1]]
        for values, columns in self._levelled:
            slopes[:, columns] += _flat(values)[self._rows_in(values, cells)]
        return slopes

    def summed(self, cells: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Float[np.ndarray, "C K"]:
        """For each group, the weighted sum of `centred` over its cells, with no row made for any cell."""

        count = int(groups.max()) + 1

        def total(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
            if count * len(table) <= 2 * len(rows):
                return np.bincount(groups * len(table) + rows, weights, count * len(table)).reshape(count, -1) @ table
            picks = sparse.coo_array((weights, (groups, rows)), (count, len(table)))
            return (picks.tocsr() if table.shape[1] > 8 else picks) @ table  # Converting adds up repeats.

        sums = -total(_flat(self._means), cells // self.log_policy.shape[-1])
        for values, columns in self._levelled:
            sums[:, columns] += total(_flat(values), self._rows_in(values, cells))
        return sums

    @cached_property
    def _levelled(self) -> list[Slopes]:
        """A shift common to all options changes nothing, and can be large enough to swamp the rest."""
        return [
            Slopes(values - np.einsum("...ak->...k", values)[..., None, :] / values.shape[-2], columns)
            for values, columns in self.slopes
        ]

    @cached_property
    def _means(self) -> Float[np.ndarray, "*R K"]:
        means = np.zeros((*self.log_policy.shape[:-1], self.size))
        for values, columns in self._levelled:
            if values.shape[-3] == 1:
                means[..., columns] += self.policy @ values[..., 0, :, :]
            else:
                means[..., columns] += np.einsum("...a,...ak->...k", self.policy, values)
        return means

    def _rows_in(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Each cell's row in `_flat(values)`."""
        shape = self.log_policy.shape
        if 8 * len(cells) < self.log_policy.size:
            return np.ravel_multi_index(np.unravel_index(cells, shape), values.shape[:-1], mode="clip")
        return np.broadcast_to(np.arange(len(_flat(values))).reshape(values.shape[:-1]), shape).ravel()[cells]

    def _situations(self, values: np.ndarray, visited: np.ndarray) -> np.ndarray:
        """[N, A, J]: `values` in the situations at these flat positions."""
        rows = np.arange(math.prod(values.shape[:-2])).reshape(values.shape[:-2])
        picked = np.broadcast_to(rows, self.log_policy.shape[:-1]).ravel()[visited]
        found = values.reshape(rows.size, *values.shape[-2:]).take(picked, 0)
        return np.broadcast_to(found, (len(visited), self.log_policy.shape[-1], values.shape[-1]))


def log_likelihood(log_policy: Float[np.ndarray, "*R A"], counts: Float[np.ndarray, "*R A"]) -> float:
    seen = counts > 0
    return float(counts[seen] @ np.broadcast_to(log_policy, counts.shape)[seen])


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(int(np.prod(values.shape[:-1])), values.shape[-1])


def _sum_to(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1 and array.shape[axis] > 1)
    return array.sum(axes, keepdims=True) if axes else array


def _gram(weights: np.ndarray, narrow: np.ndarray, wide: np.ndarray) -> np.ndarray:
    """The weighted sum of outer products over all cells, summing first over axes that a side does not vary along."""
    weights = _sum_to(weights, np.broadcast_shapes(narrow.shape[:-1], wide.shape[:-1]))
    return _flat(_sum_to(weights[..., None] * narrow, wide.shape[:-1])).T @ _flat(wide)
