"""Fixed points of an expensive, compiled map, with no step size to tune.

The loop runs on the host: each pass is a whole sweep of the game, so the loop's own cost is small, and it then needs no
compilation for a new shape.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Map = Callable[[np.ndarray], np.ndarray]

_MEMORY_BYTES = 2**28
_DAMPING = 0.3


class FixedPoint(NamedTuple):
    point: np.ndarray
    residual: float
    converged: bool


def anderson(step: Map, start: np.ndarray, *, tolerance: float, max_steps: int = 80, memory: int = 40) -> FixedPoint:
    """Anderson acceleration. On a linear map, and while its memory lasts, it is GMRES."""
    memory = max(3, min(memory, _MEMORY_BYTES // max(start.nbytes, 1)))
    residual_changes, image_changes = np.empty((memory, start.size)), np.empty((memory, start.size))
    gram = np.zeros((memory, memory))
    point, best, previous = start.ravel(), FixedPoint(start, np.inf, False), None
    for count in range(max_steps):
        image = np.asarray(step(point.reshape(start.shape))).ravel()
        residual = image - point
        size = float(np.abs(residual).max(initial=0))
        if size < best.residual:
            best = FixedPoint(point.reshape(start.shape), size, size <= tolerance)
        if best.converged or not np.isfinite(size):
            break
        point = image
        if previous is not None:
            slot, filled = (count - 1) % memory, min(count, memory)
            length = np.linalg.norm(residual - previous[0]) or 1.0
            residual_changes[slot], image_changes[slot] = (
                (residual - previous[0]) / length,
                (image - previous[1]) / length,
            )
            gram[slot, :filled] = gram[:filled, slot] = residual_changes[:filled] @ residual_changes[slot]
            weights = np.linalg.solve(
                gram[:filled, :filled] + 1e-13 * np.eye(filled), residual_changes[:filled] @ residual
            )
            point = image - weights @ image_changes[:filled]
        previous = residual, image
    return best


def fixed_point(step: Map, start: np.ndarray, *, tolerance: float, patience: int = 40) -> FixedPoint:
    """Anderson acceleration; where that fails, along the path x = w step(x) + (1 - w) start as w grows to 1.

    `patience` is the number of stages that may be tried.
    """
    weight, stride, reached = 0.0, 1.0, start
    best = FixedPoint(start, np.inf, False)
    for _ in range(patience):
        target = min(1.0, weight + stride)
        if target == 1:
            found = anderson(step, reached, tolerance=tolerance)
            if found.residual < 1e-4 and not found.converged:
                found = anderson(step, found.point, tolerance=tolerance, max_steps=300, memory=100)
            best = min(best, found, key=lambda attempt: attempt.residual)
            if found.converged:
                break
        else:
            found = anderson(lambda x, w=target: w * step(x) + (1 - w) * start, reached, tolerance=1e-4, max_steps=40)
        if found.converged:
            weight, stride, reached = target, 2 * stride, found.point
        else:
            stride = (target - weight) / 4
    return best


def damped(step: Map, point: np.ndarray, rounds: int, *, momentum: float = 0.0, longest: float = np.inf) -> np.ndarray:
    """Short steps towards the map's image. Unlike accelerated ones, they lead only to a fixed point that is stable."""
    velocity = np.zeros_like(point)
    for _ in range(rounds if point.size else 0):
        velocity = momentum * velocity + _DAMPING * np.clip(step(point) - point, -longest, longest)
        point = point + velocity
    return point


def feedback(step: Map, point: np.ndarray, rounds: int = 15) -> float:
    """The largest real part among the eigenvalues of the map's slope at `point`, by Arnoldi's method.

    Above 1, some small push comes back larger than it went in.
    """
    nudge, image = 1e-6, np.asarray(step(point))
    direction = np.random.default_rng(0).normal(size=point.size)
    basis, hessenberg = [direction / np.linalg.norm(direction)], np.zeros((rounds + 1, rounds))
    for column in range(rounds):
        pushed = (np.asarray(step(point + nudge * basis[-1].reshape(point.shape))) - image).ravel() / nudge
        for row, earlier in enumerate(basis):
            hessenberg[row, column] = earlier @ pushed
            pushed -= hessenberg[row, column] * earlier
        hessenberg[column + 1, column] = np.linalg.norm(pushed)
        if not hessenberg[column + 1, column] > 1e-6:
            break
        basis.append(pushed / hessenberg[column + 1, column])
    return float(np.linalg.eigvals(np.nan_to_num(hessenberg[:-1])).real.max())
