"""The one policy learner: proximal policy optimisation with a central critic and an entropy reward."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from populace.learning.networks import Mlp
from populace.learning.optimiser import descend, new_moments
from populace.learning.policies import Chooser, Policy, new_policy
from populace.learning.settings import Settings
from populace.learning.steps import Rollout, draw_rows, flat, scenes
from populace.learning.views import View, input_sizes

CLIP = 0.2


class Learner(eqx.Module):
    """One role's policy and critic. The critic works in units of `value_scale` about `value_centre`."""

    policy: Policy
    critic: Mlp
    moments: Any
    value_centre: Any
    value_scale: Any


class Rates(NamedTuple):
    """The numbers of one update. They are arrays, so that a new value does not recompile."""

    learning: Any
    temperature: Any
    future_temperature: Any  # The weight of entropy in later steps: the temperature, or 0 for a Boltzmann policy.
    discount: Any
    trace: Any


def new_learner(view: View, role: int, settings: Settings, rng: np.random.Generator) -> Learner:
    policy = new_policy(view, role, settings.hidden, rng)
    critic = Mlp([input_sizes(view, role)[1], *settings.critic_hidden, 1], rng, gain=0.1)
    return Learner(policy, critic, new_moments((policy.chooser, critic)), np.zeros((), "f"), np.zeros((), "f"))


def advantages(
    rewards: Float[Array, "T ..."],
    values: Float[Array, "T+1 ..."],
    acted: Bool[Array, "T ..."],
    discount: Any,
    trace: Any,
) -> Float[Array, "T ..."]:
    """Generalised advantage estimates (Schulman et al. 2016). `values` is 0 wherever an agent is absent."""

    def step_back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        error, counts = now
        advantage = jnp.where(counts, error + discount * trace * later, 0)
        return advantage, advantage

    errors = rewards + discount * values[1:] - values[:-1]
    return jax.lax.scan(step_back, jnp.zeros_like(errors[0]), (errors, acted), reverse=True)[1]


def improve(
    learner: Learner, rollout: Rollout, rewards: Any, rates: Rates, settings: Settings, rng: np.random.Generator
) -> Learner:
    """Learn from a rollout of the learner's own policy, in which its role earned `rewards`."""
    acted = np.asarray(rollout[learner.policy.role].acted)
    batch = min(settings.batch, acted.size)
    rows = draw_rows(acted, (settings.epochs * (acted.size // batch), batch), rng)
    # Steps of the dead take no time: the loop stops once those of the living are used up.
    updates = np.asarray(min(len(rows), -(-settings.epochs * acted.sum() // batch)), np.int32)
    return _improve(learner, rollout, rewards, Rates(*(np.asarray(rate, "f") for rate in rates)), rows, updates)


@eqx.filter_jit
def _improve(learner: Learner, rollout: Rollout, rewards: Array, rates: Rates, rows: Any, updates: Any) -> Learner:
    view, role = learner.policy.view, learner.policy.role
    steps = rollout[role]
    inputs, states = view.policy_input(role, scenes(rollout, slice(-1))), view.state_input(role, scenes(rollout))
    log_policy, entropy = learner.policy.chooser.assess(inputs, steps.actions)
    values = jnp.where(steps.present, learner.value_centre + learner.value_scale * learner.critic(states)[..., 0], 0)
    gains = advantages(rewards + rates.future_temperature * entropy, values, steps.acted, rates.discount, rates.trace)
    returns = gains + values[:-1]

    pace = jnp.where(learner.value_scale > 0, 0.05, 1.0)
    centre, scale = _mean_and_spread(returns, steps.acted)
    centre = learner.value_centre + pace * (centre - learner.value_centre)
    scale = learner.value_scale + pace * (scale - learner.value_scale)
    typical, spread = _mean_and_spread(gains, steps.acted)
    spread = spread + rates.temperature
    data = jax.tree.map(
        flat, (inputs, states[:-1], steps.actions, log_policy, (gains - typical) / spread, (returns - centre) / scale)
    )

    def update(index: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        parameters, moments = carry
        batch = jax.tree.map(lambda column: column.at[rows[index]].get(mode="promise_in_bounds"), data)
        gradient = jax.grad(_loss)(parameters, batch, rates.temperature / spread)
        (chooser, critic), moments = descend(parameters, gradient, moments, rates.learning)
        return (chooser.restrained(), critic), moments

    start = (learner.policy.chooser, learner.critic), learner.moments
    (chooser, critic), moments = jax.lax.fori_loop(0, updates, update, start)
    return Learner(Policy(chooser, view, role), critic, moments, centre, scale)


def _loss(parameters: tuple[Chooser, Mlp], batch: tuple[Array, ...], temperature: Array) -> Array:
    chooser, critic = parameters
    inputs, states, actions, old_log_policy, gains, returns = batch
    log_policy, entropy = chooser.assess(inputs, actions)
    ratio = jnp.exp(jnp.minimum(log_policy - old_log_policy, 3))
    surrogate = jnp.minimum(ratio * gains, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * gains)
    return jnp.mean((critic(states)[:, 0] - returns) ** 2 - surrogate - temperature * entropy)


def _mean_and_spread(values: Array, counted: Array) -> tuple[Array, Array]:
    count = jnp.maximum(counted.sum(), 1)
    mean = jnp.where(counted, values, 0).sum() / count
    return mean, jnp.sqrt(jnp.where(counted, (values - mean) ** 2, 0).sum() / count) + 1e-6
