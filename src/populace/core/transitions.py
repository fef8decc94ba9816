"""A transition is an operator with two verbs: the expectation of a value, and the push of a distribution."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from populace.core.compiling import Table, stored
from populace.core.grid import Grid
from populace.core.stencil import Stencil, find_stencil

_LARGE = 200  # States, from which a sparse operator's speed matters more than its set-up.
_SPARSE_FROM = 20  # States for each successor, from which gathering beats a matrix product.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dense:
    """The chance of each next state, for each state and action."""

    probabilities: Float[Table, "*G S A S"]

    def thinned(self) -> "Dense | Sparse":
        """A large NumPy table that is mostly zeros, as lists of successors. Any other is left as it is."""
        chances = np.asarray(self.probabilities)
        possible = np.asarray(chances.any(tuple(range(chances.ndim - 3))))
        width = int(possible.sum(-1).max(initial=1))
        if len(possible) < _SPARSE_FROM * width:
            return self
        successors = np.argsort(~possible, axis=-1, kind="stable")[..., :width]
        listed = np.take_along_axis(chances, np.broadcast_to(successors, (*chances.shape[:-1], width)), -1)
        return Sparse(successors.astype(np.int32), listed)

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

    successors: Int[Table, "S A B"]
    probabilities: Float[Table, "*G S A B"]
    arrivals: tuple[Int[Table, "S D"], Float[Table, "S D"]] | None = None  # See `with_arrivals`.
    stencil: Stencil | None = None  # See `prepared`.

    def prepared(self) -> "Sparse":
        """A copy, from NumPy arrays, that is faster to apply many times: by its stencil, or else by its arrivals."""
        if len(self.successors) < _LARGE or self.probabilities.ndim > 3:
            return self
        stencil = find_stencil(np.asarray(self.successors), np.asarray(self.probabilities))
        return self.with_arrivals() if stencil is None else replace(self, stencil=stencil)

    def with_arrivals(self) -> "Sparse":
        """A copy, from NumPy arrays, that also lists the ways into each state: gathering is far faster than scattering.

        It is left as it is where it is small, or a few states collect most moves: every list is padded to the longest.
        """
        states, _, width = self.successors.shape
        if states < _LARGE or self.probabilities.ndim > 3:
            return self
        targets, chances = np.ravel(self.successors), np.ravel(self.probabilities)
        used = np.flatnonzero(chances)
        counts = np.bincount(targets[used], minlength=states)
        if states * counts.max() > 4 * len(targets):
            return self
        used = used[np.argsort(targets[used], kind="stable")]
        filled = np.arange(counts.max()) < counts[:, None]
        origins, weights = np.zeros(filled.shape, np.int32), np.zeros(filled.shape)
        origins[filled], weights[filled] = used // width, chances[used]
        return replace(self, arrivals=(origins, weights))

    def expect(self, value: Float[Array, "*G S"]) -> Float[Array, "*G S A"]:
        if self.stencil is not None:
            return self.stencil.expect(value)
        return _gathered(value, self.successors, self.probabilities)

    def push(self, mass: Float[Array, "*G S A"]) -> Float[Array, "*G S"]:
        if self.stencil is not None:
            return self.stencil.push(mass)
        if self.arrivals is not None:
            return _gathered(mass.reshape(*mass.shape[:-2], -1), *self.arrivals)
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


def _gathered(values: Array, places: Table, weights: Table) -> Array:
    """The weighted sum of `values` at `places`, over their last axis."""
    if len(places) < _LARGE or places.shape[-1] > 32:
        return (weights * values[..., places]).sum(-1)
    # Term by term it takes longer to compile, but is one loop with nothing stored on the way.
    table = jnp.asarray(values)
    terms = (
        weights[..., b] * table.at[..., places[..., b]].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for b in range(places.shape[-1])
    )
    return stored(jnp.asarray(sum(terms)))
