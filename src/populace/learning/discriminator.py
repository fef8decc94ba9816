"""The discriminator of AIRL (Fu, Luo and Levine 2018), as functions of arrays that know no network."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def airl_logit(
    reward: Float[Array, "..."],
    potential: Float[Array, "..."],
    next_potential: Float[Array, "..."],
    log_policy: Float[Array, "..."],
    discount: Float[ArrayLike, ""],
) -> Float[Array, "..."]:
    """Log-odds that a step is an expert's: D = exp(f) / (exp(f) + p(a|s)), with f = r + discount h(s') - h(s).

    Pass a `next_potential` of zero where nothing follows the step.
    """
    return reward + discount * next_potential - potential - log_policy


def discriminator_loss(
    expert_logits: Float[Array, "..."],
    sampled_logits: Float[Array, "..."],
    expert_weights: Float[ArrayLike, "..."],
    sampled_weights: Float[ArrayLike, "..."],
) -> Float[Array, ""]:
    """Cross-entropy of telling experts' steps from the sampler's, per unit of weight: log 2 at chance.

    Weights broadcast against their logits, and may be counts or occupancies. At the minimum a step's logit is the
    log of its expert weight over its sampled weight, so weigh both sides per episode.
    """
    expert_weights = jnp.broadcast_to(expert_weights, expert_logits.shape)
    sampled_weights = jnp.broadcast_to(sampled_weights, sampled_logits.shape)
    # Masked before the product, so that a step of no weight may have an infinite logit.
    missed = expert_weights * jax.nn.softplus(-jnp.where(expert_weights > 0, expert_logits, 0))
    fooled = sampled_weights * jax.nn.softplus(jnp.where(sampled_weights > 0, sampled_logits, 0))
    return (missed.sum() + fooled.sum()) / (expert_weights.sum() + sampled_weights.sum())
