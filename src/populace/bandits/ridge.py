"""The ridge posterior that the linear and neural-linear methods share."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_lapack_funcs

from populace.bandits.slices import Slices
from populace.runtime.kernels import in_place, multiply

_invert_triangle = get_lapack_funcs("trtri", dtype=np.float64)


@dataclass
class Ridge:
    """One ridge regression a head, with A = penalty * I + the sum of f f^T (equations 3.5 and 3.6 of the thesis).

    We keep a root R of the inverse, A^-1 = R^T R, and update it by Potter's method. Unlike a Sherman-Morrison update
    of the inverse itself, rounding can then never make a variance negative.
    """

    roots: np.ndarray
    weights: np.ndarray
    penalty: float

    def __post_init__(self) -> None:
        if self.roots.shape != (*self.weights.shape, self.weights.shape[1]):
            raise ValueError("the posterior's roots do not fit its weights")

    @classmethod
    def empty(cls, heads: int, size: int, penalty: float) -> "Ridge":
        return cls(np.tile(np.eye(size) / math.sqrt(penalty), (heads, 1, 1)), np.zeros((heads, size)), penalty)

    def predict(self, features: np.ndarray, heads: np.ndarray) -> np.ndarray:
        """Means and widths sqrt(f A^-1 f), [2, arms]: for one row under each head, or else each row under one head."""
        if len(features) == 1:
            predicted = np.empty((2, len(heads)))
            _predict_row(self.roots, self.weights, features, heads, np.empty_like(features), predicted)
            return predicted
        widths = np.linalg.norm(features @ self.roots[heads[0]].T, axis=1)
        return np.stack([self.means(features, heads), widths])

    def means(self, features: np.ndarray, heads: np.ndarray) -> np.ndarray:
        """The means of `predict`, which are far cheaper than its widths."""
        return (self.weights @ features[0])[heads] if len(features) == 1 else features @ self.weights[heads[0]]

    def draw(
        self, features: np.ndarray, heads: np.ndarray, draws: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The arms' means, and joint draws of their deviations from those, [draws, arms]."""
        if len(features) == 1:
            means, widths = self.predict(features, heads)
            return means, rng.standard_normal((draws, len(heads))) * widths
        deviations = rng.standard_normal((draws, features.shape[1])) @ self.roots[heads[0]] @ features.T
        return self.means(features, heads), deviations

    def update(self, features: np.ndarray, row: int, head: int, target: float) -> None:
        """Take in the `target` for one `row` of `features`."""
        _update(self.roots, self.weights, features, row, head, target, np.empty((2, features.shape[1])))

    def open_head(self, head: int) -> None:
        """Start `head` afresh. It may be one past the last."""
        blank = Ridge.empty(1, self.weights.shape[1], self.penalty)
        self.roots = with_row(self.roots, head, blank.roots[0])
        self.weights = with_row(self.weights, head, 0.0)


def with_row(array: np.ndarray, index: int, row: np.ndarray | float) -> np.ndarray:
    """A copy of `array` with `row` at `index`, which may be one past the end."""
    return np.concatenate([array[:index], np.full((1, *array.shape[1:]), row, array.dtype), array[index + 1 :]])


def rebuild(
    ridge: Ridge, heads: np.ndarray, examples: Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]
) -> Slices[dict[int, np.ndarray]]:
    """Fit the empty `ridge` to rows of the given `heads`, leaving out those below 0. Its roots are then triangular.

    `examples(rows, head)` gives those rows' features, and their targets in the first column of a matrix. We return,
    for each head with rows, the product of the features with all the columns.
    """
    order = np.argsort(heads.astype(np.int16), kind="stable")
    bounds = np.searchsorted(heads[order], np.arange(len(ridge.roots) + 1))
    moments = {}
    for head in np.flatnonzero(np.diff(bounds)).tolist():
        gram, moment = ridge.penalty * np.eye(ridge.weights.shape[1]), 0.0
        for start in range(bounds[head], bounds[head + 1], 256):
            features, targets = examples(order[start : min(start + 256, bounds[head + 1])], head)
            gram += features.T @ features
            moment = moment + features.T @ targets
            yield 32 + len(features) * 2 // 3
        # Only unscaled, collinear features of 1e7 and more feel this; it keeps their factorisation from failing.
        gram.flat[:: len(gram) + 1] *= 1 + 1e-12
        ridge.roots[head] = root = _invert_triangle(np.linalg.cholesky(gram), lower=True)[0]
        moments[head] = np.asarray(moment)
        ridge.weights[head] = root.T @ (root @ moments[head][:, 0])
        yield 48
    return moments


@in_place("void(f8[:, :, ::1], f8[:, ::1], f8[:, ::1], i8[::1], f8[:, ::1], f8[:, ::1])")
def _predict_row(
    roots: np.ndarray, weights: np.ndarray, features: np.ndarray, heads: np.ndarray, whitened: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    for arm in range(len(heads)):
        if not 0 <= heads[arm] < len(roots):
            raise ValueError("the posterior does not fit the arms")
        multiply(features, roots[heads[arm]].T, whitened)
        mean = variance = 0.0
        for i in range(features.shape[1]):
            mean += weights[heads[arm], i] * features[0, i]
            variance += whitened[0, i] * whitened[0, i]
        out[0, arm], out[1, arm] = mean, math.sqrt(variance)


@in_place("void(f8[:, :, ::1], f8[:, ::1], f8[:, ::1], i8, i8, f8, f8[:, ::1])")
def _update(
    roots: np.ndarray, weights: np.ndarray, features: np.ndarray, row: int, head: int, target: float, room: np.ndarray
) -> None:
    if not 0 <= head < len(roots):
        raise ValueError("the posterior does not fit the arms")
    root, whitened, gain = roots[head], room[:1], room[1:]
    multiply(features[row : row + 1], root.T, whitened)
    multiply(whitened, root, gain)
    mean = variance = 0.0
    for i in range(len(root)):
        mean += weights[head, i] * features[row, i]
        variance += whitened[0, i] * whitened[0, i]
    shrink = 1 / (1 + variance + math.sqrt(1 + variance))
    for i in range(len(root)):
        weights[head, i] += gain[0, i] * (target - mean) / (1 + variance)
        pull = shrink * whitened[0, i]
        for j in range(len(root)):
            root[i, j] -= pull * gain[0, j]
