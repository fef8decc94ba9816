"""The one backward pass (what an agent does, given the crowd) and the one forward pass (where the crowd goes)."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from populace.core.choice import Temperature, soft_value
from populace.core.transitions import Transition

Crowd = Any
"""Whatever agents see of each other in one period: any tree of arrays. A path of them has a leading time axis."""

Values = TypeVar("Values")
Kept = TypeVar("Kept")
Time = Int[Array, ""]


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


def backward(
    arena: Arena,
    crowds: Crowd,
    final_value: Values,
    choose: Callable[[Time, Values], tuple[Values, Kept]],
    periods: int,
) -> tuple[Values, Kept]:
    """Backward induction against a given path of crowds: the first period's value, and what each period kept.

    `choose(time, q)` says how agents choose. It gives the value of each state, and whatever the caller wants kept.
    Several values in a tuple share one pass, in which the game's functions run once.
    """

    def step_back(value: Values, today: tuple[Time, Crowd]) -> tuple[Values, Kept]:
        time, crowd = today
        reward, moves = arena.reward(time, crowd), arena.transition(time, crowd)
        return choose(time, jax.tree.map(lambda later: reward + arena.discount * moves.expect(later), value))

    return jax.lax.scan(step_back, final_value, (jnp.arange(periods), crowds), reverse=True)


def respond(
    arena: Arena, crowds: Crowd, final_value: Float[Array, "*G S"], temperature: Temperature, periods: int
) -> Response:
    """The best response, entropy-regularised at a positive temperature. Its policy is `soft_policy(q)`."""

    def choose(_: Time, q: Array) -> tuple[Array, tuple[Array, Array]]:
        value = soft_value(q, temperature)
        return value, (q, value)

    _, (q, value) = backward(arena, crowds, final_value, choose, periods)
    return Response(q, jnp.concatenate([value, final_value[None]]))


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
