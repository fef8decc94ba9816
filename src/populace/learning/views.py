"""How networks see a world: what goes into a policy, a critic and a reward.

A view is a function of observations alone, so it applies to demonstrations and travels with a saved reward.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.learning.networks import Mlp
from populace.learning.steps import Box, Role, Rollout, Scene, Sight

RewardSees = Literal["state", "next-state", "state-action", "transition"]


class View(eqx.Module):
    """For a few agents: a policy sees its own observation; a critic and a reward see everyone's.

    Each method takes the position of a role, and returns `[..., N, features]`.
    """

    kind: ClassVar[str] = "joint"
    anchored: ClassVar[bool] = False  # Whether an averaged fit leaves out the constant of the reward.
    roles: tuple[Role, ...] = eqx.field(static=True)
    sees: str = eqx.field(static=True, default="state-action")
    centres: list[Any] = eqx.field(default_factory=list)
    scales: list[Any] = eqx.field(default_factory=list)

    def __post_init__(self) -> None:
        self.centres = self.centres or [np.zeros(role.observation_size, np.float32) for role in self.roles]
        self.scales = self.scales or [np.ones(role.observation_size, np.float32) for role in self.roles]

    def standardised(self, rollouts: Sequence[Rollout]) -> Self:
        """The view that gives each observed number about mean 0 and spread 1 over these rollouts."""
        centres, scales = [], []
        for parts in zip(*rollouts, strict=True):
            seen = np.concatenate([np.asarray(steps.observations)[np.asarray(steps.present)] for steps in parts])
            spread = seen.std(axis=0, dtype=np.float64)
            centres.append(seen.mean(axis=0, dtype=np.float64).astype(np.float32))
            scales.append(np.where(spread > 1e-6, spread, 1).astype(np.float32))
        return type(self)(self.roles, self.sees, centres, scales)

    def policy_network(self, role: int, inputs: int, hidden: Sequence[int], rng: np.random.Generator) -> Any:
        """A network from `policy_input` to one number for each action or component."""
        return Mlp([inputs, *hidden, self.roles[role].action_size], rng, gain=0.01)

    def policy_input(self, role: int, scene: Scene) -> Float[Array, "... N F"]:
        return self.own(role, scene)

    def state_input(self, role: int, scene: Scene) -> Float[Array, "... N F"]:
        """For the critic and for AIRL's potential. An agent's own observation comes first, then its fellows'."""
        own = self.own(role, scene)
        count = own.shape[-2]
        fellows = [jnp.roll(own * scene[role].present[..., None], -shift, axis=-2) for shift in range(1, count)]
        others = [self.own(i, scene) * sight.present[..., None] for i, sight in enumerate(scene) if i != role]
        return joined(own, *fellows, *(other.reshape(*own.shape[:-2], 1, -1) for other in others))

    def reward_state(self, role: int, scene: Scene) -> Float[Array, "... N F"]:
        """The state as the reward sees it."""
        return self.state_input(role, scene)

    def reward_input(self, role: int, scene: Scene, actions: Array, following: Scene) -> Float[Array, "... N F"]:
        if self.sees in ("state", "next-state"):
            return self.reward_state(role, scene if self.sees == "state" else following)
        after = [self.reward_state(role, following)] if self.sees == "transition" else []
        return joined(self.reward_state(role, scene), self.action_input(role, actions), *after)

    def action_input(self, role: int, actions: Array) -> Float[Array, "... N A"]:
        space = self.roles[role].actions
        if isinstance(space, Box):
            middle, half, _ = space.frame()
            return (self.roles[role].within_bounds(actions) - middle) / half
        return jax.nn.one_hot(actions, space, dtype=jnp.float32)

    def own(self, role: int, scene: Scene) -> Float[Array, "... N F"]:
        """An agent's observation, with quantities standardised and categories one-hot."""
        observations, levels = scene[role].observations, self.roles[role].levels
        # A number that barely moved while the scales were taken must not swamp the rest later.
        scaled = 2 * jnp.arcsinh((observations - self.centres[role]) / self.scales[role] / 2)
        if not levels:
            return scaled
        categories = [
            jax.nn.one_hot(observations[..., column].astype(jnp.int32), count, dtype=jnp.float32)
            for column, count in enumerate(levels)
            if count
        ]
        return joined(scaled[..., np.flatnonzero(np.equal(levels, 0))], *categories)


class CrowdView(View):
    """For many agents: every network sees an agent's observation and a summary of the crowd, at a cost linear in N.

    The summary is each role's mean observation and the share of its agents still present.
    """

    kind: ClassVar[str] = "crowd"

    def policy_input(self, role: int, scene: Scene) -> Float[Array, "... N F"]:
        parts = [self.own(role, scene)]
        for index, sight in enumerate(scene):
            present = sight.present[..., None]
            count = present.sum(axis=-2, keepdims=True, dtype=jnp.float32)
            total = jnp.where(present, self.own(index, scene), 0).sum(axis=-2, keepdims=True)
            parts += [total / jnp.maximum(count, 1), count / present.shape[-2]]
        return joined(*parts)

    def state_input(self, role: int, scene: Scene) -> Float[Array, "... N F"]:
        return self.policy_input(role, scene)


def joined(*parts: Array) -> Array:
    """Concatenate on the last axis, broadcasting the others."""
    shape = jnp.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return jnp.concatenate([jnp.broadcast_to(part, (*shape, part.shape[-1])) for part in parts], axis=-1)


def side_mean(values: Any, acted: Any, sides: int) -> Array:
    """Give each agent the mean of `values` `[..., N, F]` over those of its side who acted."""
    grouped = values.reshape(*values.shape[:-2], sides, -1, values.shape[-1])
    counted = acted.reshape(*acted.shape[:-1], sides, -1, 1)
    total = jnp.where(counted, grouped, 0).sum(axis=-2, keepdims=True)
    mean = total / jnp.maximum(counted.sum(axis=-2, keepdims=True), 1)
    return jnp.broadcast_to(mean, grouped.shape).reshape(values.shape)


def input_sizes(view: View, role: int) -> tuple[int, int, int]:
    """How many numbers the policy, the critic and the reward of a role take in."""
    scene = tuple(
        Sight(np.zeros((len(each.agents), each.observation_size), np.float32), np.ones(len(each.agents), bool))
        for each in view.roles
    )

    def inputs(scene: Scene, actions: Array) -> tuple[Array, ...]:
        return (
            view.policy_input(role, scene),
            view.state_input(role, scene),
            view.reward_input(role, scene, actions, scene),
        )

    policy, state, reward = jax.eval_shape(inputs, scene, view.roles[role].blank_actions())
    return policy.shape[-1], state.shape[-1], reward.shape[-1]
