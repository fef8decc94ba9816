"""Policies over discrete and continuous actions, and the simple actors that they are compared with."""

from collections.abc import Sequence
from typing import Any, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from populace.learning.steps import Box, Role, Scene
from populace.learning.views import View, input_sizes

LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)


class Actor(Protocol):
    """Chooses the actions of one role's agents. It is a pytree, and is called inside compiled code."""

    def act(self, scene: Scene, key: PRNGKeyArray) -> Array: ...


class Chooser(eqx.Module):
    """The trained part of a policy: a softmax over actions, or a Gaussian whose spread is the same in every state.

    Densities are taken in units of the box's half width. The world clips an action that falls outside it.
    """

    network: Any
    log_spread: Any
    space: int | Box = eqx.field(static=True)

    def sample(self, inputs: Float[Array, "... F"], key: PRNGKeyArray | None) -> Array:
        """Draw actions or, without a key, take the likeliest."""
        outputs = self.network(inputs)
        if isinstance(self.space, Box):
            noise = 0 if key is None else jnp.exp(self.log_spread) * jax.random.normal(key, outputs.shape, jnp.float32)
            middle, half, _ = self.space.frame()
            return middle + half * (outputs + noise)
        if key is None:
            return outputs.argmax(axis=-1).astype(jnp.int32)
        # One uniform draw an agent, where Gumbel noise would take one an action.
        running = jnp.exp(outputs - outputs.max(axis=-1, keepdims=True)) @ np.tri(self.space, dtype=np.float32).T
        drawn = jax.random.uniform(key, (*outputs.shape[:-1], 1), jnp.float32) * running[..., -1:]
        return (running[..., :-1] <= drawn).sum(axis=-1, dtype=jnp.int32)

    def assess(self, inputs: Float[Array, "... F"], actions: Array) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
        """The log-probability of `actions`, and the policy's entropy."""
        outputs = self.network(inputs)
        if isinstance(self.space, Box):
            middle, half, _ = self.space.frame()
            errors = ((actions - middle) / half - outputs) * jnp.exp(-self.log_spread)
            width = jnp.sum(self.log_spread + LOG_ROOT_TWO_PI)
            entropy = jnp.full(outputs.shape[:-1], width + outputs.shape[-1] / 2)
            return -jnp.sum(errors**2, axis=-1) / 2 - width, entropy
        logs = jax.nn.log_softmax(outputs)
        chosen = jnp.where(actions[..., None] == np.arange(self.space), logs, 0).sum(axis=-1)
        return chosen, -jnp.sum(jnp.exp(logs) * logs, axis=-1)

    def restrained(self) -> "Chooser":
        """Cap the spread at the box's half width: past it, clipping would make entropy free."""
        if not isinstance(self.space, Box):
            return self
        most = np.where(self.space.frame()[2], 0, np.inf).astype(np.float32)
        return Chooser(self.network, jnp.clip(self.log_spread, -5, most), self.space)


class Policy(eqx.Module):
    """A chooser together with the view that feeds it."""

    chooser: Chooser
    view: View
    role: int = eqx.field(static=True)

    def act(self, scene: Scene, key: PRNGKeyArray | None) -> Array:
        return self.chooser.sample(self.view.policy_input(self.role, scene), key)


def new_policy(view: View, role: int, hidden: Sequence[int], rng: np.random.Generator) -> Policy:
    """An untrained policy, close to uniform."""
    space = view.roles[role].actions
    network = view.policy_network(role, input_sizes(view, role)[0], hidden, rng)
    log_spread = np.full(len(space.low) if isinstance(space, Box) else 0, -0.3, np.float32)
    return Policy(Chooser(network, log_spread, space), view, role)


class RandomActor(eqx.Module):
    """Uniform over the actions, and standard normal where they are unbounded."""

    role: Role = eqx.field(static=True)

    def act(self, scene: Scene, key: PRNGKeyArray) -> Array:
        shape, space = (*scene[0].present.shape[:-1], len(self.role.agents)), self.role.actions
        if not isinstance(space, Box):
            return jax.random.randint(key, shape, 0, space, jnp.int32)
        middle, half, bounded = space.frame()
        uniform = jax.random.uniform(key, (*shape, len(middle)), jnp.float32, -1, 1)
        return jnp.where(bounded, middle + half * uniform, jax.random.normal(key, uniform.shape, jnp.float32))


class Mixture(eqx.Module):
    """One role's agents, split among several actors. `players` gives the position of each agent's actor."""

    actors: tuple[Actor, ...]
    players: Any  # [N], or [B, N]

    def act(self, scene: Scene, key: PRNGKeyArray) -> Array:
        options = [actor.act(scene, key) for actor in self.actors]
        players = self.players[..., None] if options[0].ndim > scene[0].present.ndim else self.players
        return jax.lax.select_n(jnp.broadcast_to(players, options[0].shape), *options)
