"""A transition is an operator with two verbs: the expectation of a value, and the push of a distribution."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from populace.core.grid import Grid


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dense:
    """The chance of each next state, for each state and action."""

    probabilities: Float[Array, "*G S A S"]

    def expect(self, value: Float[Array, "*G S"]) -> Float[Array, "*G S A"]:
        return jnp.einsum("...sat,...t->...sa", self.probabilities, value)

    def push(self, mass: Float[Array, "*G S A"]) -> Float[Array, "*G S"]:
        return jnp.einsum("...sat,...sa->...t", self.probabilities, mass)

    def chain(self, policy: Float[Array, "*G S A"]) -> Float[Array, "*G S S"]:
        """The matrix of moves between states under `policy`."""
        return (policy[..., None] * self.probabilities).sum(-2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sparse:
    """A few possible next states for each state and action, and their chances. A successor may be listed twice."""

    successors: Int[Array, "S A B"]
    probabilities: Float[Array, "*G S A B"]

    def expect(self, value: Float[Array, "*G S"]) -> Float[Array, "*G S A"]:
        return (self.probabilities * value[..., self.successors]).sum(-1)

    def push(self, mass: Float[Array, "*G S A"]) -> Float[Array, "*G S"]:
        carried = mass[..., None] * self.probabilities
        return jnp.zeros(carried.shape[:-2], carried.dtype).at[..., self.successors].add(carried)

    def chain(self, policy: Float[Array, "*G S A"]) -> Float[Array, "*G S S"]:
        carried = policy[..., None] * self.probabilities
        states = len(self.successors)
        origins = jnp.arange(states)[:, None, None]
        return jnp.zeros((*carried.shape[:-2], states), carried.dtype).at[..., origins, self.successors].add(carried)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Moves:
    """The action is the next state. The expectation is the same from every state, so it keeps a state axis of one."""

    def expect(self, value: Float[Array, "*G S"]) -> Float[Array, "*G 1 S"]:
        return value[..., None, :]

    def push(self, mass: Float[Array, "*G S S"]) -> Float[Array, "*G S"]:
        return mass.sum(-2)

    def chain(self, policy: Float[Array, "*G S S"]) -> Float[Array, "*G S S"]:
        return policy


Transition = Dense | Sparse | Moves | Grid
