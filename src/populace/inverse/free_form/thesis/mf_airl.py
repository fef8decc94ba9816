"""MF-AIRL (thesis, algorithm 6.6): a discriminator tells the experts' steps from a sampler's, and holds the reward."""

from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.core.sweep import sweep
from populace.inverse.free_form.thesis.learners import Learner
from populace.inverse.free_form.thesis.lesson import Lesson
from populace.inverse.free_form.thesis.training import State
from populace.learning.discriminator import airl_logit, discriminator_loss


class MfAirl(eqx.Module):
    """On tables, backward induction trains each period's sampler exactly, and its steps are weighed instead of drawn.

    The potential h is the reward's own soft value, which brings its dependence on time and the crowd, plus a free
    number for each state. That saves learning a value of many periods by small steps. The next potential is taken in
    expectation: with the realised one, as in the thesis, the optimum is the true reward only under certain moves.
    """

    momentum: ClassVar[float] = 0.9

    def start(self, lesson: Lesson, learner: Learner) -> tuple[Any, Any]:
        return np.zeros(lesson.choices.shape[2:-1]), np.zeros(lesson.choices.shape[:-1])

    def slope(self, lesson: Lesson, learner: Learner, state: State) -> State:
        def loss(weights: Any) -> tuple[Array, tuple[Array, Array]]:
            arena = learner.dress(lesson.arena, weights[0])
            logits, sampled, *rest = lesson.by_market(partial(_contest, table=weights[1]), arena, state.memory)
            return discriminator_loss(logits, logits, lesson.choices, sampled), tuple(rest)

        gradient, rest = jax.grad(loss, has_aux=True)(state.weights)
        return State(gradient, *rest)


def _contest(lesson: Lesson, guess: Array, *, table: Array) -> tuple[Array, Array, Array, Array]:
    """The discriminator's logits and the sampler's weight on each step; then the next guess, and the sampler."""
    backdrop, turnover = lesson.backdrop(), lesson.arena.market.turnover
    best = sweep(backdrop, lesson.crowds, turnover, lesson.outlook, guess)
    sampler, mass = jax.lax.stop_gradient((best.log_policy, best.flow.mass[:-1]))

    seen = lesson.choices.sum((-2, -1))[..., None]
    table = table * (seen > 0)
    later = best.ahead + jnp.concatenate([table[1:], jnp.zeros_like(table[:1])])
    expected = jax.vmap(lambda time, crowd, h: backdrop.transition(time, crowd).expect(h))
    potential, next_potential = (best.value + table)[..., None], expected(lesson.times, lesson.crowds, later)
    logits = airl_logit(backdrop.rewards, potential, next_potential, sampler, backdrop.discount)

    if lesson.moves and turnover is not None:
        mass = mass * turnover.staying  # Those who leave are not seen to choose.
    mass = seen * mass / jnp.maximum(mass.sum(-1, keepdims=True), 1e-300)
    return logits, mass[..., None] * jnp.exp(sampler), best.ahead, sampler
