"""A learned reward, and what a method reports with it."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.learning.networks import Mlp
from populace.learning.policies import Policy
from populace.learning.steps import Rollout, mean_of, scenes
from populace.learning.views import View, input_sizes, side_mean


class RewardNetwork(eqx.Module):
    """One role's learned reward."""

    network: Mlp
    view: View
    role: int = eqx.field(static=True)
    pooled: bool = eqx.field(static=True)

    def inputs(self, rollout: Rollout) -> Float[Array, "T B N F"]:
        steps = rollout[self.role]
        before, after = scenes(rollout, slice(-1)), scenes(rollout, slice(1, None))
        inputs = self.view.reward_input(self.role, before, steps.actions, after)
        return side_mean(inputs, steps.acted, self.view.roles[self.role].sides) if self.pooled else inputs

    @eqx.filter_jit
    def __call__(self, rollout: Rollout) -> Float[Array, "T B N"]:
        return jnp.where(rollout[self.role].acted, self.network(self.inputs(rollout))[..., 0], 0)

    def mean(self, rollout: Rollout) -> float:
        """What the role earns a step."""
        return mean_of(self(rollout), rollout[self.role].acted)

    def raised(self, amount: float) -> "RewardNetwork":
        """The reward that pays `amount` more for every step."""
        bias = np.asarray(self.network.biases[-1]) + np.float32(amount)
        return eqx.tree_at(lambda old: old.network.biases[-1], self, bias)


class Finding(NamedTuple):
    """One role's sampler and reward, and those checks that the method has."""

    policy: Policy
    reward: RewardNetwork
    earned: float  # By the sampler, a step.
    agreement: float | None = None  # The correlation between the rewards that two halves of the clones give.
    confusion: float | None = None  # The discriminator's last loss.


def new_reward(view: View, role: int, hidden: Sequence[int], pooled: bool, rng: np.random.Generator) -> RewardNetwork:
    return RewardNetwork(Mlp([input_sizes(view, role)[2], *hidden, 1], rng, gain=0.01), view, role, pooled)


def worth_lasting(reward: RewardNetwork, shown: Rollout, aimless: Rollout) -> RewardNetwork:
    """Where random play reaches an end and the experts never do, raise the reward until random play earns nothing.

    Such experts put only a floor under the level. At the floor a beginner does best to end its episodes at once.
    """
    if shown[reward.role].ended.any() or not aimless[reward.role].ended.any():
        return reward
    return reward.raised(max(-reward.mean(aimless), 0))
