"""Three particle worlds of Lowe et al. (2017), in JAX, with the physics, observations and rewards of mpe2 1.2."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from populace.learning.policies import Actor
from populace.learning.settings import Settings
from populace.learning.simulator import Simulator, parameter
from populace.learning.steps import Role, Scene, Sight
from populace.learning.views import View
from populace.worlds import geometry, scripts

TIME_STEP = 0.1
CONTACT_FORCE = 100.0
CONTACT_MARGIN = 1e-3


class Particles(NamedTuple):
    """The state of one world. Only the agents that can move have a position."""

    positions: Float[Array, "N 2"]
    velocities: Float[Array, "N 2"]
    landmarks: Float[Array, "L 2"]
    goal: Array  # Which landmark is the goal.
    message: Array  # What the speaker said last, or -1.


class ParticleWorld(Simulator):
    """Discs pushed about a plane. Actions are: nothing, left, right, down, up.

    Attributes:
        horizon: Steps in an episode.
        damping: The share of its speed that an agent loses in a step.
        force: The strength of an agent's push.
        extent: Agents and landmarks start within this distance of the centre, on each axis.
    """

    horizon: int = eqx.field(static=True, default=50)
    damping: Any = parameter(0.25)
    force: Any = parameter(5.0)
    extent: Any = parameter(1.0)

    cast: eqx.AbstractClassVar[tuple[Role, ...]]
    movers: eqx.AbstractClassVar[int]
    landmarks: eqx.AbstractClassVar[int]
    contact: eqx.AbstractClassVar[float]  # The distance at which two agents touch.

    @property
    def roles(self) -> tuple[Role, ...]:
        return self.cast

    def reset(self, key: PRNGKeyArray) -> Particles:
        draws = jax.random.uniform(key, (self.movers + self.landmarks + 1, 2), jnp.float32)
        places = self.extent * (2 * draws - 1)
        goal = (draws[-1, 0] * self.landmarks).astype(jnp.int32)
        positions = places[: self.movers]
        return Particles(positions, jnp.zeros_like(positions), places[self.movers : -1], goal, jnp.int32(-1))

    def settings(self) -> Settings:
        return Settings(
            rounds=150,
            copies=128,
            discount=0.93,
            trace=0.7,
            hidden=(32,),
            critic_hidden=(32, 32),
            rate=6e-3,
            epochs=1,
            batch=512,
            softness=0.01,
            exploration=5.0,
            reward_hidden=(),
            reward_rate=5e-2,
            reward_updates=16,
            reward_penalty=1e-5,
        )

    def moved(self, state: Particles, moves: Array) -> Particles:
        """Positions advance with the old velocities, so a push shows in the position one step later."""
        pushes = (moves[:, None] == np.array([2, 4])).astype(jnp.float32) - (moves[:, None] == np.array([1, 3]))
        forces = list(self.force * pushes)
        for one, other in combinations(range(self.movers), 2):
            gap = state.positions[one] - state.positions[other]
            distance = geometry.length(gap)
            overlap = CONTACT_MARGIN * jax.nn.softplus((self.contact - distance) / CONTACT_MARGIN)
            repulsion = gap * (CONTACT_FORCE * overlap / jnp.maximum(distance, 1e-12))
            forces[one], forces[other] = forces[one] + repulsion, forces[other] - repulsion
        return state._replace(
            positions=state.positions + TIME_STEP * state.velocities,
            velocities=(1 - self.damping) * state.velocities + TIME_STEP * jnp.stack(forces),
        )


class Navigation(ParticleWorld):
    """Three agents should cover three landmarks without bumping into each other (`simple_spread`)."""

    cast: ClassVar = (Role("agent", ("agent_0", "agent_1", "agent_2"), 18, 5),)
    movers: ClassVar = 3
    landmarks: ClassVar = 3
    contact: ClassVar = 0.3

    def observe(self, state: Particles) -> Scene:
        own = state.positions[:, None]
        fellows = state.positions[np.array([[1, 2], [0, 2], [0, 1]])]
        parts = [state.velocities[:, None], own, state.landmarks - own, fellows - own, jnp.zeros((3, 2, 2), own.dtype)]
        return (Sight(jnp.concatenate(parts, axis=1).reshape(3, -1), jnp.ones(3, bool)),)

    def step(self, state: Particles, actions: Sequence[Array], key: Any) -> tuple[Particles, list[Array]]:
        state = self.moved(state, actions[0])
        first, second, third = (geometry.length(state.landmarks - position) for position in state.positions)
        uncovered = sum(jnp.minimum(jnp.minimum(first, second), third))
        gaps = (geometry.length(state.positions - jnp.roll(state.positions, shift, 0)) for shift in (1, 2))
        bumps = sum(gap < self.contact for gap in gaps)
        return state, [-jnp.add(uncovered, bumps) / 2]

    def view(self) -> View:
        return geometry.NavigationView(self.roles, "next-state")

    def scripted_actors(self) -> dict[str, list[Actor]]:
        return {"scripted": [scripts.Assigner()]}


class Communication(ParticleWorld):
    """A speaker who knows the goal must tell a listener which landmark to go to (`simple_speaker_listener`)."""

    cast: ClassVar = (Role("speaker", ("speaker_0",), 3, 3), Role("listener", ("listener_0",), 11, 5))
    movers: ClassVar = 1
    landmarks: ClassVar = 3
    contact: ClassVar = 0.0

    def observe(self, state: Particles) -> Scene:
        colour = jnp.where(state.goal == np.arange(3), np.float32(0.65), np.float32(0.15))
        heard = state.message == np.arange(3)
        return _alone(colour), _alone(state.velocities, state.landmarks - state.positions, heard)

    def step(self, state: Particles, actions: Sequence[Array], key: Any) -> tuple[Particles, list[Array]]:
        state = self.moved(state, actions[1])._replace(message=actions[0][0])
        reward = -(geometry.length(state.positions - _goal(state)) ** 2)
        return state, [reward, reward]

    def view(self) -> View:
        return geometry.CommunicationView(self.roles, "next-state")

    def scripted_actors(self) -> dict[str, list[Actor]]:
        return {"scripted": [scripts.Speaker(), scripts.Listener()]}


class KeepAway(ParticleWorld):
    """An agent heads for a goal; an adversary, who must guess which it is, tries to take its place (`simple_push`)."""

    cast: ClassVar = (Role("adversary", ("adversary_0",), 8, 5), Role("agent", ("agent_0",), 19, 5))
    movers: ClassVar = 2
    landmarks: ClassVar = 2
    contact: ClassVar = 0.1

    @property
    def competitive(self) -> bool:
        return True

    def observe(self, state: Particles) -> Scene:
        (adversary, agent), velocities = state.positions, state.velocities
        colour = jnp.where(state.goal + 1 == np.arange(3), np.float32(0.75), np.float32(0.25))
        colours = np.array([0.1, 0.9, 0.1, 0.1, 0.1, 0.9], np.float32)
        return (
            _alone(velocities[0], state.landmarks - adversary, agent - adversary),
            _alone(velocities[1], _goal(state) - agent, colour, state.landmarks - agent, colours, adversary - agent),
        )

    def step(self, state: Particles, actions: Sequence[Array], key: Any) -> tuple[Particles, list[Array]]:
        state = self.moved(state, jnp.concatenate(actions))
        distances = geometry.length(state.positions - _goal(state))
        return state, [distances[1:] - distances[:1], -distances[1:]]

    def view(self) -> View:
        return geometry.KeepAwayView(self.roles, "next-state")

    def scripted_actors(self) -> dict[str, list[Actor]]:
        return {"scripted": [scripts.Shadow(), scripts.Seeker()]}


def _goal(state: Particles) -> Array:
    return geometry.pick(state.landmarks, state.goal)


def _alone(*parts: Any) -> Sight:
    return Sight(jnp.concatenate([part.reshape(1, -1) for part in parts], axis=1), jnp.ones(1, bool))
