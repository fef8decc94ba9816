"""The protocol between the learners and a world, and its form for simulators written in JAX."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from populace.learning.policies import Actor, RandomActor
from populace.learning.steps import Box, Role, Rollout, Scene, Steps
from populace.learning.views import CrowdView, View

MOST_FOR_JOINT_VIEW = 8


@dataclass(frozen=True)
class Settings:
    """How to train. Each world brings its own defaults.

    Attributes:
        rounds: How many batches of play to learn from.
        copies: Worlds played side by side in a round.
        discount: The weight of the next step's value.
        trace: The lambda of generalised advantage estimation.
        hidden: Layer widths of the policy.
        critic_hidden: Layer widths of the critic and of AIRL's potential.
        rate: The policy's first learning rate, which falls to zero.
        epochs: Passes over each round's steps.
        batch: Agent-steps in one gradient step.
        temperature: The final weight of entropy when training on a reward.
        softness: Without a temperature, it is this share of the spread of an untrained team's rewards.
        exploration: The temperature starts this many times higher.
        reward_hidden: Layer widths of the reward; none makes it linear.
        reward_rate: The discriminator's first learning rate.
        reward_updates: The discriminator's gradient steps in a round.
        reward_penalty: The L2 penalty on the reward's weights.
        memory: About how many past rounds the discriminator's samples come from.
        sampler_share: The part of a crowd that the sampler plays, among clones of the experts.
        averaged: Whether AIRL's discriminator averages over the luck of a step. It needs a linear reward.
    """

    rounds: int = 150
    copies: int = 32
    discount: float = 0.99
    trace: float = 0.95
    hidden: tuple[int, ...] = (64, 64)
    critic_hidden: tuple[int, ...] = (64, 64)
    rate: float = 1e-3
    epochs: int = 4
    batch: int = 256
    temperature: float | None = None
    softness: float = 0.03
    exploration: float = 3.0
    reward_hidden: tuple[int, ...] = (32, 32)
    reward_rate: float = 3e-3
    reward_updates: int = 8
    reward_penalty: float = 1e-4
    memory: int = 8
    sampler_share: float = 0.25
    averaged: bool = False


class World(ABC):
    """Anything that agents can play in."""

    @property
    @abstractmethod
    def roles(self) -> tuple[Role, ...]:
        """Who plays here."""

    @property
    def competitive(self) -> bool:
        """Whether a policy should be scored against the expert, and not among its own kind."""
        return any(role.sides > 1 for role in self.roles)

    @property
    def cooperative(self) -> bool:
        """Whether every agent is paid its side's mean reward."""
        return False

    def identity(self) -> Any:
        """A pytree that tells this world from others, for checkpoints."""
        return repr(self.roles)

    @abstractmethod
    def play(self, actors: Sequence[Actor], episodes: int, seed: int) -> Rollout:
        """Whole episodes, one in each copy, with one actor for each role."""

    def sample(self, actors: Sequence[Actor], copies: int, seed: int, *, restart: bool) -> Rollout:
        """A round of play for training, always of one shape. It may go on from the last, unless `restart` is set."""
        return self.play(actors, copies, seed)

    def practise(self, actors: Sequence[Actor], copies: int, seed: int, *, restart: bool, progress: float) -> Rollout:
        """A round for training on a given reward, `progress` of the way through. It need not look like real play."""
        return self.sample(actors, copies, seed, restart=restart)

    def view(self) -> View:
        """How networks see this world."""
        many = sum(len(role.agents) for role in self.roles) > MOST_FOR_JOINT_VIEW
        return (CrowdView if many else View)(self.roles)

    def settings(self) -> Settings:
        return Settings()

    def fit_settings(self) -> Settings:
        """The defaults for learning from demonstrations."""
        return self.settings()

    def random_actors(self) -> list[Actor]:
        return [RandomActor(role) for role in self.roles]

    def scripted_actors(self) -> dict[str, list[Actor]]:
        """Hand-written play to compare with, by name."""
        return {}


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


def within_bounds(role: Role, actions: Any) -> Any:
    """Actions as the world takes them."""
    space = role.actions
    return (
        actions.clip(np.array(space.low, np.float32), np.array(space.high, np.float32))
        if isinstance(space, Box)
        else actions
    )


@eqx.filter_jit
def _play(world: Simulator, actors: tuple[Actor, ...], copies: int, seed: Any) -> Rollout:
    def advance(state: Any, keys: PRNGKeyArray) -> tuple[Any, Any]:
        scene = jax.vmap(world.observe)(state)
        actions = [actor.act(scene, keys[index]) for index, actor in enumerate(actors)]
        bounded = [within_bounds(role, chosen) for role, chosen in zip(world.roles, actions, strict=True)]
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
