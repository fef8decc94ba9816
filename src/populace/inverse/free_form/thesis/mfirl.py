"""MFIRL (thesis, algorithm 5.5): widen the margin between the experts' return and that of the Boltzmann policy."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.core.passes import Time, backward
from populace.core.stationary import present_value
from populace.inverse.free_form.thesis.learners import Learner
from populace.inverse.free_form.thesis.lesson import Backdrop, Lesson
from populace.inverse.free_form.thesis.training import State


class Mfirl(eqx.Module):
    """The margin (5.11) is computed as the discounted sum of the demonstrated actions' advantages.

    The two are equal in expectation. This form leaves out the luck of the experts' transitions, which a free reward
    could otherwise turn into a margin without bound, and it holds for agents who join late or are seen only in part.

    Attributes:
        cuts: The periods at which the recursion of gradients stops, and takes those of the update before (5.5.2).
    """

    momentum: ClassVar[float] = 0.9

    cuts: Float[np.ndarray, "T"]

    @classmethod
    def looking(cls, ahead: int | None, periods: int) -> "Mfirl":
        return cls((np.arange(periods) % (ahead or periods) == 0).astype(float))

    def start(self, lesson: Lesson, learner: Learner) -> tuple[Any, Any]:
        shape = lesson.choices.shape[:-1]
        return None, (np.zeros(shape), np.zeros((shape[0], *shape[2:])))

    def slope(self, lesson: Lesson, learner: Learner, state: State) -> State:
        stale, lasting = state.memory

        def loss(weights: Any, probe: Array) -> tuple[Array, list[Array]]:
            margins, *rest = lesson.by_market(self._margin, learner.dress(lesson.arena, weights), probe, stale, lasting)
            return -margins.sum(), rest

        gradients, (lasting, log_policy) = jax.grad(loss, (0, 1), has_aux=True)(state.weights[0], jnp.zeros_like(stale))
        return State((gradients[0], None), (-gradients[1], lasting), log_policy)

    def _margin(self, lesson: Lesson, probe: Array, stale: Array, lasting: Array) -> tuple[Array, Array, Array]:
        """At a cut the margin's slope in the value is caught by `probe`, and last time's, `stale`, goes on instead."""
        backdrop = lesson.backdrop()
        if lesson.outlook == "lasts":
            lasting = _lasting_value(backdrop, lasting)

        def choose(time: Time, q: Array) -> tuple[Array, Array]:
            value = _boltzmann_value(q)
            return jnp.where(self.cuts[time], jax.lax.stop_gradient(value) + probe[time], value), q

        _, q = backward(backdrop, lesson.crowds, lasting, choose, len(lesson.crowds))
        value = _boltzmann_value(q)
        weights = lesson.choices * (backdrop.discount**lesson.times)[:, None, None, None]
        margin = (weights * (q - value[..., None])).sum() + (stale * (value - jax.lax.stop_gradient(value))).sum()
        return margin, lasting, jax.nn.log_softmax(q)


def _boltzmann_value(q: Float[Array, "... A"]) -> Array:
    """Equations 5.13 and 5.18 with beta = 1. There is no entropy term."""
    return (jax.nn.softmax(q) * q).sum(-1)


def _lasting_value(backdrop: Backdrop, guess: Array) -> Array:
    """The value if the last period lasts: a step of policy iteration from `guess`, with its fixed point's gradient."""
    last = backdrop.lesson.times[-1]
    reward, transition = backdrop.rewards[-1], backdrop.transition(last, backdrop.lesson.crowds[-1])
    fixed = jax.lax.stop_gradient(reward)
    policy = jax.nn.softmax(fixed + backdrop.discount * transition.expect(guess))
    value = present_value(transition, policy, backdrop.discount)((policy * fixed).sum(-1))
    slopes = jax.grad(lambda q: _boltzmann_value(q).sum())(fixed + backdrop.discount * transition.expect(value))
    return value + present_value(transition, slopes, backdrop.discount)((slopes * (reward - fixed)).sum(-1))
