"""The one loop that trains a reward: Adam, in cycles, until a whole cycle no longer changes the choices."""

from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from populace.core.compiling import quick_jit
from populace.errors import NotConverged
from populace.inverse.free_form.thesis.learners import Learner
from populace.inverse.free_form.thesis.lesson import Lesson

CYCLES = (100, 100, 100, 200, 200, 200, 400, 400, 800)
"""Their steps. A longer one has a lower rate, so that each can take the weights as far as the first."""

_LARGEST_WEIGHT = 1e3
_SETTLED = 1e-3  # The most that a converged fit's last cycle changes the choices, in nats a choice.


class State(NamedTuple):
    weights: Any  # The reward's, and then any of the method's own.
    memory: Any  # What a method carries from one update to the next.
    log_policy: Float[Array | np.ndarray, "M T G S A"]


class Method(Protocol):
    """An estimator, as a pytree."""

    momentum: ClassVar[float]

    def start(self, lesson: Lesson, learner: Learner) -> tuple[Any, Any]:
        """Its own weights and its memory."""
        ...

    def slope(self, lesson: Lesson, learner: Learner, state: State) -> State:
        """The next state, with the gradient of its loss in place of the weights."""
        ...


class Trained(NamedTuple):
    state: State
    steps: int
    change: float  # In the last cycle.

    @property
    def converged(self) -> bool:
        return self.change < _SETTLED


def train(
    method: Method, lesson: Lesson, learner: Learner, sample_size: float, steps: int | None, rate: float | None
) -> Trained:
    """A larger sample is fitted more closely. With `steps` there are just so many, at a constant rate."""
    own, memory = method.start(lesson, learner)
    state = State((learner.weights, own), memory, np.full(lesson.choices.shape, -np.log(lesson.choices.shape[-1])))
    zeros = jax.tree.map(np.zeros_like, state.weights)
    moments: Any = optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)
    aim, taken, change = np.clip(learner.slack / sample_size, _SETTLED / 1000, _SETTLED), 0, np.inf
    for count, length in enumerate(CYCLES if steps is None else [steps]):
        peak, before, taken = (rate or learner.rate) * (1 if steps else CYCLES[0] / length), state, taken + length
        state, moments = _cycle(method, lesson, learner, state, moments, length, peak, steps is None)
        if _has_diverged(state):
            raise NotConverged(
                f"Training diverged within {taken:,} steps: the reward grew without bound. Lower --rate from "
                f"{rate or learner.rate:g}, or leave out --method for the default."
            )
        if (change := distance(lesson, before.log_policy, state.log_policy)) < aim and count:
            break
    if steps is not None or rate is not None:
        # Steps that are too short change nothing either. So the test is a cycle at the usual rate, which is not kept.
        trial, _ = _cycle(method, lesson, learner, state, moments, CYCLES[0], learner.rate, True)
        change = distance(lesson, state.log_policy, trial.log_policy)
    return Trained(state, taken, change)


@quick_jit
def _cycle(
    method: Method, lesson: Lesson, learner: Learner, state: State, moments: Any, length: int, peak: float, decays: bool
) -> tuple[State, Any]:
    def update(step: Array, carry: tuple[State, Any]) -> tuple[State, Any]:
        state, moments = carry
        sloped = method.slope(lesson, learner, state)
        direction, moments = optax.scale_by_adam(method.momentum, 0.99, 1e-7).update(sloped.weights, moments)
        rate = peak * jnp.where(decays, (1 + jnp.cos(jnp.pi * step / length)) / 2, 1)
        weights = jax.tree.map(lambda old, way: old - rate.astype(old.dtype) * way, state.weights, direction)
        return sloped._replace(weights=weights), moments

    return jax.lax.fori_loop(0, length, update, (state, moments))


def _has_diverged(state: State) -> bool:
    bounded = all((np.abs(leaf) < _LARGEST_WEIGHT).all() for leaf in jax.device_get(jax.tree.leaves(state.weights)))
    return not (bounded and np.isfinite(np.asarray(state.log_policy)).all())


def distance(lesson: Lesson, before: ArrayLike, after: ArrayLike) -> float:
    """Between log-policies, by Hellinger's measure: the KL divergence for a small change, and bounded for a large."""
    gaps = np.exp(np.asarray(before) / 2) - np.exp(np.asarray(after) / 2)
    return float(2 * (np.asarray(lesson.choices).sum(-1, keepdims=True) * gaps**2).sum())
