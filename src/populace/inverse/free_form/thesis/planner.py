"""The process whose state is the crowd and whose action is a period's policy (thesis, 5.3.1), and its optimum.

As everywhere in a fit, the temperature is 1: the planner also earns the entropy of its policy.
"""

from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from populace.core.choice import soft_value
from populace.core.compiling import quick_jit
from populace.core.passes import Time, backward, forward
from populace.core.stationary import stationary_value
from populace.core.sweep import Sweep, period_of
from populace.inverse.arena import PanelArena, each_market
from populace.inverse.free_form.thesis.lesson import CLOSED, reward_table

_NOBODY = 1e-12
_MAX_STEPS = 500
_LEAST_GAIN, _LEAST_RATE = 1e-9, 1e-4

Choices = Float[Array, "T G S A"]
Lasting = Float[Array, "C"] | None
"""The crowd that is met for ever after the plan's last period, if any. A planner who could set it would stake all on
that one period, so it is the last that was observed."""


class Plan(NamedTuple):
    log_policy: Choices
    height: Float[Array, ""]  # The crowd's return.
    q: Choices  # What one more agent making each choice adds to it.


def choices_under(arena: PanelArena, policy: Choices) -> Choices:
    """The mass in each state and action. Empty states keep a trace, so that their policy is still defined."""
    return (forward(arena, policy, arena.market.turnover).mass[:-1, ..., None] + _NOBODY) * policy


def crowd_rewards(arena: PanelArena, choices: Choices, lasting: Lasting) -> Float[Array, "T"]:
    """What the whole crowd earns in each period. Where the world goes on, the last period holds all that follows."""
    rewards = reward_table(arena, jax.vmap(partial(_observe, arena))(jnp.arange(len(choices)), choices))
    if lasting is not None:
        last = jnp.array(len(choices) - 1)
        reward, moves = jnp.maximum(arena.reward(last, lasting), CLOSED), arena.transition(last, lasting)
        later = stationary_value(reward, moves, arena.discount, 1.0, jnp.zeros_like(arena.initial)).value
        rewards = rewards.at[-1].add(arena.discount * moves.expect(later))
    return (choices * rewards).sum((1, 2, 3))


def assess(arena: PanelArena, log_policy: Choices, lasting: Lasting, *, replans: bool = False) -> Plan:
    """With `replans`, `q` expects the best choices later on, rather than the policy's own: a bolder guide."""
    times, policy = jnp.arange(len(log_policy)), jnp.exp(log_policy)
    choices = choices_under(arena, policy)
    earned, pull_back = jax.vjp(lambda choices: crowd_rewards(arena, choices, lasting), choices)
    (marginal,) = pull_back(jnp.ones_like(earned))

    def marginal_moves(time: Time, now: Array) -> Any:
        return SimpleNamespace(expect=lambda value: jax.vjp(partial(_arrivals, arena, time), now)[1](value)[0])

    def choose(time: Time, q: Array) -> tuple[Array, Array]:
        return soft_value(q, 1.0) if replans else (policy[time] * (q - log_policy[time])).sum(-1), q

    # The game in which each agent is paid what it adds to the crowd's return.
    added: Any = SimpleNamespace(reward=lambda t, _: marginal[t], transition=marginal_moves, discount=arena.discount)
    _, q = backward(added, choices, jnp.zeros_like(arena.initial), choose, len(times))
    return Plan(log_policy, arena.discount**times @ (earned - (choices * log_policy).sum((1, 2, 3))), q)


def improved(plan: Plan, rate: Array | float) -> Choices:
    """A step of mirror ascent. At a rate of 1, and with no crowd effect, it is policy iteration."""
    return jax.nn.log_softmax((1 - rate) * plan.log_policy + rate * plan.q)


@quick_jit
def optimum(arena: PanelArena, start: Float[Array, "M T G S A"], lasting: Float[Array, "M C"] | None) -> Sweep:
    """Each market's local optimum above `start`.

    Only steps that gain are taken, since a network has kinks and a game may have jumps, where no slope is zero.
    """

    def one(own: PanelArena, start: Choices, lasting: Lasting) -> Sweep:
        def climb(carry: tuple[Plan, Array, Array, int]) -> tuple[Plan, Array, Array, int]:
            plan, rate, _, steps = carry
            trial = assess(own, improved(plan, rate), lasting)
            gain = trial.height - plan.height
            is_done = (jnp.abs(gain) < _LEAST_GAIN * rate) | (rate < _LEAST_RATE)
            plan = jax.tree.map(partial(jnp.where, gain > 0), trial, plan)
            return plan, jnp.where(gain > 0, jnp.minimum(1.3 * rate, 1), rate / 3), is_done, steps + 1

        # The first step only assesses the start, so that `assess` is compiled once.
        start = jax.nn.log_softmax(start + jnp.where(jnp.isneginf(own.market.fixed_reward), CLOSED, 0))
        carry = (Plan(start, jnp.array(-jnp.inf), start), jnp.array(0.5), jnp.array(False), 0)
        plan, _, is_done, _ = jax.lax.while_loop(lambda carry: ~carry[2] & (carry[3] < _MAX_STEPS), climb, carry)
        policy = jnp.exp(plan.log_policy)
        value = (policy * (plan.q - plan.log_policy)).sum(-1)
        flow = forward(own, policy, own.market.turnover)
        return Sweep(plan.log_policy, value, jnp.zeros_like(value), flow, is_done & jnp.isfinite(plan.height))

    return each_market(one, arena, start, lasting)


def _observe(arena: PanelArena, time: Time, choices: Array) -> Array:
    mass = choices.sum(-1)
    return arena.observe(time, mass, choices / mass[..., None])


def _arrivals(arena: PanelArena, time: Time, choices: Array) -> Array:
    staying, kept, _ = period_of(arena.market.turnover, time) or (jnp.ones(1), 1, 0)
    return kept * arena.transition(time, _observe(arena, time, choices)).push(staying[..., None] * choices)
