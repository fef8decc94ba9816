"""A small Markov game as a world, in which every agent observes the state's number."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from populace.games.markov import MarkovGame
from populace.learning.settings import Settings
from populace.learning.simulator import Simulator
from populace.learning.steps import Role, Scene, Sight


class MarkovWorld(Simulator):
    rewards: Any
    transition: Any
    initial: Any
    horizon: int = eqx.field(static=True)
    discount: float = eqx.field(static=True)

    @classmethod
    def of(cls, game: MarkovGame) -> "MarkovWorld":
        return cls(
            rewards=game.rewards.astype(np.float32),
            transition=game.transition.astype(np.float32),
            initial=game.initial.astype(np.float32),
            horizon=game.horizon,
            discount=game.discount,
        )

    @property
    def roles(self) -> tuple[Role, ...]:
        _, states, *counts = self.rewards.shape
        return tuple(Role(f"agent_{i}", (f"agent_{i}",), 1, count, levels=(states,)) for i, count in enumerate(counts))

    def reset(self, key: PRNGKeyArray) -> Array:
        return jax.random.categorical(key, jnp.log(self.initial))

    def observe(self, state: Array) -> Scene:
        return (Sight(state.reshape(1, 1).astype(jnp.float32), jnp.ones(1, bool)),) * len(self.rewards)

    def step(self, state: Array, actions: Sequence[Array], key: PRNGKeyArray) -> tuple[Array, list[Array]]:
        cell = (state, *(action[0] for action in actions))
        rewards = [table[cell][None] for table in self.rewards]
        return jax.random.categorical(key, jnp.log(self.transition[cell])), rewards

    def settings(self) -> Settings:
        return Settings(copies=max(1024 // self.horizon, 16), discount=min(self.discount, 0.99))
