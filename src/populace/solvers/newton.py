"""Newton's method along the path from a prior to an equilibrium, on which a barrier falls to zero.

A dive (a primal-dual interior-point method) takes long steps and usually arrives in 10 to 30. Where the path folds, it
is followed by arclength, turning with it, and a new dive is tried from each new depth.

Folds in distant periods are independent, so a path that meets them at the same height turns back through each one for
every turn of the others, and its length grows exponentially with the horizon. With a `lag`, the barrier falls in a few
periods at a time, and the folds come one after another.
"""

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from populace.solvers.linearised import Conditions, Directions, Point

_DIVE_STEPS = 60
_CEILING, _LEDGE, _DEEPEST = 3.0, 1e-4, 1e-16
"""Relative to the rewards: where barriers start, where early ones wait for the late, and where the search ends."""


class Proposal(NamedTuple):
    """One Newton step. Only a point whose highest `barrier` is near the tolerance is worth judging."""

    point: Point
    barrier: float


def dive(conditions: Conditions, point: Point, barrier: Any = None, slack: Any = None) -> Iterator[Proposal]:
    """Mehrotra's rule picks each next barrier. Ends where steps become too short, which is a sign of a fold."""
    prior, allowed = conditions.prior, conditions.allowed
    barrier = conditions.scale if barrier is None else barrier
    slack, short_steps = np.where(allowed, barrier * prior / point.policy if slack is None else slack, 1), 0
    for _ in range(_DIVE_STEPS):
        found = conditions.directions(point, barrier, slack=slack)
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
        barrier = barrier * ((point.policy * slack / barrier)[allowed].sum() / prior.sum())
        yield Proposal(point, np.max(barrier))
        if np.max(barrier) < _DEEPEST * conditions.scale:
            return


def dive_from_near(conditions: Conditions, policy: np.ndarray, mass: np.ndarray) -> Iterator[Proposal]:
    """Dive from a policy that is almost an equilibrium, at the low barrier that its regret suggests."""
    point, loss = conditions.start(policy, mass)
    if conditions.temperature:
        loss = np.zeros_like(loss)  # The entropy bonus already accounts for it.
    barrier = max(float((point.policy * loss).sum(-1).mean()), 1e-10 * conditions.scale)
    yield from dive(conditions, point, barrier, np.maximum(loss, barrier * conditions.prior / point.policy))


def _longest(*relative_changes: np.ndarray) -> float:
    """The longest step, up to 1, that leaves a little of every quantity."""
    steepest = -np.min([change.min() for change in relative_changes])
    return 1.0 if steepest <= 0.995 else float(0.995 / steepest)


class _Path:
    """Each period's barrier as a function of one `level`, which is the log of the highest."""

    def __init__(self, conditions: Conditions, lag: float) -> None:
        self.conditions = conditions
        delays = lag * np.arange(len(conditions.prior))[:, None, None]
        self.lead = delays.max() - delays
        self.top = self.lead.max() + np.log(_CEILING) + 1

    def barrier(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The barriers, and the slopes of their logs."""
        own, shared = _sigmoid(level - self.lead - np.log(_CEILING)), _sigmoid(level)
        height = _CEILING * own + _LEDGE * shared
        return self.conditions.scale * height, (_CEILING * own * (1 - own) + _LEDGE * shared * (1 - shared)) / height

    def directions(self, point: Point, level: float) -> Directions:
        barrier, lean = self.barrier(level)
        return self.conditions.directions(point, barrier, lean=lean)


class _Footing(NamedTuple):
    point: Point
    level: float
    found: Directions
    strain: float  # How far the prediction missed the path, against what is comfortable.


def follow(conditions: Conditions, point: Point, lag: float, patience: float) -> Iterator[Proposal]:
    """Trace the path in the logs of the policy and of the barrier, from a barrier high enough that it has no fold.

    Each period's barrier falls `lag` later than the one before, in units of its log. Paths vary widely in length, so
    this one is dropped after `patience` strides that gain no depth.
    """
    path = _Path(conditions, lag)
    here = yield from _correct(path, point, path.top, None)
    if here is None:
        return
    side = -here.found.orientation
    tangent, length, dived_at = _tangent(here.found, side), 0.5, 0.0
    deepest, idle = here.level, 0
    while length > 1e-7 and idle < patience and np.log(_DEEPEST) < here.level < path.top + 10:
        deepest, idle = (here.level, 0) if here.level < deepest - lag / 2 else (deepest, idle + 1)
        rise = length * tangent[-1]
        guess = _shifted(conditions, here.point, here.found, np.array([0, rise]))
        there = yield from _correct(path, guess, here.level + rise, length)
        turned = tangent if there is None else _tangent(there.found, side)
        if there is None or turned @ tangent < 0.5:
            length /= 2
            continue
        length *= min(2, max(0.6, 1 / np.sqrt(there.strain + 1e-9)), 0.6 / np.sqrt(2.0001 - 2 * turned @ tangent))
        here, tangent = there, turned
        if here.level < dived_at - 1.4:
            dived_at = here.level
            yield from dive(conditions, here.point, path.barrier(here.level)[0])


def _correct(
    path: _Path, point: Point, level: float, length: float | None
) -> Generator[Proposal, None, _Footing | None]:
    """Return to the path by the shortest steps, or at a fixed level if no step of some `length` led here."""
    last, strain = np.inf, 0.0
    for count in range(6 if length else 30):
        found = path.directions(point, level)
        step, along = found.policy[..., 0].ravel(), found.policy[..., 1].ravel()
        rise = -(step @ along) / (1 + along @ along) if length else 0.0
        size = np.abs(step + rise * along).max() + abs(rise)
        yield Proposal(point, np.inf)
        if not size < (min(1, 0.7 * last) if length else np.inf):
            return None
        strain = strain if count else size / 0.4
        point = _shifted(path.conditions, point, found, np.array([1, rise]) / max(1, size))
        level, last = level + rise, size
        if size < min(0.05, 0.1 * (length or 1)):
            return _Footing(point, level, found, strain)
    return None


def _tangent(found: Directions, side: float) -> np.ndarray:
    direction = np.append(found.policy[..., 1], 1)
    return direction * (side * found.orientation / np.linalg.norm(direction))


def _shifted(conditions: Conditions, point: Point, found: Directions, blend: np.ndarray) -> Point:
    # Rare states empty by factors, as rare actions do.
    d_mass = found.mass @ blend
    growth = np.clip(d_mass / (point.mass + 1e-300), -30, 1)
    d_mass = np.where((growth < 0) & (point.mass < 1e-3), point.mass * np.expm1(growth), d_mass)
    return conditions.moved(point, point.policy * np.exp(found.policy @ blend), found.value @ blend, d_mass)


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))
