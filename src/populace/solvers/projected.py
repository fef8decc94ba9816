"""Projected gradient steps with momentum (Beck and Teboulle, 2009), for the last digits of a Nash equilibrium.

Mirror descent multiplies chances, so it is slow to drop an action that is barely worse, and slow to adjust a rare one.
These steps add to them instead. They are worse far from an equilibrium, but near one they gain digits at a steady rate.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from populace.core.blocks import summed
from populace.solvers.accelerated import Pace, state_weights
from populace.solvers.loop import Memory, Method, Move, Rules, Turn


class _Trail(NamedTuple):
    reached: Any  # The last policy without its momentum,
    velocity: Any  # and how far that moved.
    last_policy: Any
    last_advantage: Any


def _remember(policy: Array) -> Memory:
    return Memory(_Trail(policy, jnp.zeros_like(policy), policy, jnp.zeros_like(policy)), jnp.zeros(3))


def _move(turn: Turn, memory: Memory) -> Move:
    weight, is_first = state_weights(turn), turn.step == 0
    # An early choice moves the crowd of more periods, so it takes a shorter step.
    periods_left = jnp.arange(len(weight), 0, -1).reshape(-1, *(1,) * (weight.ndim - 1))
    reach = jnp.broadcast_to(1 / periods_left, weight.shape)

    def products(rows: tuple[Array, _Trail, Array, Array, Array]) -> tuple[Array, ...]:
        policy, trail, q, weight, reach = rows
        advantage, in_use = _advantage(q), (policy > 0) | (trail.last_policy > 0) | is_first
        change = jnp.where(in_use, advantage - trail.last_advantage, 0)
        change -= in_use * change.sum(-1, keepdims=True) / in_use.sum(-1, keepdims=True)
        move, last_step = policy - trail.last_policy, trail.reached - trail.last_policy
        terms = reach * change**2, move**2 / reach, last_step * trail.velocity / reach
        return tuple((weight * term).sum(-1) for term in terms)

    changed, moved, push = summed(products, (turn.policy, memory.trail, turn.seen.own_q, weight, reach))
    opening = 1e-3 * jnp.sqrt(weight.sum() / (changed + 1e-300))
    pace = Pace(*memory.pace).adapted(changed, moved, push, is_first, opening, safety=0.9, most=1e15)

    def update(policy: Array, trail: _Trail, inputs: tuple[Array, Array]) -> tuple[Array, _Trail]:
        q, reach = inputs
        closed = jnp.where(jnp.isneginf(q), -jnp.inf, 0)
        reached = _nearest_policy(policy + pace.rate * reach * _advantage(q) + closed)
        velocity = reached - trail.reached
        ahead = _nearest_policy(reached + pace.momentum * velocity + closed)
        return ahead, _Trail(reached, velocity, policy, _advantage(q))

    return Move(update, (turn.seen.own_q, reach), pace.aged())


def _advantage(q: Array) -> Array:
    return jnp.where(jnp.isneginf(q), 0, q - q.max(-1, keepdims=True))


def _nearest_policy(scores: Array) -> Array:
    """The Euclidean projection on the simplex: raise a level until what lies above it sums to 1 (Michelot, 1986)."""

    def raised(levels: tuple[Array, Array]) -> tuple[Array, Array]:
        level = levels[1]
        excess, above = jnp.maximum(scores - level, 0).sum(-1, keepdims=True) - 1, scores > level
        return level, level + jnp.maximum(excess, 0) / above.sum(-1, keepdims=True)

    lowest = scores.max(-1, keepdims=True) - 1
    _, level = jax.lax.while_loop(lambda levels: (levels[1] > levels[0] + 1e-15).any(), raised, (lowest - 1, lowest))
    chances = jnp.maximum(scores - level, 0)
    return chances / chances.sum(-1, keepdims=True)


PROJECTED = Method("projected", Rules(_remember, _move), 1.0)
