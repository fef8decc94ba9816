"""The methods of the literature, as they are published, for comparison and for teaching."""

import jax.numpy as jnp
from jaxtyping import Array

from populace.core.choice import soft_policy
from populace.solvers.assessment import flow_of
from populace.solvers.loop import Memory, Method, Move, Rules, Turn

_STEPS_PER_PRIOR = 20


def _fictitious_play(turn: Turn, _: Memory) -> Move:
    """Let a share 1 / (n + 2) of the crowd switch to the best response (Perrin et al., 2020)."""
    response = soft_policy(turn.seen.best_q, turn.temperature)
    share = turn.rate / (turn.step + 1 + turn.rate)
    switched = share * flow_of(turn.arena, response, turn.seen.mass[0])[:-1, ..., None]
    total = switched + (1 - share) * turn.seen.mass[:-1, ..., None]
    local_share = jnp.where(total > 0, switched / jnp.where(total > 0, total, 1), 1)
    return Move(lambda policy, _, aim: (_towards(policy, *aim), None), (response, local_share))


def _mirror_descent(turn: Turn, _: Memory) -> Move:
    """Add the policy's own Q-values to its logits (Perolat et al., 2021)."""
    return Move(lambda _, logits, q: _tilted(logits, q, turn), turn.seen.own_q)


def _fixed_point(turn: Turn, _: Memory) -> Move:
    """Move part of the way to the best response."""

    def update(policy: Array, _: None, q: Array) -> tuple[Array, None]:
        return _towards(policy, soft_policy(q, turn.temperature), turn.rate), None

    return Move(update, turn.seen.best_q)


def _prior_descent(turn: Turn, _: Memory) -> Move:
    """Respond softly around a prior, and now and then make the result the prior (Cui and Koeppl, 2021)."""

    def update(_: Array, prior: Array, q: Array) -> tuple[Array, Array]:
        policy, logits = _tilted(prior, q, turn)
        return policy, jnp.where((turn.step + 1) % _STEPS_PER_PRIOR == 0, logits, prior)

    return Move(update, turn.seen.best_q)


def _towards(policy: Array, response: Array, part: Array) -> Array:
    return policy + part * (response - policy)


def _tilted(logits: Array, q: Array, turn: Turn) -> tuple[Array, Array]:
    """The policy after a step along `q`, and its logits."""
    logits += turn.rate * q
    logits = logits if turn.temperature is None else logits / (1 + turn.rate * turn.temperature)
    logits -= logits.max(-1, keepdims=True)
    weights = jnp.exp(logits)
    return weights * (1 / weights.sum(-1, keepdims=True)), logits


def _nothing(_: Array) -> Memory:
    return Memory()


def _logits(policy: Array) -> Memory:
    return Memory(jnp.log(jnp.maximum(policy, 1e-16)))


BEST_RESPONSE = Method("best-response", Rules(_nothing, _fixed_point), 1.0)
FIXED_POINT = Method("fixed-point", Rules(_nothing, _fixed_point), 0.1)
CLASSICAL = (
    Method("fictitious-play", Rules(_nothing, _fictitious_play), 1.0),
    Method("mirror-descent", Rules(_logits, _mirror_descent), 1.0),
    FIXED_POINT,
    Method("prior-descent", Rules(_logits, _prior_descent), 1.0),
)
