"""Mirror descent with Nesterov's momentum, which finds its own step size.

The step follows the curvature seen between the last two policies (Malitsky and Mishchenko, 2020), and the momentum is
dropped when it points uphill (O'Donoghue and Candes, 2015). Both are measured in the policy's Fisher metric.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.solvers.loop import Method, Turn

_FLOOR = -40.0
"""The lowest log chance in a search for a Nash equilibrium: an action that fell further could not come back in time."""


class _Memory(NamedTuple):
    paths: Any  # [3, T, *Y, S, A]: the last logits, the gradient there, and the velocity.
    pace: Any  # The step size, and the steps since the momentum was dropped.


def _remember(policy: np.ndarray) -> _Memory:
    return _Memory(np.zeros((3, *policy.shape)), np.zeros(2))


def _step(turn: Turn, memory: _Memory) -> tuple[Array, _Memory]:
    (last_logits, last_gradient, velocity), (rate, age) = memory
    policy, first = turn.policy, turn.step == 0
    allowed = ~jnp.isneginf(turn.seen.own_q)
    logits = jnp.maximum(jnp.log(policy), _FLOOR if turn.temperature is None else -700.0)
    gradient = jnp.where(allowed, turn.seen.own_q - (0 if turn.temperature is None else turn.temperature * logits), 0)

    parts = jnp.stack([gradient, gradient - last_gradient, logits - last_logits, velocity])
    parts -= (policy * parts).sum(-1, keepdims=True)
    gradient, _, _, velocity = parts
    weight = (turn.seen.mass[:-1, ..., None] + 0.01 / policy.shape[-2]) * policy
    size, change, move, push = (weight * parts * parts.at[3].set(gradient)).reshape(4, -1).sum(-1)

    stable = jnp.where(change > 0, C * jnp.sqrt(move / change), jnp.inf)
    rate = jnp.where(first, R0 * jnp.sqrt(weight.sum() / (size + 1e-300)), jnp.minimum(G * rate, stable))
    rate = jnp.minimum(rate, 1e12 if turn.temperature is None else 1 / turn.temperature)
    age = jnp.where(push < 0, 0, age)
    momentum = age / (age + 3)
    velocity = momentum * velocity + rate * gradient
    ahead = jnp.where(allowed, logits + momentum * velocity + rate * gradient, -jnp.inf)
    return jax.nn.softmax(ahead), _Memory(jnp.stack([logits, gradient, velocity]), jnp.stack([rate, age + 1]))


C, R0, G = 0.5, 0.5, 1.2
ACCELERATED = Method("accelerated", _remember, _step, 1.0)
