"""Maximum likelihood by Fisher scoring, with a trust region and a watch for coefficients that run off to infinity."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from populace.stats.choices import Curvature, Matrix, Vector
from populace.stats.identification import Identification, identify

Evaluation = tuple[float, Callable[[], Curvature]]
"""A log-likelihood (minus infinity where the model has no solution), and its curvature, computed only if asked for."""

_MAX_STEPS = 200
_FIRST_RADIUS = 10.0
_FAR = 1e4  # A term worth this many units of logit noise makes choices certain.
_FLAT = 0.01
_SECANT_MEMORY = 6


@dataclass(frozen=True)
class Maximum:
    estimate: Vector
    log_likelihood: float
    curvature: Curvature
    identification: Identification
    unbounded: Bool[np.ndarray, "K"]  # The likelihood keeps rising as these grow.
    converged: bool
    steps: int

    @property
    def identified(self) -> Bool[np.ndarray, "K"]:
        return self.identification.identified & ~self.unbounded


def maximise(
    evaluate: Callable[[Vector], Evaluation],
    start: Vector,
    scales: Vector,
    *,
    tolerance: float = 1e-4,
    give_up: Callable[[], bool] = lambda: False,
) -> Maximum | None:
    """Climb from `start` until the next step is under `tolerance` standard errors. None if `start` has no likelihood.

    `scales` holds the typical size of each term. At a true maximum the last step leaves the variances as they were.
    On the way to infinity each step multiplies them, which is how such coefficients are told from the rest.
    """
    estimate = np.array(start, float)
    height, curvature_here = evaluate(estimate)
    if not np.isfinite(height):
        return None
    curvature = curvature_here()
    split = identify(curvature, scales)
    radius, secants = _FIRST_RADIUS, []
    growing, lost = np.zeros(len(start), bool), np.zeros(len(start), bool)
    # With billions of choices the likelihood's own rounding exceeds any fixed tolerance.
    noise = 1e-12 * abs(height)

    converged, steps, gain = False, 0, np.inf
    while steps < _MAX_STEPS and radius > 1e-9:
        slope = split.whitener.T @ curvature.score
        converged = bool(slope @ slope <= max(tolerance**2, 1e-4 * noise))
        converged |= bool(gain < _FLAT and (np.abs(estimate * scales) > _FAR).any())
        if converged or give_up():
            break
        step, promised = _step(slope, _corrected(split, curvature, secants), split.whitener, scales, radius)
        length = float(np.linalg.norm(step * scales))
        trial, curvature_there = evaluate(estimate + step)
        steps += 1
        if not trial - height > 1e-4 * promised - noise:
            radius, secants = length / 4, []
            continue
        if promised > 100 * noise:
            ratio = (trial - height) / promised
            radius = max(radius, 3 * length) if ratio > 0.5 else radius if ratio > 0.1 else length / 2

        before, old_split, gain = curvature, split, trial - height
        estimate, height, curvature = estimate + step, trial, curvature_there()
        split = identify(curvature, scales)
        unexplained = before.score - curvature.score - (before.information + curvature.information) @ step / 2
        secants = [*secants, (step, unexplained)][-_SECANT_MEMORY:]
        growing = split.covariance.diagonal() > 1.3 * old_split.covariance.diagonal()
        lost = (lost | (old_split.identified & (steps > 2))) & ~split.identified

    far = np.abs(estimate * scales) > _FAR
    vague = split.identified & (split.covariance.diagonal() > 0.1 * estimate**2)
    unbounded = converged & (lost | (far & ~(split.identified & ~vague)) | (growing & vague & (steps > 2)))
    return Maximum(estimate, height, curvature, split, unbounded, converged, steps)


def _corrected(split: Identification, curvature: Curvature, secants: list[tuple[Vector, Vector]]) -> Matrix:
    """The curvature in whitened coordinates, with BFGS updates for what the information misses in a wrong model."""
    hessian = np.eye(split.whitener.shape[1])
    for step, unexplained in secants:
        moved = split.whitener.T @ curvature.information @ step
        change = moved + split.whitener.T @ unexplained
        if 0.01 * (moved @ moved) < moved @ change < 100 * (moved @ moved):
            pushed = hessian @ moved
            hessian += np.outer(change, change) / (moved @ change) - np.outer(pushed, pushed) / (moved @ pushed)
    return hessian


def _step(slope: Vector, hessian: Matrix, whitener: Matrix, scales: Vector, radius: float) -> tuple[Vector, float]:
    """The Levenberg-Marquardt step within `radius`, and the gain that it promises."""
    stretch = whitener * scales[:, None]
    move = np.linalg.solve(hessian, slope)
    if np.linalg.norm(stretch @ move) > radius:
        metric = stretch.T @ stretch
        damping = 0.25 / np.linalg.norm(metric)
        while np.linalg.norm(stretch @ move) > radius:
            move = np.linalg.solve(hessian + damping * metric, slope)
            damping *= max(2.0, np.linalg.norm(stretch @ move) / radius)
    return whitener @ move, float(slope @ move - move @ hessian @ move / 2)
