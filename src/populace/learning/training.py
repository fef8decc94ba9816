"""Train policies on a reward, or clone them from demonstrations."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.errors import NotConverged
from populace.learning.policies import Actor, Chooser, Policy, new_policy
from populace.learning.ppo import Learner, Rates, descend, improve, new_learner, new_moments
from populace.learning.rounds import Course, Round, run_rounds
from populace.learning.steps import Rollout, draw_rows, flat, scenes
from populace.learning.views import View
from populace.learning.world import Settings, World

HELD_OUT_SLACK = 0.005

RewardOf = Callable[[Rollout, int], Any]
"""The rewards `[T, B, N]` of one role in a rollout."""


class Trained(NamedTuple):
    """Each role's learner, and its mean reward a step in each round."""

    learners: list[Learner]
    curve: np.ndarray


def world_reward(rollout: Rollout, role: int) -> Any:
    return rollout[role].rewards


def train_policies(
    world: World, view: View, settings: Settings, course: Course, *,
    reward: RewardOf = world_reward,
) -> Trained:  # fmt: skip
    """Train every role from scratch, all at once."""
    rng = np.random.default_rng(course.seed)
    learners = [new_learner(view, role, settings, rng) for role in range(len(world.roles))]
    final = [settings.temperature or 0.0] * len(learners)
    if settings.temperature is None:
        untrained = world.practise(
            [learner.policy for learner in learners], settings.copies, course.seed, restart=True, progress=1
        )
        final = [
            settings.softness * _reward_spread(reward(untrained, role), steps.acted)
            for role, steps in enumerate(untrained)
        ]

    def actors(state: Trained) -> list[Actor]:
        return [learner.policy for learner in state.learners]

    def advance(state: Trained, now: Round) -> Trained:
        progress, learners = now.number / settings.rounds, list(state.learners)
        rollout = world.practise(
            actors(state), settings.copies, int(now.rng.integers(2**31)), restart=now.first, progress=progress
        )
        for role in range(len(learners)):
            temperature = final[role] * settings.exploration ** max(0, 1 - progress / 0.7)
            rates = Rates(
                settings.rate * cooling(progress), temperature, temperature, settings.discount, settings.trace
            )
            rewards = reward(rollout, role)
            learners[role] = improve(learners[role], rollout, rewards, rates, settings, now.rng)
            state.curve[now.number, role] = mean_of(rewards, rollout[role].acted)
            require_finite(learners[role].value_scale, now.number)
        return Trained(learners, state.curve)

    start = Trained(learners, np.full((settings.rounds, len(learners)), np.nan))
    return run_rounds(start, advance, settings.rounds, course, title="Training", policies=actors)


def cooling(progress: float) -> float:
    """The share of the first learning rate: all of it for a third of the run, then falling to nothing."""
    return min(1.0, 1.5 * (1 - progress))


def mean_of(values: Any, counted: Any) -> float:
    counted = np.asarray(counted)
    return float(np.asarray(values).sum(where=counted) / max(counted.sum(), 1))


def require_finite(values: Any, number: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.device_get(values))):
        raise NotConverged(
            f"Training diverged in round {number + 1}. Check that the world's observations and rewards are finite, "
            "or lower `rate`."
        )


def _reward_spread(rewards: Any, acted: Any) -> float:
    rewards = np.asarray(rewards)[np.asarray(acted)]
    return float(rewards.std() or np.abs(rewards).mean() or 1) if rewards.size else 1.0


def clone(
    view: View, role: int, demonstrations: Rollout, hidden: Sequence[int], seed: int, updates: int = 2000
) -> Policy:
    """Behaviour cloning: maximum likelihood, stopped where a tenth of the episodes, held out, fit best."""
    rng = np.random.default_rng([seed, role])
    policy, steps = new_policy(view, role, hidden, rng), demonstrations[role]
    acted = np.asarray(steps.acted)
    held = np.arange(acted.shape[1])[:, None] % 10 == 9
    held_rows = draw_rows(acted & held if (acted & held).any() else acted, (2048,), rng)
    rows = draw_rows(acted & ~held, (updates // 50, 50, 256), rng)
    chooser = _clone(policy, demonstrations, rows, held_rows, new_moments(policy.chooser))
    require_finite(chooser, 0)
    return Policy(chooser, view, role)


@eqx.filter_jit
def _clone(policy: Policy, demonstrations: Rollout, rows: Any, held_rows: Any, moments: Any) -> Chooser:
    inputs = flat(policy.view.policy_input(policy.role, scenes(demonstrations, slice(-1))))
    actions = flat(demonstrations[policy.role].actions)

    def loss(chooser: Chooser, rows: Array) -> Array:
        return -chooser.assess(inputs[rows], actions[rows])[0].mean()

    def stretch(carry: Any, plan: tuple[Array, Array]) -> tuple[Any, tuple[Chooser, Array]]:
        def update(carry: Any, batch: Array) -> tuple[Any, None]:
            chooser, moments = descend(carry[0], jax.grad(loss)(carry[0], batch), carry[1], plan[1])
            return (chooser.restrained(), moments), None

        carry, _ = jax.lax.scan(update, carry, plan[0])
        return carry, (carry[0], loss(carry[0], held_rows))

    rates = 8e-3 * jnp.linspace(1, 0.02, len(rows), dtype=jnp.float32)
    _, (choosers, losses) = jax.lax.scan(stretch, (policy.chooser, moments), (rows, rates))
    # Among near ties the latest is the least noisy, since the rate has fallen.
    chosen = jnp.where(losses <= losses.min() + HELD_OUT_SLACK, np.arange(len(rows)), -1).argmax()
    return jax.tree.map(lambda leaf: leaf[chosen], choosers)
