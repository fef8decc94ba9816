"""The ridge posterior that the linear and neural-linear methods share."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_lapack_funcs

from populace.bandits.compiled import Slices, kernel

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

    @classmethod
    def empty(cls, heads: int, size: int, penalty: float) -> "Ridge":
        return cls(np.tile(np.eye(size) / math.sqrt(penalty), (heads, 1, 1)), np.zeros((heads, size)), penalty)

    def predict(self, features: np.ndarray, heads: np.ndarray) -> np.ndarray:
        """Means and widths sqrt(f A^-1 f), [2, arms]: for one row under each head, or else each row under one head."""
        if len(features) == 1:
            return predict_row(self.roots, self.weights, features, heads)
        widths = np.linalg.norm(features @ self.roots[heads[0]].T, axis=1)
        return np.stack([features @ self.weights[heads[0]], widths])

    def draw(
        self, features: np.ndarray, heads: np.ndarray, draws: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The arms' means, and joint draws of their deviations from those, [draws, arms]."""
        if len(features) == 1:
            means, widths = self.predict(features, heads)
            return means, rng.standard_normal((draws, len(heads))) * widths
        deviations = rng.standard_normal((draws, features.shape[1])) @ self.roots[heads[0]] @ features.T
        return features @ self.weights[heads[0]], deviations

    def update(self, features: np.ndarray, head: int, target: float) -> None:
        _update(self.roots, self.weights, features, head, target)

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


@kernel()
def _whitened(roots: np.ndarray, weights: np.ndarray, features: np.ndarray, head: int, out: np.ndarray) -> tuple:
    """Write R f to `out`; return the mean and the variance."""
    size = len(features)
    if not 0 <= head < len(roots) or roots.shape[1:] != (size, size) or weights.shape != roots.shape[:2]:
        raise ValueError("the posterior does not fit the features")
    mean = variance = 0.0
    np.dot(roots[head], features, out)
    for i in range(size):
        mean += weights[head, i] * features[i]
        variance += out[i] * out[i]
    return mean, variance


@kernel("f8[:, ::1](f8[:, :, ::1], f8[:, ::1], f8[:, ::1], i8[::1])")
def predict_row(roots: np.ndarray, weights: np.ndarray, features: np.ndarray, heads: np.ndarray) -> np.ndarray:
    out, scratch = np.empty((2, len(heads))), np.empty(features.shape[1])
    for arm in range(len(heads)):
        out[0, arm], variance = _whitened(roots, weights, features[0], heads[arm], scratch)
        out[1, arm] = math.sqrt(variance)
    return out


@kernel("void(f8[:, :, ::1], f8[:, ::1], f8[::1], i8, f8)")
def _update(roots: np.ndarray, weights: np.ndarray, features: np.ndarray, head: int, target: float) -> None:
    whitened = np.empty(len(features))
    mean, variance = _whitened(roots, weights, features, head, whitened)
    root = roots[head]
    gain = np.dot(whitened, root)
    shrink = 1 / (1 + variance + math.sqrt(1 + variance))
    for i in range(len(features)):
        weights[head, i] += gain[i] * (target - mean) / (1 + variance)
        pull = shrink * whitened[i]
        for j in range(len(features)):
            root[i, j] -= pull * gain[j]
