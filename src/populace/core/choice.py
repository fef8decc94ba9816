"""One choice among actions of known values `q`: its chances, what it is worth, and what another policy loses."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Temperature = Float[Array, ""] | float | None
"""None stands for zero, where the choice is a plain maximum."""


def soft_value(q: Float[Array, "... A"], temperature: Temperature) -> Float[Array, "..."]:
    """The value of choosing among `q`, entropy bonus included."""
    return q.max(-1) if temperature is None else temperature * jax.nn.logsumexp(q / temperature, axis=-1)


def soft_policy(q: Float[Array, "... A"], temperature: Temperature) -> Float[Array, "... A"]:
    """The chance of each action. At temperature zero, ties share equally."""
    if temperature is not None:
        return jax.nn.softmax(q / temperature)
    best = (q == q.max(-1, keepdims=True)).astype(q.dtype)
    return best / best.sum(-1, keepdims=True)


def average(policy: Float[Array, "... A"], payoff: Float[Array, "... A"]) -> Float[Array, "..."]:
    """The mean payoff under `policy`. Forbidden actions are masked before the product, which keeps gradients finite."""
    return (policy * jnp.where(jnp.isneginf(payoff), 0, payoff)).sum(-1)


def entropy(policy: Float[Array, "... A"]) -> Float[Array, "..."]:
    return -(policy * jnp.log(jnp.where(policy > 0, policy, 1))).sum(-1)


def regret(policy: Float[Array, "... A"], q: Float[Array, "... A"], temperature: Temperature) -> Float[Array, "..."]:
    """What choosing by `policy` loses against the best choice among `q`, entropy bonus included."""
    shortfall = q - q.max(-1, keepdims=True)
    if temperature is None:
        return -average(policy, shortfall)
    return jnp.maximum(
        soft_value(shortfall, temperature) - average(policy, shortfall) - temperature * entropy(policy), 0
    )
