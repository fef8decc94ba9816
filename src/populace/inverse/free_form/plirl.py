"""PLIRL (Yang et al. 2018; thesis, 5.3.2): inverse RL for a planner who steers the whole crowd."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.inverse.free_form import planner
from populace.inverse.free_form.learners import Learner
from populace.inverse.free_form.lesson import CLOSED, Lesson
from populace.inverse.free_form.training import State

_PLANNER_RATE = 0.3


class Plirl(eqx.Module):
    """Raise the experts' return less the planner's best (5.8), while the planner takes one step for each update.

    The reward enters only as the crowd's mean. The planner's entropy rules out the constant reward, which would
    otherwise be a solution. The experts' path is the flow of their observed policy, so it is one that a planner could
    take: no reward can then widen the margin without bound.
    """

    def start(self, lesson: Lesson, learner: Learner) -> tuple[Any, Any]:
        closed = np.broadcast_to(np.isneginf(lesson.arena.market.fixed_reward), lesson.choices.shape)
        return None, CLOSED * closed - np.log((~closed).sum(-1, keepdims=True))

    def slope(self, lesson: Lesson, learner: Learner, state: State) -> State:
        def loss(weights: Any) -> Array:
            return lesson.by_market(_shortfall, learner.dress(lesson.arena, weights), log_policy).sum()

        log_policy = lesson.by_market(_replan, learner.dress(lesson.arena, state.weights[0]), state.memory)
        return State((jax.grad(loss)(state.weights[0]), None), log_policy, log_policy)


def _replan(lesson: Lesson, log_policy: Array) -> Array:
    return planner.improved(planner.assess(lesson.arena, log_policy, lesson.outlook), _PLANNER_RATE)


def _shortfall(lesson: Lesson, log_policy: Array) -> Array:
    """Where no choice was seen, the experts are taken to choose as the planner does."""
    arena, planned, totals = lesson.arena, jnp.exp(log_policy), lesson.choices.sum(-1, keepdims=True)
    observed = jnp.where(totals > 0, lesson.choices / jnp.maximum(totals, 1e-300), planned)

    def earned(policy: Array) -> Array:
        return planner.crowd_rewards(arena, planner.choices_under(arena, policy), lesson.outlook)

    planners, experts = jax.vmap(earned)(jnp.stack([planned, observed]))
    return totals.sum() * (arena.discount**lesson.times @ (planners - experts)) / len(planned)
