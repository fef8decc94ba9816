"""A panel as the thesis's estimators see it: the choices, the crowd as it was observed, and the dynamics."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.core.passes import Time
from populace.core.sweep import Outlook
from populace.core.transitions import Dense, Transition
from populace.inverse.arena import PanelArena, each_market
from populace.inverse.equilibrium import System
from populace.inverse.free_form.figures import Counts, observed_crowds
from populace.inverse.setting import TIME

CLOSED = -1e4
"""The reward of a closed option. It is never chosen, and unlike minus infinity it leaves every gradient finite."""


class Lesson(eqx.Module):
    """Arrays have a leading axis of markets, which `by_market` takes off.

    Attributes:
        choices: The part of all choices in each cell; zero in periods that the panel does not show.
        drawn: The frequencies of sampled next states, where they stand in for the arena's transitions.
    """

    arena: PanelArena
    crowds: Float[Array, "*M T C"]
    choices: Float[Array, "*M T G S A"]
    drawn: Float[Array, "*M T #G S A S"] | None
    outlook: Outlook = eqx.field(static=True)
    moves: bool = eqx.field(static=True)

    @classmethod
    def of(cls, system: System, counts: Counts, drawn: np.ndarray | None) -> Self:
        setting = system.design.setting
        unseen = [(0, system.shape[TIME] - counts.shape[TIME]) if axis == TIME else (0, 0) for axis in range(5)]
        arena = system.arena(np.zeros(system.design.size), setting.discount)
        arrays: Any = (observed_crowds(system, counts), np.pad(counts / counts.sum(), unseen), drawn)
        return cls(replace(arena, extra=None), *arrays, setting.outlook, setting.moves)

    def by_market(self, function: Callable[..., Any], arena: PanelArena, *arrays: Any) -> Any:
        """`function(lesson, *arrays)` for each market, under the reward of `arena`."""

        def one(arena: PanelArena, own: tuple, *arrays: Any) -> Any:
            return function(Lesson(arena, *own, self.outlook, self.moves), *arrays)

        return each_market(one, arena, (self.crowds, self.choices, self.drawn), *arrays)

    @property
    def times(self) -> Array:
        return jnp.arange(len(self.crowds))

    def backdrop(self) -> "Backdrop":
        """One market's game for a single agent, who takes the observed crowd as given."""
        return Backdrop(self, reward_table(self.arena, self.crowds))


@dataclass(frozen=True)
class Backdrop:
    """Implements `core.passes.Arena`. All periods' rewards are computed at once, which suits a network."""

    lesson: Lesson
    rewards: Float[Array, "T G S A"]

    @property
    def initial(self) -> Array:
        return self.lesson.arena.initial

    @property
    def discount(self) -> Array:
        return self.lesson.arena.discount

    def reward(self, time: Time, crowd: Array) -> Array:
        return self.rewards[time]

    def transition(self, time: Time, crowd: Array) -> Transition:
        drawn = self.lesson.drawn
        return self.lesson.arena.transition(time, crowd) if drawn is None else Dense(drawn[time])

    def observe(self, time: Time, mass: Array, policy: Array) -> Array:
        return self.lesson.crowds[time]


def reward_table(arena: PanelArena, crowds: Float[Array, "T C"]) -> Float[Array, "T G S A"]:
    return jnp.maximum(jax.vmap(arena.reward)(jnp.arange(len(crowds)), crowds), CLOSED)
