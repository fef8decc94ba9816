"""The steps that a judge learns from: gathering them from a rollout, and remembering them over rounds."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from populace.learning.rewards import RewardNetwork
from populace.learning.steps import Rollout, Steps, flat, scenes


class Evidence(NamedTuple):
    """Steps as a judge sees them, one a row."""

    reward_input: Any
    state: Any
    next_state: Any
    goes_on: Any
    policy_input: Any
    action: Any
    weight: Any

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(column.take(rows, axis=0) for column in self))


def evidence_of(reward: RewardNetwork, rollout: Rollout, rows: np.ndarray, discount: float) -> Evidence:
    """The steps at the flat positions `rows`, for the role whose reward this is."""
    weight = np.full(len(rows), _lifetime(rollout[reward.role], discount), np.float32)
    return Evidence(*jax.device_get(_gather(reward, rollout, rows)), weight)


def remember(memory: Evidence, latest: Evidence, number: int, lasting: int, rng: np.random.Generator) -> None:
    """Add round `number`, in place. The first `lasting` rows sample all rounds alike, and the rest hold the latest."""
    fresh = len(latest.weight)
    start = earlier = number * fresh
    replaced = np.zeros(0, int)
    if earlier >= lasting:
        start = lasting + (earlier - lasting) % (len(memory.weight) - lasting)
        replaced = np.flatnonzero(rng.random(lasting) < 1 / (number + 1))
    for column, new in zip(memory, latest, strict=True):
        column[start : start + fresh] = new
        column[replaced] = new[replaced % fresh]


def blurred(steps: Evidence, blur: float, rng: np.random.Generator) -> Evidence:
    """Instance noise, the same for experts and sampler.

    Experts who play without noise lie on a thin set, by which a network can always tell them. The sampler then narrows
    to chase that set, stops exploring, and loses what it had learned. Both ends of a step move together, or the
    noise would swamp the change in the potential.
    """
    jitter, shift = (blur * rng.standard_normal(each.shape, np.float32) for each in (steps.reward_input, steps.state))
    return steps._replace(
        reward_input=steps.reward_input + jitter, state=steps.state + shift, next_state=steps.next_state + shift
    )


def _lifetime(steps: Steps, discount: float) -> float:
    """The discounted number of steps that an agent can expect.

    Weighing steps by it compares episodes, not steps. The reward's level then says whether the experts last longer
    or finish sooner than the sampler, where a discriminator of steps would leave that to chance.
    """
    acted = np.asarray(steps.acted)
    hazard = steps.ended.sum() / max(acted.sum(), 1)
    return 1 / (1 - discount + discount * hazard + 1e-6) if acted.any() else 0.0


@eqx.filter_jit
def _gather(reward: RewardNetwork, rollout: Rollout, rows: Any) -> tuple[Array, ...]:
    view, role = reward.view, reward.role
    states, steps = view.state_input(role, scenes(rollout)), rollout[role]
    inputs = view.policy_input(role, scenes(rollout, slice(-1)))
    actions = view.roles[role].within_bounds(steps.actions)
    columns = reward.inputs(rollout), states[:-1], states[1:], steps.present[1:], inputs, actions
    return tuple(flat(column)[rows] for column in columns)
