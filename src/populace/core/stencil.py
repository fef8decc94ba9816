"""Sparse moves in which most states step by the same distances, as shifts of whole arrays.

Grids, queues and stocks are like this, whatever form they were given in. Shifting is several times faster than
gathering, so only the choices that break the pattern, such as those at a wall, are looked up.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from populace.core.compiling import Table, side_by_side, stored

_MOST_SHIFTS = 128  # Each is compiled on its own.
_REGULAR_PART = 2 / 3  # Of all choices, from which shifts pay for the slower treatment of the rest.
_SAMPLE = 200  # States among which the usual moves are looked for.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stencil:
    """A `regular` choice of action `a` in state `s` leads to state `s + offsets[a][b]`, with `chances[a, b, s]`.

    The `others` are given by state and action, and list their own successors.
    """

    offsets: tuple[tuple[int, ...], ...] = field(metadata={"static": True})
    chances: Float[Table, "A B #S"]
    regular: Bool[Table, "S A"]
    others: tuple[Int[Table, " E"], ...]
    successors: Int[Table, "E B"]
    probabilities: Float[Table, "E B"]

    def expect(self, value: Float[Array, "*G S"]) -> Float[Array, "*G S A"]:
        states, reach = value.shape[-1], self._reach
        padded = _padded(value, reach)
        by_action = [
            jnp.asarray(sum(self.chances[a, b] * padded[..., reach + by :][..., :states] for b, by in enumerate(row)))
            for a, row in enumerate(self.offsets)
        ]
        listed = (self.probabilities * jnp.asarray(value)[..., self.successors]).sum(-1)
        return side_by_side(by_action).at[..., *self.others].set(listed, unique_indices=True)

    def push(self, mass: Float[Array, "*G S A"]) -> Float[Array, "*G S"]:
        states, reach = mass.shape[-2], self._reach
        leaving = jnp.where(self.regular, mass, 0)
        padded = [_padded(leaving[..., a], reach) for a in range(len(self.offsets))]
        arrived = sum(
            _shifted(self.chances[a, b], by) * padded[a][..., reach - by :][..., :states]
            for a, row in enumerate(self.offsets)
            for b, by in enumerate(row)
        )
        carried = jnp.asarray(mass)[..., *self.others, None] * self.probabilities
        return jnp.asarray(arrived).at[..., self.successors].add(carried)

    @property
    def _reach(self) -> int:
        return int(np.abs(self.offsets).max())


def find_stencil(successors: Int[np.ndarray, "S A B"], probabilities: Float[np.ndarray, "S A B"]) -> Stencil | None:
    """The same moves as a stencil, if enough of them share their distances."""
    states, actions, width = successors.shape
    if actions * width > _MOST_SHIFTS:
        return None
    distances = np.where(probabilities != 0, successors - np.arange(states, dtype=np.int32)[:, None, None], 0)
    offsets, usual_chances = _usual(distances), _usual(probabilities)
    regular = (distances == offsets).all(-1)
    alike = regular & (probabilities == usual_chances).all(-1)
    if alike.mean() >= _REGULAR_PART:
        regular, chances = alike, usual_chances[..., None]
    elif regular.mean() >= _REGULAR_PART:
        chances = np.moveaxis(probabilities, 0, -1).copy()
    else:
        return None
    others = np.nonzero(~regular), successors[~regular], probabilities[~regular]
    return Stencil(tuple(map(tuple, offsets.tolist())), chances, regular, *others)


def _usual(table: np.ndarray) -> np.ndarray:
    """The most common row [B] of each action, in a sample of states."""
    sample = table[np.random.default_rng(0).integers(len(table), size=_SAMPLE)]
    counted = (np.unique(rows, axis=0, return_counts=True) for rows in sample.swapaxes(0, 1))
    return np.stack([rows[counts.argmax()] for rows, counts in counted])


def _padded(array: Array, width: int) -> Array:
    """`jnp.pad` along the last axis, which XLA does not vectorise."""
    zeros = jnp.zeros_like(array[..., :width])
    return stored(jnp.concatenate([zeros, array, zeros], -1))


def _shifted(chances: Table, by: int) -> Table:
    return chances if len(chances) == 1 else jnp.roll(chances, by)
