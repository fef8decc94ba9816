"""PLIRL (Yang et al. 2018; thesis, 5.3.2): inverse RL for a planner who steers the whole crowd."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import xlogy
from jaxtyping import Array

from populace.inverse.free_form.thesis import planner
from populace.inverse.free_form.thesis.learners import Learner
from populace.inverse.free_form.thesis.lesson import CLOSED, Lesson
from populace.inverse.free_form.thesis.training import State

_LEAST_RATE, _MOST_RATE = 0.03, 1.0
_SMOOTHING = 0.01  # Without it a network grows ever steeper in the crowd, until no planner can follow.
_OUTDONE = 0.01  # The experts' lead a period at which the planner is taken to be stuck on a lower hill.


class Climber(NamedTuple):
    """A market's planner."""

    log_policy: Any
    heading: Any  # Its last change of policy.
    rate: Any


class Plirl(eqx.Module):
    """Raise the experts' return less the planner's best (5.8), while the planner takes one step for each update.

    The reward enters only as the crowd's mean. The planner's entropy rules out the constant reward, which would
    otherwise be a solution. The experts' path is the flow of their observed policy, so it is one that a planner could
    take: no reward can then widen the margin without bound.
    """

    momentum: ClassVar[float] = 0.5  # With more, the reward and the planner circle each other.

    def start(self, lesson: Lesson, learner: Learner) -> tuple[Any, Any]:
        closed = np.broadcast_to(np.isneginf(lesson.arena.market.fixed_reward), lesson.choices.shape)
        log_policy = CLOSED * closed - np.log((~closed).sum(-1, keepdims=True))
        return None, Climber(log_policy, np.zeros(closed.shape), np.full(len(closed), _MOST_RATE))

    def slope(self, lesson: Lesson, learner: Learner, state: State) -> State:
        def loss(weights: Any) -> tuple[Array, Array]:
            shortfalls, resumed = lesson.by_market(_shortfall, learner.dress(lesson.arena, weights), climber.log_policy)
            return shortfalls.sum() + _SMOOTHING * learner.crowd_steepness(weights), resumed

        climber = lesson.by_market(_climb, learner.dress(lesson.arena, state.weights[0]), state.memory)
        gradient, resumed = jax.grad(loss, has_aux=True)(state.weights[0])
        return State((gradient, None), climber._replace(log_policy=resumed), climber.log_policy)


def _climb(lesson: Lesson, climber: Climber) -> Climber:
    """The step shortens whenever it turns back."""
    plan = planner.assess(lesson.arena, climber.log_policy, _lasting(lesson), replans=True)
    heading = jnp.exp(planner.improved(plan, 0.1)) - jnp.exp(climber.log_policy)
    rate = climber.rate * jnp.where((heading * climber.heading).sum() < 0, 0.5, 1.1)
    rate = jnp.clip(rate, _LEAST_RATE, _MOST_RATE)
    return Climber(planner.improved(plan, rate), heading, rate)


def _shortfall(lesson: Lesson, log_policy: Array) -> tuple[Array, Array]:
    """The planner's return less the experts', and the policy that it climbs on from.

    Where no choice was seen, the experts are taken to choose as the planner does.
    """
    arena, planned, totals = lesson.arena, jnp.exp(log_policy), lesson.choices.sum(-1, keepdims=True)
    observed = jnp.where(totals > 0, lesson.choices / jnp.maximum(totals, 1e-300), planned)
    weights = arena.discount**lesson.times
    weights = weights / weights.sum()

    def earned(policy: Array) -> tuple[Array, Array]:
        choices = planner.choices_under(arena, policy)
        rewards = planner.crowd_rewards(arena, choices, _lasting(lesson))
        return weights @ rewards, -weights @ xlogy(choices, policy).sum((1, 2, 3))

    rewards, entropies = jax.vmap(earned)(jnp.stack([planned, observed]))
    is_stuck = rewards[1] + entropies[1] > rewards[0] + entropies[0] + _OUTDONE
    between = jnp.maximum(jnp.log((planned + observed) / 2), CLOSED)
    return totals.sum() * (rewards[0] - rewards[1]), jnp.where(is_stuck, between, log_policy)


def _lasting(lesson: Lesson) -> planner.Lasting:
    return lesson.crowds[-1] if lesson.outlook == "lasts" else None
