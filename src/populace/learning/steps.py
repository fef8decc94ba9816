"""Who acts in a world, and the arrays that record their play.

Axes: `T` steps, `B` copies of the world, `N` agents of one role, `D` numbers in an observation.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Box:
    """Continuous actions between bounds, which may be infinite."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def frame(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each component's middle and half width (0 and 1 where it is unbounded), and whether it is bounded."""
        bounded = np.isfinite(self.low) & np.isfinite(self.high) & np.less(self.low, self.high)
        low = np.where(bounded, self.low, -1).astype(np.float32)
        high = np.where(bounded, self.high, 1).astype(np.float32)
        return (high + low) / 2, (high - low) / 2, bounded


@dataclass(frozen=True)
class Role:
    """Agents that share a policy and a reward.

    Attributes:
        name: What the role is called in results.
        agents: The agents' names.
        observation_size: How many numbers one agent observes.
        actions: A count of discrete actions, or a `Box`.
        sides: The agents form this many equal, consecutive teams, each a crowd of its own.
        levels: For each observed number, how many categories it codes, or 0 for a quantity. Empty means all 0.
        choices: Where a discrete action has several parts or does not count from 0, each part's first value and count.
    """

    name: str
    agents: tuple[str, ...]
    observation_size: int
    actions: int | Box
    sides: int = 1
    levels: tuple[int, ...] = ()
    choices: tuple[tuple[int, int], ...] = ()

    @property
    def action_size(self) -> int:
        """The number of choices, or of components."""
        return len(self.actions.low) if isinstance(self.actions, Box) else self.actions

    @property
    def action_parts(self) -> int:
        """How many numbers an action has in the environment's own terms."""
        return self.action_size if isinstance(self.actions, Box) else len(self.choices) or 1

    def action_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each of those numbers."""
        if isinstance(self.actions, Box):
            return np.array(self.actions.low), np.array(self.actions.high)
        first, counts = np.transpose(self.choices or [(0, self.actions)])
        return first, first + counts - 1

    def within_bounds(self, actions: Any) -> Any:
        """Our actions as the world takes them."""
        if not isinstance(self.actions, Box):
            return actions
        return actions.clip(np.array(self.actions.low, np.float32), np.array(self.actions.high, np.float32))

    def encode(self, parts: np.ndarray) -> np.ndarray:
        """Our form of the environment's actions `[..., parts]`: discrete ones become one number from 0."""
        if isinstance(self.actions, Box):
            return parts.astype(np.float32)
        low, high = self.action_bounds()
        digits = np.moveaxis((parts - low).astype(int), -1, 0)
        return np.ravel_multi_index(tuple(digits), high - low + 1).astype(np.int32)

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """The environment's form `[..., parts]` of our actions."""
        if isinstance(self.actions, Box):
            return self.within_bounds(actions).astype(np.float32)
        low, high = self.action_bounds()
        return np.stack(np.unravel_index(actions, high - low + 1), axis=-1) + low

    def blank_actions(self, *shape: int) -> np.ndarray:
        """Zeros to hold the actions of all its agents, with leading axes `shape`."""
        if isinstance(self.actions, Box):
            return np.zeros((*shape, len(self.agents), self.action_size), np.float32)
        return np.zeros((*shape, len(self.agents)), np.int32)


class Sight(NamedTuple):
    """What one role's agents observe, `[..., N, D]`, and which of them are in the world, `[..., N]`."""

    observations: Any
    present: Any


Scene = tuple[Sight, ...]
"""One `Sight` for each role."""


class Steps(NamedTuple):
    """One role's part in a stretch of play.

    An agent that acts at t and is absent at t + 1 has reached its end. One that is present but does not act was cut
    off by a time limit: its future still counts, and a new episode may begin on the next row.
    """

    observations: Any  # [T + 1, B, N, D]
    present: Any  # [T + 1, B, N]
    actions: Any  # [T, B, N], or [T, B, N, A] when continuous
    acted: Any  # [T, B, N]
    rewards: Any  # [T, B, N]

    @property
    def ended(self) -> np.ndarray:
        """`[T, B, N]`: the steps with which an agent reached its end."""
        return np.asarray(self.acted) & ~np.asarray(self.present)[1:]


Rollout = tuple[Steps, ...]
"""One `Steps` for each role."""


def scenes(rollout: Rollout, rows: slice = slice(None)) -> Scene:
    """What everyone saw at some rows of a rollout."""
    return tuple(Sight(steps.observations[rows], steps.present[rows]) for steps in rollout)


def episode_returns(steps: Steps, rewards: Any = None) -> np.ndarray:
    """Each copy's undiscounted return, averaged over the agents that took part. Each copy holds one episode."""
    acted = np.asarray(steps.acted)
    earned = np.where(acted, steps.rewards if rewards is None else rewards, 0)
    return earned.sum(axis=(0, 2), dtype=np.float64) / np.maximum(acted.any(axis=0).sum(axis=1), 1)


def mean_of(values: Any, counted: Any) -> float:
    """The mean of `values` where `counted` holds, or 0 if that is nowhere."""
    counted = np.asarray(counted)
    return float(np.asarray(values).sum(where=counted) / max(counted.sum(), 1))


def draw_rows(acted: Any, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Flat positions of steps that were taken, shuffled, and repeated only when they run out."""
    rows = np.flatnonzero(acted)
    if not len(rows):
        return np.zeros(shape, np.int32)
    passes = -(-np.prod(shape) // len(rows))
    return np.resize(np.concatenate([rng.permutation(rows) for _ in range(passes)]), shape).astype(np.int32)


def flat(array: Any) -> Any:
    """Merge the axes of time, copies and agents."""
    return array.reshape(-1, *array.shape[3:])
