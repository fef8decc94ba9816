"""Worlds written in JAX, whose rollouts are compiled whole."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from populace.learning.policies import Actor
from populace.learning.steps import Rollout, Scene, Steps
from populace.learning.world import World


class Simulator(eqx.Module, World):
    """A world written in JAX. Write one copy of it; copies are batched, and a whole rollout is compiled.

    Subclasses are Equinox modules with `roles` and `horizon`. An agent leaves by turning its `present` to False.
    """

    horizon: eqx.AbstractVar[int]

    @abstractmethod
    def reset(self, key: PRNGKeyArray) -> Any:
        """A first state: any pytree of arrays."""

    @abstractmethod
    def observe(self, state: Any) -> Scene:
        """For each role, its agents' observations `[N, D]` and presence `[N]`."""

    @abstractmethod
    def step(self, state: Any, actions: Sequence[Array], key: PRNGKeyArray) -> tuple[Any, Sequence[Array]]:
        """The next state, and for each role its agents' rewards `[N]`."""

    def identity(self) -> Any:
        return type(self).__name__, repr(self.roles), self.horizon, self

    def play(self, actors: Sequence[Actor], episodes: int, seed: int) -> Rollout:
        return _play(self, tuple(actors), episodes, np.asarray(seed, np.uint32))


def parameter(default: float) -> Any:
    """A simulator's field that is kept as an array, so that a new value does not recompile."""
    return eqx.field(default=default, converter=lambda value: np.asarray(value, np.float32))


@eqx.filter_jit
def _play(world: Simulator, actors: tuple[Actor, ...], copies: int, seed: Any) -> Rollout:
    def advance(state: Any, keys: PRNGKeyArray) -> tuple[Any, Any]:
        scene = jax.vmap(world.observe)(state)
        actions = [actor.act(scene, keys[index]) for index, actor in enumerate(actors)]
        bounded = [role.within_bounds(chosen) for role, chosen in zip(world.roles, actions, strict=True)]
        state, rewards = jax.vmap(world.step)(state, bounded, jax.random.split(keys[-1], copies))
        return state, (scene, actions, rewards)

    first_key, key = jax.random.split(jax.random.key(seed))
    first = jax.vmap(world.reset)(jax.random.split(first_key, copies))
    # One step more than is kept gives the last observation.
    _, history = jax.lax.scan(advance, first, jax.random.split(key, (world.horizon + 1, len(actors) + 1)))
    return tuple(
        Steps(observations.astype(jnp.float32), present, actions[:-1], present[:-1], rewards[:-1].astype(jnp.float32))
        for (observations, present), actions, rewards in zip(*history, strict=True)
    )
