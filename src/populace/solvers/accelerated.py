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


def _remember(policy: Array) -> Memory:
    """The pace is the step size, the age of the momentum, and how often the step size had to be cut."""
    return Memory(_Trail(jnp.log(policy), *[jnp.zeros_like(policy)] * 3), jnp.zeros(3))


def _move(turn: Turn, memory: Memory) -> Move:
    """`turn.rate` is 1 for momentum and -1 for optimism, so that one compiled loop serves both."""
    temperature, (trail, (rate, age, cuts)) = turn.temperature, memory
    has_momentum, is_first = turn.rate > 0, turn.step == 0
    weight = turn.seen.mass[:-1, ..., None] + 0.01 / turn.policy.shape[-2]

    def products(rows: tuple[Array, _Trail, Array, Array]) -> tuple[Array, ...]:
        policy, trail, q, weight = rows
        _, gradient, change, move = _slope(policy, trail, q, temperature)
        pairs = (change, change), (move, move), (trail.velocity, gradient)
        return tuple(weight[..., 0] * (policy * a * b).sum(-1) for a, b in pairs)

    changed, moved, push = summed(products, (turn.policy, trail, turn.seen.own_q, weight))
    stable = jnp.where(changed > 0, jnp.where(has_momentum, 0.9, 0.4) * jnp.sqrt(moved / changed), jnp.inf)
    cuts = jnp.where((stable < rate) & ~is_first, cuts + 1, 0.999 * cuts)
    opening = 0.5 * jnp.sqrt(weight.sum() / (changed + 1e-300))
    rate = jnp.where(is_first, opening, jnp.minimum(rate * (1 + 0.5 / (1 + cuts) ** 2), stable))
    rate = jnp.minimum(rate, 1e15 if temperature is None else 1 / temperature)
    age = jnp.where(push < 0, 0, age)
    momentum = jnp.where(has_momentum, age / (age + 3), 0)

    def update(policy: Array, trail: _Trail, q: Array) -> tuple[Array, _Trail]:
        logits, gradient, change, _ = _slope(policy, trail, q, temperature)
        velocity = momentum * trail.velocity + rate * gradient
        ahead = logits + momentum * velocity + rate * (gradient + jnp.where(has_momentum | is_first, 0, change))
        ahead = jnp.where(jnp.isneginf(q), -jnp.inf, ahead)
        ahead -= ahead.max(-1, keepdims=True)
        total = jnp.exp(ahead).sum(-1, keepdims=True)
        return jnp.exp(ahead) * (1 / total), _Trail(ahead - jnp.log(total), logits, gradient, velocity)

    return Move(update, turn.seen.own_q, jnp.stack([rate, age + 1, cuts]))


def _slope(policy: Array, trail: _Trail, q: Array, temperature: Array | None) -> _Slope:
    logits = jnp.maximum(trail.logits, _FLOOR if temperature is None else -700.0)
    gradient = jnp.where(jnp.isneginf(q), 0, q - (0 if temperature is None else temperature * logits))
    parts = gradient, gradient - trail.gradient, logits - trail.last_logits
    return _Slope(logits, *(part - (policy * part).sum(-1, keepdims=True) for part in parts))


ACCELERATED = Method("accelerated", Rules(_remember, _move), 1.0)
OPTIMISTIC = Method("optimistic", Rules(_remember, _move), -1.0)
