"""Moves on a regular grid, as shifts of whole arrays: no table of successors is stored or read."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.core.compiling import Table, stored

Offsets = tuple[tuple[int, ...], ...]

_UNCACHED = 1_500_000
"""From this many states times actions, fewer passes over memory are worth more arithmetic."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Grid:
    """Action `a` takes the step `steps[a]`, to which chance adds `slips[b]` with probability `chances[b]`.

    States are the cells of `shape` in row-major order. The sum of both steps wraps round, or else stops at the walls.
    """

    shape: tuple[int, ...] = field(metadata={"static": True})
    steps: Offsets = field(metadata={"static": True})
    slips: Offsets = field(metadata={"static": True})
    chances: Float[Table, " B"]
    wrap: bool = field(default=False, metadata={"static": True})

    def expect(self, value: Float[Array, "*G S"]) -> Float[Array, "*G S A"]:
        groups = value.shape[:-1]
        stride, drift = _reach(self.steps), _reach(self.slips)
        margins = [(0, 0)] * len(groups) + [(width, width) for width in stride + drift]
        padded = jnp.pad(value.reshape(*groups, *self.shape), margins, "wrap" if self.wrap else "edge")
        blurred = stored(self._blur(padded, 1, self.shape + 2 * stride))
        landed = [_window(blurred, stride + step, self.shape) for step in self.steps]
        return _side_by_side(landed).reshape(*value.shape, len(landed))

    def push(self, mass: Float[Array, "*G S A"]) -> Float[Array, "*G S"]:
        groups = mass.shape[:-2]
        stride, drift = _reach(self.steps), _reach(self.slips)
        cells = mass.reshape(*groups, *self.shape, len(self.steps))
        margin = stride + 2 * drift
        moved = sum(
            jnp.pad(cells[..., action], [(0, 0)] * len(groups) + list(zip(margin + step, margin - step, strict=True)))
            for action, step in enumerate(self.steps)
        )
        moved = jnp.asarray(moved) if mass.size < _UNCACHED else stored(jnp.asarray(moved))
        spread = stored(self._blur(moved, -1, self.shape + 2 * (stride + drift)))
        for axis, (size, width) in enumerate(zip(self.shape, stride + drift, strict=True), len(groups)):
            spread = self._fold(spread, axis, size, int(width))
        return _window(spread, stride + drift, self.shape).reshape(mass.shape[:-1])

    def chain(self, policy: Float[Array, "*G S A"]) -> Float[Array, "*G S S"]:
        arrives = self.expect(jnp.eye(policy.shape[-2], dtype=policy.dtype))
        return jnp.einsum("tsa,...sa->...st", arrives, policy)

    def lead(self, states: np.ndarray, actions: np.ndarray, slips: np.ndarray) -> np.ndarray:
        """The state that each state, action and slip lead to, in NumPy."""
        reached, stride = np.zeros((), int), 1
        for size, step, slip in reversed(
            list(zip(self.shape, np.array(self.steps).T, np.array(self.slips).T, strict=True))
        ):
            aimed = states // stride % size + step[actions] + slip[slips]
            reached = reached + stride * (aimed % size if self.wrap else np.clip(aimed, 0, size - 1))
            stride *= size
        return reached

    def _blur(self, field: Array, sign: int, shape: np.ndarray) -> Array:
        drift = _reach(self.slips)
        windows = (_window(field, drift + sign * np.array(slip), shape) for slip in self.slips)
        return jnp.asarray(sum(self.chances[b] * window for b, window in enumerate(windows)))

    def _fold(self, field: Array, axis: int, size: int, width: int) -> Array:
        """Add what lies outside the grid along `axis` to the cells where it belongs. XLA does so in place."""
        strays: dict[int, list[int]] = {}
        for outside in (*range(-width, 0), *range(size, size + width)):
            strays.setdefault(outside % size if self.wrap else min(max(outside, 0), size - 1), []).append(outside)
        totals = [
            stored(jnp.asarray(sum(jax.lax.index_in_dim(field, width + line, axis) for line in (home, *lines))))
            for home, lines in strays.items()
        ]
        for home, total in zip(strays, totals, strict=True):
            field = jax.lax.dynamic_update_slice_in_dim(field, total, width + home, axis)
        return field


def _side_by_side(fields: list[Array]) -> Array:
    """`jnp.stack(fields, -1)`, for which XLA would pass over the whole result once for each field."""
    if len(fields) > 9 or len(fields) * fields[0].size < _UNCACHED:
        return jnp.stack(fields, -1)
    joined = jnp.broadcast_to(fields[0][..., None], (*fields[0].shape, len(fields)))
    for position, one in enumerate(fields[1:], 1):
        joined = jnp.where(jnp.arange(len(fields)) == position, one[..., None], joined)
    return joined


def _reach(offsets: Offsets) -> np.ndarray:
    return np.abs(np.array(offsets)).max(0)


def _window(field: Array, corner: np.ndarray, shape: np.ndarray | tuple[int, ...]) -> Array:
    return field[(..., *(slice(start, start + size) for start, size in zip(corner, shape, strict=True)))]
