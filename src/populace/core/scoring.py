"""The yardstick of every solver: what a policy earns, and what one agent gains by leaving it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from populace.core.passes import Arena, Flow, Response, Temperature, average, forward, respond, soft_value


class Score(NamedTuple):
    """Each figure is for one agent of each group."""

    flow: Flow
    response: Response
    expected_return: Float[Array, "*G"]  # Without the entropy bonus.
    exploitability: Float[Array, "*G"]  # With it, at a positive temperature.
    period_gaps: Float[Array, "T *G"]  # What each period's choices lose, undiscounted.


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


def score(
    arena: Arena,
    policy: Float[Array, "T *G S A"],
    terminal: Callable[[Float[Array, "*G S"]], Float[Array, "*G S"]],
    temperature: Temperature,
) -> Score:
    """Judge `policy` against its own flow. `terminal` gives the value of each state from the final crowd.

    Exploitability is summed from each period's regret (the performance difference identity), which is never negative
    and does not lose digits to the difference of two large returns.
    """
    periods = len(policy)
    flow = forward(arena, policy)
    final_value = terminal(flow.mass[-1])
    response = respond(arena, flow.crowds, final_value, temperature, periods)

    gaps = (flow.mass[:-1] * regret(policy, response.q, temperature)).sum(-1)

    rewards = jax.vmap(arena.reward)(jnp.arange(periods), flow.crowds)
    earned = (flow.mass[:-1] * average(policy, rewards)).sum(-1)
    weights = arena.discount ** jnp.arange(periods)
    ending = arena.discount**periods * (flow.mass[-1] * final_value).sum(-1)
    return Score(flow, response, jnp.tensordot(weights, earned, 1) + ending, jnp.tensordot(weights, gaps, 1), gaps)
