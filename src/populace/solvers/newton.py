"""Newton's method along the path from a prior to an equilibrium, on which a barrier falls to zero.

A dive (a primal-dual interior-point method) takes long steps and usually arrives in 10 to 30. Where the path folds, it
is followed by arclength, turning with it, and a new dive is tried from each new depth.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from populace.solvers.linearised import Conditions, Directions, Point

_DIVE_STEPS = 60
_DEEPEST = 1e-16
"""The lowest barrier, relative to the scale of the rewards."""


class Proposal(NamedTuple):
    """One Newton step. Only a point whose `barrier` is near the tolerance is worth judging."""

    point: Point
    barrier: float


def dive(conditions: Conditions, point: Point, barrier: float) -> Iterator[Proposal]:
    """Mehrotra's rule picks each next barrier. Ends where steps become too short, which is a sign of a fold."""
    prior, allowed = conditions.prior, conditions.allowed
    slack, short_steps = np.where(allowed, barrier * prior / point.policy, 1), 0
    for _ in range(_DIVE_STEPS):
        found = conditions.directions(point, barrier, slack)
        centring = np.where(allowed, barrier * prior / (point.policy * slack), 1)
        relative, along = found.policy[..., 0], found.policy[..., 1]
        reach = _longest(relative - along, np.where(allowed, along - relative - 1, 0))
        ratio = min(max((1 - reach) ** 2, 0.01), 0.7)
        blend = np.array([1, ratio - 1])
        d_policy = found.policy @ blend
        d_slack = np.where(allowed, ratio * centring - 1 - d_policy, 0)
        length = _longest(d_policy, d_slack)
        short_steps = short_steps + 1 if length < 0.1 else 0
        if not length > 1e-4 or short_steps > 4:
            return
        blend *= length
        point = conditions.moved(point, point.policy * (1 + length * d_policy), found.value @ blend, found.mass @ blend)
        slack *= 1 + length * d_slack
        barrier = float((point.policy * slack)[allowed].sum() / prior.sum())
        yield Proposal(point, barrier)
        if barrier < _DEEPEST * conditions.scale:
            return


def _longest(*relative_changes: np.ndarray) -> float:
    """The longest step, up to 1, that leaves a little of every quantity."""
    steepest = -np.min([change.min() for change in relative_changes])
    return 1.0 if steepest <= 0.995 else float(0.995 / steepest)


def follow(conditions: Conditions, point: Point, barrier: float) -> Iterator[Proposal]:
    """Trace the path in the logs of the policy and of the barrier, from a barrier high enough that it has no fold."""
    settled = yield from _correct(conditions, point, barrier, None)
    if settled is None:
        return
    point, barrier, found, _ = settled
    side = -found.orientation
    tangent, length, dived_at = _tangent(found, side), 0.5, barrier
    while length > 1e-7 and _DEEPEST < barrier / conditions.scale < 1e6:
        rise = length * tangent[-1]
        guess = _shifted(conditions, point, found, np.array([0, rise]))
        settled = yield from _correct(conditions, guess, barrier * np.exp(rise), length)
        turned = tangent if settled is None else _tangent(settled[2], side)
        if settled is None or turned @ tangent < 0.7:
            length /= 2
            continue
        point, barrier, found, strain = settled
        length *= min(2, max(0.6, 1 / np.sqrt(strain + 1e-9)), 0.4 / np.sqrt(2.0001 - 2 * turned @ tangent))
        tangent = turned
        if barrier < dived_at / 4:
            dived_at = barrier
            yield from dive(conditions, point, barrier)


def _correct(conditions: Conditions, point: Point, barrier: float, length: float | None):  # noqa: ANN202
    """Return to the path by the shortest steps, or at a fixed barrier if there is no `length` of a step to undo."""
    last, strain = np.inf, 0.0
    for count in range(6 if length else 30):
        found = conditions.directions(point, barrier)
        step, along = found.policy[..., 0].ravel(), found.policy[..., 1].ravel()
        rise = -(step @ along) / (1 + along @ along) if length else 0.0
        size = np.abs(step + rise * along).max() + abs(rise)
        yield Proposal(point, np.inf)
        if not size < (min(1, 0.7 * last) if length else np.inf):
            return None
        strain = strain if count else size / 0.2
        point = _shifted(conditions, point, found, np.array([1, rise]) / max(1, size))
        barrier, last = barrier * np.exp(rise), size
        if size < min(0.01, 0.1 * (length or 1)):
            return point, barrier, found, strain
    return None


def _tangent(found: Directions, side: float) -> np.ndarray:
    direction = np.append(found.policy[..., 1], 1)
    return direction * (side * found.orientation / np.linalg.norm(direction))


def _shifted(conditions: Conditions, point: Point, found: Directions, blend: np.ndarray) -> Point:
    # Rare states fill and empty by factors, as rare actions do.
    d_mass = found.mass @ blend
    growth = np.clip(d_mass / (point.mass + 1e-300), -30, 1)
    d_mass = np.where((growth < 0) & (point.mass < 1e-3), point.mass * np.expm1(growth), d_mass)
    return conditions.moved(point, point.policy * np.exp(found.policy @ blend), found.value @ blend, d_mass)
