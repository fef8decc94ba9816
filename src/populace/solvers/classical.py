"""The methods of the literature, as they are published, for comparison and for teaching."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.core.choice import soft_policy
from populace.solvers.assessment import flow_of
from populace.solvers.loop import Method, Turn

_STEPS_PER_PRIOR = 20


def _fictitious_play(turn: Turn, _: None) -> tuple[Array, None]:
    """Let a share 1 / (n + 2) of the crowd switch to the best response (Perrin et al., 2020)."""
    response = soft_policy(turn.seen.best_q, turn.temperature)
    share = turn.rate / (turn.step + 1 + turn.rate)
    switched = share * flow_of(turn.arena, response, turn.seen.mass[0])[:-1, ..., None]
    total = switched + (1 - share) * turn.seen.mass[:-1, ..., None]
    local_share = jnp.where(total > 0, switched / jnp.where(total > 0, total, 1), 1)
    return turn.policy + local_share * (response - turn.policy), None


def _mirror_descent(turn: Turn, logits: Array) -> tuple[Array, Array]:
    """Add the policy's own Q-values to its logits (Perolat et al., 2021)."""
    return _tilted(logits, turn.seen.own_q, turn)


def _fixed_point(turn: Turn, _: None) -> tuple[Array, None]:
    """Move part of the way to the best response."""
    return turn.policy + turn.rate * (soft_policy(turn.seen.best_q, turn.temperature) - turn.policy), None


def _prior_descent(turn: Turn, prior: Array) -> tuple[Array, Array]:
    """Respond softly around a prior, and now and then make the result the prior (Cui and Koeppl, 2021)."""
    policy, logits = _tilted(prior, turn.seen.best_q, turn)
    return policy, jnp.where((turn.step + 1) % _STEPS_PER_PRIOR == 0, logits, prior)


def _tilted(logits: Array, q: Array, turn: Turn) -> tuple[Array, Array]:
    """The policy after a step along `q`, and its logits."""
    logits += turn.rate * q
    logits = logits if turn.temperature is None else logits / (1 + turn.rate * turn.temperature)
    logits -= logits.max(-1, keepdims=True)
    weights = jnp.exp(logits)
    return weights * (1 / weights.sum(-1, keepdims=True)), logits


def _nothing(_: np.ndarray) -> Any:
    return None


def _logits(policy: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(policy, 1e-16))


BEST_RESPONSE = Method("best-response", _nothing, _fixed_point, 1.0)
FIXED_POINT = Method("fixed-point", _nothing, _fixed_point, 0.1)
CLASSICAL = (
    Method("fictitious-play", _nothing, _fictitious_play, 1.0),
    Method("mirror-descent", _logits, _mirror_descent, 1.0),
    FIXED_POINT,
    Method("prior-descent", _logits, _prior_descent, 1.0),
)
