"""Moves on a regular grid, as shifts of whole arrays: no table of successors is stored or read."""

import math
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.core.compiling import Table, side_by_side, stored

Offsets = tuple[tuple[int, ...], ...]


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
        # In a copy that is cropped for a step's sideways part, the rest of that step is one run of the memory.
        sideways, band = sorted({step[1:] for step in self.steps}), (self.shape[0] + 2 * stride[0], *self.shape[1:])
        bands = [_window(blurred, np.append(0, stride[1:] + np.array(side, int)), band) for side in sideways]
        table = jnp.concatenate(bands, len(groups)).reshape(*groups, -1)
        states, row = value.shape[-1], math.prod(self.shape[1:])
        starts = [(sideways.index(step[1:]) * band[0] + stride[0] + step[0]) * row for step in self.steps]
        return side_by_side([table[..., start : start + states] for start in starts])

    def push(self, mass: Float[Array, "*G S A"]) -> Float[Array, "*G S"]:
        groups = mass.shape[:-2]
        stride, drift = _reach(self.steps), _reach(self.slips)
        margins = [(0, 0)] * len(groups) + [(width, width) for width in 2 * (stride + drift)] + [(0, 0)]
        cells = jnp.pad(mass.reshape(*groups, *self.shape, len(self.steps)), margins)
        reached = self.shape + 2 * (stride + 2 * drift)
        moved = sum(_window(cells[..., action], stride - step, reached) for action, step in enumerate(self.steps))
        spread = stored(self._blur(stored(jnp.asarray(moved)), -1, self.shape + 2 * (stride + drift)))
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


def _reach(offsets: Offsets) -> np.ndarray:
    return np.abs(np.array(offsets)).max(0)


def _window(field: Array, corner: np.ndarray, shape: np.ndarray | tuple[int, ...]) -> Array:
    return field[(..., *(slice(start, start + size) for start, size in zip(corner, shape, strict=True)))]
