"""Where a crowd comes to rest if it follows one policy for ever."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from populace.games.arena import GameArena

_AT_REST = 1e-13
_MAX_STEPS = 200_000
_PATIENCE = 3000
"""The search ends once the drift has not halved for this many steps more than it took to get there."""
_MAX_SQUARED_STATES = 300


class _Walk(NamedTuple):
    mass: Array
    drift: Array  # What one period adds to `mass`.
    last_drift: Array
    last_length: Array
    pace: Array  # The part of a period's drift that an ordinary step takes.
    steps: Array
    halved_at: Array
    mark: Array  # The size of the drift then.


def settle(arena: GameArena, policy: Array, start: Array | None) -> Float[Array, "2 *Y S"]:
    """The crowd in the long run, and one period later. Part of it moves at a time, so that a cycle settles too."""
    now, states = jnp.asarray(0), policy.shape[-2]
    mass = arena.initial if start is None else start

    def drift_of(mass: Array) -> Array:
        later = arena.transition(now, arena.observe(now, mass, policy)).push(mass[..., None] * policy)
        return later / later.sum(-1, keepdims=True) - mass

    def square(_: int, chain: Array) -> Array:
        chain = chain @ chain
        return chain / chain.sum(-1, keepdims=True)

    if not arena.crowd_moves_agents and states <= _MAX_SQUARED_STATES:
        # A fixed chain, however slowly it mixes, is run for a billion periods in thirty products.
        chain = arena.transition(now, arena.observe(now, mass, policy)).chain(policy)
        far = jnp.einsum("...s,...st->...t", mass, jax.lax.fori_loop(0, 30, square, (chain + jnp.eye(states)) / 2))
        mass = jnp.where(_size(drift_of(mass)) > _AT_REST, far, mass)
        return jnp.stack([mass, mass + drift_of(mass)])

    def unsettled(walk: _Walk) -> Array:
        return (_size(walk.drift) > _AT_REST) & (walk.steps < jnp.minimum(2 * walk.halved_at + _PATIENCE, _MAX_STEPS))

    def advance(walk: _Walk) -> _Walk:
        length, pace = _stride(walk)
        mass = walk.mass + length * walk.drift
        mass /= mass.sum(-1, keepdims=True)
        drift = drift_of(mass)
        halved = _size(drift) < walk.mark / 2
        progress = jnp.where(halved, walk.steps, walk.halved_at), jnp.where(halved, _size(drift), walk.mark)
        return _Walk(mass, drift, walk.drift, length, pace, walk.steps + 1, *progress)

    first = _Walk(mass, drift_of(mass), jnp.zeros_like(mass), *jnp.array([1, 0.5, 0, 0, jnp.inf]))
    walk = jax.lax.while_loop(unsettled, advance, first)
    return jnp.stack([walk.mass, walk.mass + walk.drift])


def _size(drift: Array) -> Array:
    return jnp.abs(drift).sum(-1).max()


def _stride(walk: _Walk) -> tuple[Array, Array]:
    """How many periods' drift to take at once, and the next pace, which falls where the crowd overshoots.

    A crowd that slows down along a straight line jumps part of the way to where it would stop.
    """
    drift, last = walk.drift, walk.last_drift
    now, across, before = (drift * drift).sum(), (drift * last).sum(), (last * last).sum()
    pace = jnp.clip(walk.pace * jnp.where(across < 0, 0.7, 1.02), 0.01, 0.5)
    is_creeping = (across**2 > 0.9999 * now * before) & (across < before)
    longest = 1 / jnp.maximum(2 * (-drift / (walk.mass + 1e-300)).max(), 50 * jnp.abs(drift).sum())
    jump = jnp.minimum(walk.last_length * before / (before - across), longest)
    return jnp.where(is_creeping, jnp.maximum(jump, pace), pace), pace
