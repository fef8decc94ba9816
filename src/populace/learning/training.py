"""Train policies on a reward."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from populace.learning.policies import Actor
from populace.learning.ppo import Learner, Rates, improve, new_learner
from populace.learning.rounds import Course, Round, cooling, require_finite, run_rounds
from populace.learning.settings import Settings
from populace.learning.steps import Rollout, mean_of
from populace.learning.views import View
from populace.learning.world import World

RewardOf = Callable[[Rollout, int], Any]
"""The rewards `[T, B, N]` of one role in a rollout."""


class Trained(NamedTuple):
    """Each role's learner, and its mean reward a step in each round."""

    learners: list[Learner]
    curve: np.ndarray


def world_reward(rollout: Rollout, role: int) -> Any:
    return rollout[role].rewards


def train_policies(
    world: World,
    view: View,
    settings: Settings,
    course: Course,
    *,
    reward: RewardOf = world_reward,
) -> Trained:
    """Train every role from scratch, all at once."""
    rng = np.random.default_rng(course.seed)
    learners = [new_learner(view, role, settings, rng) for role in range(len(world.roles))]
    final = [settings.temperature or 0.0] * len(learners)
    if settings.temperature is None:
        policies = [learner.policy for learner in learners]
        untrained = world.practise(policies, settings.copies, course.seed, restart=True, progress=1)
        final = [
            settings.softness * _reward_spread(reward(untrained, role), steps.acted)
            for role, steps in enumerate(untrained)
        ]

    def actors(state: Trained) -> list[Actor]:
        return [learner.policy for learner in state.learners]

    def advance(state: Trained, now: Round) -> Trained:
        progress, learners = now.number / settings.rounds, list(state.learners)
        rate, seed = settings.rate * cooling(progress), int(now.rng.integers(2**31))
        rollout = world.practise(actors(state), settings.copies, seed, restart=now.first, progress=progress)
        for role in range(len(learners)):
            temperature = final[role] * settings.exploration ** max(0, 1 - progress / 0.7)
            rates = Rates(rate, temperature, temperature, settings.discount, settings.trace)
            rewards = reward(rollout, role)
            learners[role] = improve(learners[role], rollout, rewards, rates, settings, now.rng)
            state.curve[now.number, role] = mean_of(rewards, rollout[role].acted)
            require_finite(learners[role].value_scale, now.number)
        return Trained(learners, state.curve)

    start = Trained(learners, np.full((settings.rounds, len(learners)), np.nan))
    return run_rounds(start, advance, settings.rounds, course, title="Training", policies=actors)


def _reward_spread(rewards: Any, acted: Any) -> float:
    rewards = np.asarray(rewards)[np.asarray(acted)]
    return float(rewards.std() or np.abs(rewards).mean() or 1) if rewards.size else 1.0
