"""One sweep of a soft equilibrium at temperature 1: from a path of crowds to the response, and on to its own crowds."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from populace.core.passes import Arena, Crowd, Flow, Time, Turnover, forward, respond
from populace.core.stationary import Stationary, stationary_value

Outlook = Literal["ends", "lasts", "today"]
"""What agents expect: the path and then nothing; the path and then its last period for ever; or today for ever."""


class Sweep(NamedTuple):
    log_policy: Float[Array, "T *G S A"]
    value: Float[Array, "T *G S"]
    ahead: Float[Array, "T *G S"]  # The value that those who choose in each period expect of the next.
    flow: Flow
    solved: Bool[Array, ""]


def period_of(path: Crowd, time: Time | int) -> Crowd:
    return jax.tree.map(lambda leaf: leaf[time], path)


def sweep(
    arena: Arena, crowds: Crowd, turnover: Turnover | None, outlook: Outlook, guess: Float[Array, "T *G S"]
) -> Sweep:
    """`guess` is an earlier sweep's `ahead`, or zeros. It only saves Newton steps."""
    periods = len(guess)

    def for_ever(time: Time, crowd: Crowd, guess: Array) -> tuple[Stationary, Array]:
        reward, transition = arena.reward(time, crowd), arena.transition(time, crowd)
        lasting = stationary_value(reward, transition, arena.discount, 1.0, guess)
        return lasting, reward + arena.discount * transition.expect(lasting.value)

    if outlook == "today":
        (value, solved), q = jax.lax.map(lambda today: for_ever(*today), (jnp.arange(periods), crowds, guess))
        ahead = value
    else:
        final, solved = jnp.zeros_like(guess[-1]), jnp.array(True)
        if outlook == "lasts":
            (final, solved), _ = for_ever(jnp.array(periods - 1), period_of(crowds, -1), guess[-1])
        q, values = respond(arena, crowds, final, 1.0, periods)
        value, ahead = values[:-1], values[1:]
    log_policy = q - value[..., None]
    return Sweep(log_policy, value, ahead, forward(arena, jnp.exp(log_policy), turnover), solved.all())
