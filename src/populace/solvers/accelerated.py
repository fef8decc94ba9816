"""Mirror descent that finds its own step size, with Nesterov's momentum or with optimism.

The step follows the curvature seen between the last two policies (Malitsky and Mishchenko, 2020), and the momentum is
cut when it points the wrong way (O'Donoghue and Candes, 2015); both are measured in the policy's Fisher metric.
Momentum suits games that are close to an optimisation, such as congestion. Where the crowd chases itself in circles it
fails, and optimism (counting the last change of the gradient twice) succeeds.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.solvers.loop import Method, Turn, blank

_FLOOR = -30.0
"""The lowest log chance in a search for a Nash equilibrium: an action that fell further would not come back in time."""


class _Memory(NamedTuple):
    logits: Any  # Of the policy that was proposed, since logarithms are slow to take.
    last_logits: Any
    gradient: Any
    velocity: Any
    pace: Any  # The step size, the age of the momentum, and how often the step size had to be cut.


def _remember(policy: np.ndarray) -> _Memory:
    return _Memory(*[blank(policy.shape)] * 4, blank((3,)))


def _step(turn: Turn, memory: _Memory) -> tuple[Array, _Memory]:
    """`turn.rate` is 1 for momentum and -1 for optimism, so that one compiled loop serves both."""
    policy, temperature, (rate, age, cuts) = turn.policy, turn.temperature, memory.pace
    has_momentum, is_first = turn.rate > 0, turn.step == 0
    allowed = ~jnp.isneginf(turn.seen.own_q)
    logits = jax.lax.cond(is_first, lambda: jnp.log(policy), lambda: memory.logits)
    logits = jnp.maximum(logits, _FLOOR if temperature is None else -700.0)
    gradient = jnp.where(allowed, turn.seen.own_q - (0 if temperature is None else temperature * logits), 0)

    def centred(values: Array) -> Array:
        return values - (policy * values).sum(-1, keepdims=True)

    gradient, change, move = map(centred, (gradient, gradient - memory.gradient, logits - memory.last_logits))
    weight = turn.seen.mass[:-1] + 0.01 / policy.shape[-2]
    pairs = (change, change), (move, move), (memory.velocity, gradient)
    changed, moved, push = ((weight * (policy * a * b).sum(-1)).sum() for a, b in pairs)

    stable = jnp.where(changed > 0, jnp.where(has_momentum, 0.9, 0.4) * jnp.sqrt(moved / changed), jnp.inf)
    cuts = jnp.where((stable < rate) & ~is_first, cuts + 1, 0.999 * cuts)
    opening = 0.5 * jnp.sqrt(weight.sum() / (changed + 1e-300))
    rate = jnp.where(is_first, opening, jnp.minimum(rate * (1 + 0.5 / (1 + cuts) ** 2), stable))
    rate = jnp.minimum(rate, 1e15 if temperature is None else 1 / temperature)

    age = jnp.where(push < 0, 0, age)
    momentum = jnp.where(has_momentum, age / (age + 3), 0)
    velocity = momentum * memory.velocity + rate * gradient
    ahead = logits + momentum * velocity + rate * (gradient + jnp.where(has_momentum | is_first, 0, change))
    ahead = jnp.where(allowed, ahead, -jnp.inf)
    ahead -= ahead.max(-1, keepdims=True)
    total = jnp.exp(ahead).sum(-1, keepdims=True)
    pace = jnp.stack([rate, age + 1, cuts])
    return jnp.exp(ahead) * (1 / total), _Memory(ahead - jnp.log(total), logits, gradient, velocity, pace)


ACCELERATED = Method("accelerated", _remember, _step, 1.0)
OPTIMISTIC = Method("optimistic", _remember, _step, -1.0)
