"""Mirror descent that finds its own step size, with Nesterov's momentum or with optimism.

The step follows the curvature seen between the last two policies (Malitsky and Mishchenko, 2020), and the momentum is
cut when it points the wrong way (O'Donoghue and Candes, 2015); both are measured in the policy's Fisher metric.
Momentum suits games that are close to an optimisation, such as congestion. Where the crowd chases itself in circles it
fails, and optimism (counting the last change of the gradient twice) succeeds.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from populace.core.blocks import summed
from populace.solvers.loop import Memory, Method, Move, Rules, Turn

_FLOOR = -30.0
"""The lowest log chance in a search for a Nash equilibrium: an action that fell further would not come back in time."""


class _Trail(NamedTuple):
    """Arrays of a policy's shape."""

    logits: Any  # Of the policy that was proposed, since logarithms are slow to take.
    last_logits: Any
    gradient: Any
    velocity: Any


class _Slope(NamedTuple):
    """All but the logits have a mean of zero under the policy."""

    logits: Array
    gradient: Array
    change: Array  # Of the gradient, since the last step.
    move: Array  # Of the logits.


class Pace(NamedTuple):
    rate: Array
    age: Array  # Of the momentum.
    cuts: Array  # How often the rate had to be cut of late.

    @property
    def momentum(self) -> Array:
        return self.age / (self.age + 3)

    def adapted(
        self, changed: Array, moved: Array, push: Array, is_first: Array, opening: Array, *, safety: Any, most: Any
    ) -> "Pace":
        """This step's pace, from the squared changes of gradient and policy and the gradient along the momentum."""
        stable = jnp.where(changed > 0, safety * jnp.sqrt(moved / changed), jnp.inf)
        cuts = jnp.where((stable < self.rate) & ~is_first, self.cuts + 1, 0.999 * self.cuts)
        rate = jnp.where(is_first, opening, jnp.minimum(self.rate * (1 + 0.5 / (1 + cuts) ** 2), stable))
        return Pace(jnp.minimum(rate, most), jnp.where(push < 0, 0, self.age), cuts)

    def aged(self) -> Array:
        """One step older, as the vector that a `Memory` holds."""
        return jnp.stack(self._replace(age=self.age + 1))


def state_weights(turn: Turn) -> Array:
    """How much each state counts in a curvature: its share of the crowd, and a little even if it is empty."""
    return turn.seen.mass[:-1, ..., None] + 0.01 / turn.policy.shape[-2]


def _remember(policy: Array) -> Memory:
    return Memory(_Trail(jnp.log(policy), *[jnp.zeros_like(policy)] * 3), jnp.zeros(3))


def _move(turn: Turn, memory: Memory) -> Move:
    """`turn.rate` is 1 for momentum and -1 for optimism, so that one compiled loop serves both."""
    temperature, weight = turn.temperature, state_weights(turn)
    has_momentum, is_first = turn.rate > 0, turn.step == 0

    def products(rows: tuple[Array, _Trail, Array, Array]) -> tuple[Array, ...]:
        policy, trail, q, weight = rows
        _, gradient, change, move = _slope(policy, trail, q, temperature)
        pairs = (change, change), (move, move), (trail.velocity, gradient)
        return tuple(weight[..., 0] * (policy * a * b).sum(-1) for a, b in pairs)

    changed, moved, push = summed(products, (turn.policy, memory.trail, turn.seen.own_q, weight))
    opening = 0.5 * jnp.sqrt(weight.sum() / (changed + 1e-300))
    safety, most = jnp.where(has_momentum, 0.9, 0.4), 1e15 if temperature is None else 1 / temperature
    pace = Pace(*memory.pace).adapted(changed, moved, push, is_first, opening, safety=safety, most=most)
    rate, momentum = pace.rate, jnp.where(has_momentum, pace.momentum, 0)

    def update(policy: Array, trail: _Trail, q: Array) -> tuple[Array, _Trail]:
        logits, gradient, change, _ = _slope(policy, trail, q, temperature)
        velocity = momentum * trail.velocity + rate * gradient
        ahead = logits + momentum * velocity + rate * (gradient + jnp.where(has_momentum | is_first, 0, change))
        ahead = jnp.where(jnp.isneginf(q), -jnp.inf, ahead)
        ahead -= ahead.max(-1, keepdims=True)
        total = jnp.exp(ahead).sum(-1, keepdims=True)
        return jnp.exp(ahead) * (1 / total), _Trail(ahead - jnp.log(total), logits, gradient, velocity)

    return Move(update, turn.seen.own_q, pace.aged())


def _slope(policy: Array, trail: _Trail, q: Array, temperature: Array | None) -> _Slope:
    logits = jnp.maximum(trail.logits, _FLOOR if temperature is None else -700.0)
    gradient = jnp.where(jnp.isneginf(q), 0, q - (0 if temperature is None else temperature * logits))
    parts = gradient, gradient - trail.gradient, logits - trail.last_logits
    return _Slope(logits, *(part - (policy * part).sum(-1, keepdims=True) for part in parts))


ACCELERATED = Method("accelerated", Rules(_remember, _move), 1.0)
OPTIMISTIC = Method("optimistic", Rules(_remember, _move), -1.0)
