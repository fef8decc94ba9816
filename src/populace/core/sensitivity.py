"""The derivative of a sweep, for one direction at a time; callers batch the directions.

Automatic differentiation gives the same numbers, but spreads every direction over all S x A cells. Here a change in the
logits keeps its own shape ([S, 1], [1, A] or [S, A]), so that where the action is the next state a batch of directions
costs a few matrix products a period.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from populace.core.passes import Arena, Time, Turnover
from populace.core.stationary import present_value
from populace.core.sweep import Outlook, Sweep, period_of
from populace.core.transitions import Moves, Transition

Logits = Float[Array, "#G #S #A"]


class PartedArena(Arena, Protocol):
    """An arena with one axis of groups, whose crowd is a vector."""

    def crowd_rewards(self, time: Time, crowd: Float[Array, "C"]) -> Sequence[Logits]:
        """The parts of the reward that depend on the crowd, each no larger than it needs to be."""
        ...


class Point(NamedTuple):
    """Where the derivative is taken."""

    arena: PartedArena
    crowds: Float[Array, "T C"]
    turnover: Turnover | None
    sweep: Sweep


class Effect(NamedTuple):
    """What a change in one period's logits does within that period."""

    value: Float[Array, "*T G S"]
    arrivals: Float[Array, "*T G S"]
    crowd: Float[Array, "*T C"]


class Tangent(NamedTuple):
    """The change in the first period's value, in the logits (beyond the direct change), and in the flow."""

    value: Float[Array, "G S"]
    logits: list[Float[Array, "T #G #S A"]]
    mass: Float[Array, "T+1 G S"] | None
    crowds: Float[Array, "T C"] | None


def direct_effect(point: Point, change: Float[Array, "#T #G #S #A"]) -> Effect:
    """The effects of a change in the reward, period by period, with all later values and all crowds held fixed."""
    times = jnp.arange(len(point.crowds))
    return jax.vmap(lambda time: _effect(point, time, change[time if len(change) > 1 else 0]))(times)


def propagate(
    point: Point,
    direct: Effect,
    crowd_change: Float[Array, "T C"] | None,
    outlook: Outlook,
    *,
    follow_flow: bool,
    logit_periods: int,
) -> Tangent:
    """Carry the direct effects, and those of a change in the crowds that agents expect, backward and then forward.

    The change in the logits is returned for the first `logit_periods` periods only.
    """
    arena, times = point.arena, jnp.arange(len(point.crowds))

    def from_crowd(time: Time) -> Sequence[Logits]:
        if crowd_change is None:
            return []

        def logits(crowd: Array) -> list[Array]:
            later = arena.discount * arena.transition(time, crowd).expect(point.sweep.ahead[time])
            return [*arena.crowd_rewards(time, crowd), later]

        return jax.jvp(logits, (point.crowds[time],), (crowd_change[time],))[1]

    def for_ever(time: Time) -> Array:
        policy, transition = _local(point, time)
        each_period = direct.value[time] + sum(_mean(policy, part) for part in from_crowd(time))
        return present_value(transition, policy, arena.discount)(each_period)

    def logits(time: Time, ahead: Array) -> list[Array]:
        *parts, through_moves = from_crowd(time) or [jnp.zeros(())]
        return [*parts, through_moves + arena.discount * _local(point, time)[1].expect(ahead)]

    def step_back(ahead: Array, time: Time) -> tuple[Array, tuple[Effect, Array]]:
        ahead = for_ever(time) if outlook == "today" else ahead
        effects = [period_of(direct, time), *(_effect(point, time, part) for part in logits(time, ahead))]
        total = jax.tree.map(lambda *leaves: sum(leaves), *effects)
        return total.value, (total, ahead)

    final = for_ever(times[-1]) if outlook == "lasts" else jnp.zeros_like(direct.value[0])
    value, (effects, ahead) = jax.lax.scan(step_back, final, times, reverse=True)
    early = jax.vmap(logits)(times[:logit_periods], ahead[:logit_periods]) if logit_periods else []
    flow = _flow_change(point, effects) if follow_flow else (None, None)
    return Tangent(value, [part for part in early if part.shape[-1] > 1], *flow)


def _flow_change(point: Point, effects: Effect) -> tuple[Array, Array]:
    arena, turnover = point.arena, point.turnover

    def step(change: Array, time: Time) -> tuple[Array, tuple[Array, Array]]:
        (policy, transition), mass = _local(point, time), point.sweep.flow.mass[time]
        crowd_change = (
            effects.crowd[time] + jax.jvp(lambda mass: arena.observe(time, mass, policy), (mass,), (change,))[1]
        )
        choosing = _moving(point, time)[..., None] * policy
        _, diverted = jax.jvp(
            lambda crowd: arena.transition(time, crowd).push(choosing), (point.crowds[time],), (crowd_change,)
        )
        moving = change if turnover is None else change * turnover.staying[time]
        arrivals = _push(transition, policy, moving[..., None]) + effects.arrivals[time] + diverted
        change = arrivals if turnover is None else arrivals * turnover.kept[time]
        return change, (change, crowd_change)

    start = jnp.zeros_like(effects.value[0])
    _, (later, crowds) = jax.lax.scan(step, start, jnp.arange(len(point.crowds)))
    return jnp.concatenate([start[None], later]), crowds


def _effect(point: Point, time: Time, change: Logits) -> Effect:
    policy, transition = _local(point, time)
    value = _mean(policy, change)
    if change.shape[-1] == 1:
        return Effect(value, jnp.zeros_like(value), jnp.zeros_like(point.crowds[0]))
    choosing = _moving(point, time)[..., None] * policy
    arrivals = _push(transition, choosing, change) - _push(transition, choosing, value[..., None])
    mass, policy_change = point.sweep.flow.mass[time], policy * (change - value[..., None])
    _, crowd = jax.jvp(lambda policy: point.arena.observe(time, mass, policy), (policy,), (policy_change,))
    return Effect(value, arrivals, crowd)


def _local(point: Point, time: Time) -> tuple[Array, Transition]:
    policy = jnp.exp(point.sweep.log_policy[time])
    # Near a discount of 1 values are large, and would magnify the rounding in a policy's sum.
    return policy / policy.sum(-1, keepdims=True), point.arena.transition(time, point.crowds[time])


def _moving(point: Point, time: Time) -> Array:
    mass = point.sweep.flow.mass[time]
    return mass if point.turnover is None else mass * point.turnover.staying[time]


def _mean(policy: Float[Array, "G S A"], change: Logits) -> Float[Array, "G S"]:
    if change.shape[-1] == 1:
        return jnp.broadcast_to(change[..., 0], policy.shape[:-1])
    if change.shape[-2] == 1:
        return jnp.einsum("...sa,...a->...s", policy, change[..., 0, :])
    return (policy * change).sum(-1)


def _push(transition: Transition, mass: Float[Array, "G S A"], factor: Logits) -> Float[Array, "G S"]:
    """`transition.push(mass * factor)`, without the product where it can be avoided."""
    if isinstance(transition, Moves) and factor.shape[-1] == 1:
        return jnp.einsum("...sa,...s->...a", mass, factor[..., 0])
    if isinstance(transition, Moves) and factor.shape[-2] == 1:
        return mass.sum(-2) * factor[..., 0, :]
    return transition.push(mass * factor)
