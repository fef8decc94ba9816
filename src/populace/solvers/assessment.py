"""Everything that solvers need to know about one policy, for games with a horizon and without."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from populace.core.choice import Temperature, average, entropy, regret, soft_policy, soft_value
from populace.core.passes import Time, backward, forward
from populace.core.stationary import present_value, stationary_value
from populace.games.arena import GameArena
from populace.solvers.settling import settle


class Assessment(NamedTuple):
    """Each figure is for one agent of each type. A stationary game has T = 1."""

    mass: Float[Array, "T+1 *Y S"]
    best_q: Float[Array, "T *Y S A"]  # If the agent goes on by the best response.
    own_q: Float[Array, "T *Y S A"]  # If the agent goes on by the policy.
    objective: Float[Array, "*Y"]  # The return with its entropy bonus.
    expected_return: Float[Array, "*Y"]
    exploitability: Float[Array, "*Y"]
    worst_gap: Float[Array, "*Y"]
    mismatch: Float[Array, ""]  # The largest difference from the soft response, or from a crowd that stands still.


def assess(arena: GameArena, policy: Array, temperature: Temperature, start: Array | None) -> Assessment:
    """Judge `policy` against its own flow. Without a horizon, that is where a crowd at `start` settles."""
    if arena.horizon is None:
        mass, best_q, own_q, own_value = _stationary(arena, policy[0], temperature, start)
        weights, drift = (1 / (1 - arena.discount))[None], jnp.abs(mass[1] - mass[0]).sum(-1).max()
        gaps = (mass[:-1] * regret(policy, best_q, temperature)).sum(-1)
    else:
        mass, best_q, own_q, own_value, gaps = _finite(arena, policy, temperature)
        weights, drift = arena.discount ** jnp.arange(arena.horizon), jnp.zeros(())
    weights = weights.reshape(-1, *(1,) * arena.shares.ndim)
    objective = earned = (mass[0] * own_value).sum(-1)
    if temperature is not None:
        earned -= temperature * (weights * (mass[:-1] * entropy(policy)).sum(-1)).sum(0)
        drift = jnp.maximum(drift, jnp.abs(policy - soft_policy(best_q, temperature)).max())
    return Assessment(mass, best_q, own_q, objective, earned, (weights * gaps).sum(0), gaps.max(0), drift)


def flow_of(arena: GameArena, policy: Array, start: Array | None) -> Float[Array, "T+1 *Y S"]:
    return forward(arena, policy).mass if arena.horizon else settle(arena, policy[0], start)


def _own_value(policy: Array, q: Array, temperature: Temperature) -> Array:
    return average(policy, q) + (0 if temperature is None else temperature * entropy(policy))


def _finite(arena: GameArena, policy: Array, temperature: Temperature) -> tuple[Array, Array, Array, Array, Array]:
    """One pass back serves the policy and the best response.

    Exploitability is summed from each period's regret (the performance difference identity), which is never negative
    and does not lose digits to the difference of two large returns.
    """
    mass, crowds = forward(arena, policy)
    ending = arena.terminal(mass[-1])

    def choose(time: Time, q: tuple[Array, Array]) -> tuple[tuple[Array, Array], tuple[Array, Array, Array]]:
        (best_q, own_q), chances = q, policy[time]
        gap = (mass[time] * regret(chances, best_q, temperature)).sum(-1)
        return (soft_value(best_q, temperature), _own_value(chances, own_q, temperature)), (best_q, own_q, gap)

    (_, value), (best_q, own_q, gaps) = backward(arena, crowds, (ending, ending), choose, len(policy))
    return mass, best_q, own_q, value, gaps


def _stationary(
    arena: GameArena, policy: Array, temperature: Temperature, start: Array | None
) -> tuple[Array, Array, Array, Array]:
    now = jnp.asarray(0)
    mass = settle(arena, policy, start)
    crowd = arena.observe(now, mass[0], policy)
    reward, moves = arena.reward(now, crowd), arena.transition(now, crowd)
    own = present_value(moves, policy, arena.discount)(_own_value(policy, reward, temperature))
    best, solved = stationary_value(reward, moves, arena.discount, temperature, own)
    # Only differences between values decide a choice: without their large common level they keep more digits.
    best_q, own_q = (reward + arena.discount * moves.expect(v - v.mean(-1, keepdims=True)) for v in (best, own))
    return mass, jnp.where(solved, best_q, jnp.nan)[None], own_q[None], own
