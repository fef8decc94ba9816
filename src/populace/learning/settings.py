"""The numbers that steer training and fitting."""

from dataclasses import dataclass, field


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
        memory: How many rounds' worth of samples the discriminator keeps.
        sampler_share: The part of a crowd that the sampler plays, among clones of the experts.
        averaged: Whether AIRL's discriminator averages over the luck of a step. It needs a linear reward.
        blur: The noise on a discriminator's standardised inputs, where actions are continuous and the reward has
            hidden layers.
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
    blur: float = field(default=0.3, repr=False)  # Checkpoints are named by the repr, and older ones had no blur.
