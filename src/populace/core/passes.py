"""The one backward pass (what an agent does, given the crowd) and the one forward pass (where the crowd goes)."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from populace.core.transitions import Transition

Crowd = Any
"""Whatever agents see of each other in one period: any tree of arrays. A path of them has a leading time axis."""

Time = Int[Array, ""]
Temperature = Float[Array, ""] | float | None
"""None stands for zero, where the choice is a plain maximum."""


class Arena(Protocol):
    """A game as the passes see it."""

    @property
    def initial(self) -> Float[Array, "*G S"]: ...

    @property
    def discount(self) -> Float[Array, ""]: ...

    def reward(self, time: Time, crowd: Crowd) -> Float[Array, "*G S A"]: ...

    def transition(self, time: Time, crowd: Crowd) -> Transition: ...

    def observe(self, time: Time, mass: Float[Array, "*G S"], policy: Float[Array, "*G S A"]) -> Crowd:
        """What agents see of a crowd that is spread as `mass` and acts by `policy`."""
        ...


class Turnover(NamedTuple):
    """Entry and exit between each period and the next."""

    staying: Float[Array, "T *G S"]  # The part of each state that is still there to move.
    kept: Float[Array, "T *G S"]  # The part of each state's arrivals that is seen there.
    entering: Float[Array, "T *G S"]


class Response(NamedTuple):
    q: Float[Array, "T *G S A"]
    value: Float[Array, "T+1 *G S"]


class Flow(NamedTuple):
    mass: Float[Array, "T+1 *G S"]
    crowds: Crowd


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


def backward(
    arena: Arena,
    crowds: Crowd,
    final_value: Float[Array, "*G S"],
    value_of: Callable[[Time, Float[Array, "*G S A"]], Float[Array, "*G S"]],
    periods: int,
) -> Response:
    """Backward induction against a given path of crowds. `value_of(time, q)` says how agents choose."""

    def step_back(value: Array, today: tuple[Time, Crowd]) -> tuple[Array, tuple[Array, Array]]:
        time, crowd = today
        q = arena.reward(time, crowd) + arena.discount * arena.transition(time, crowd).expect(value)
        value = value_of(time, q)
        return value, (q, value)

    _, (q, value) = jax.lax.scan(step_back, final_value, (jnp.arange(periods), crowds), reverse=True)
    return Response(q, jnp.concatenate([value, final_value[None]]))


def respond(
    arena: Arena, crowds: Crowd, final_value: Float[Array, "*G S"], temperature: Temperature, periods: int
) -> Response:
    """The best response, entropy-regularised at a positive temperature. Its policy is `soft_policy(q)`."""
    return backward(arena, crowds, final_value, lambda _, q: soft_value(q, temperature), periods)


def forward(arena: Arena, policy: Float[Array, "T *G S A"], turnover: Turnover | None = None) -> Flow:
    """The flow of a crowd in which everyone follows `policy`."""

    def step(mass: Array, today: tuple[Time, Array, Turnover | None]) -> tuple[Array, tuple[Array, Crowd]]:
        time, policy_now, change = today
        crowd = arena.observe(time, mass, policy_now)
        moving = mass if change is None else mass * change.staying
        arrived = arena.transition(time, crowd).push(moving[..., None] * policy_now)
        mass = arrived if change is None else arrived * change.kept + change.entering
        return mass, (mass, crowd)

    _, (later, crowds) = jax.lax.scan(step, arena.initial, (jnp.arange(len(policy)), policy, turnover))
    return Flow(jnp.concatenate([arena.initial[None], later]), crowds)
