"""States with coordinates: grids, and continuous spaces cut into points."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from populace.core.grid import Grid, Offsets
from populace.core.transitions import Sparse
from populace.errors import GameError
from populace.games import checks
from populace.games.room import require_room
from populace.runtime.arguments import is_finite, is_whole


class Space:
    """A regular grid of states, in row-major order.

    Args:
        *axes: For each dimension, a number of cells (at 0, 1, 2, ...) or the increasing positions of its points.
        wrap: Whether the ends of each axis are neighbours. Otherwise they are walls.
    """

    def __init__(self, *axes: int | ArrayLike, wrap: bool = False) -> None:
        sizes = [axis if is_whole(axis) else np.size(axis) for axis in axes]
        self.shape: tuple[int, ...] = tuple(int(size) for size in np.array(sizes))
        self.size, self.wrap = math.prod(self.shape), wrap
        if not axes or min(self.shape) < 1:
            raise GameError("A space needs at least one axis and one point on each, as in `Space(20, 20)`.")
        require_room(2 * self.size * len(axes), f"A space of {self.size:,} states", "Use fewer points.")
        self.axes: list[np.ndarray] = [
            np.arange(float(size)) if is_whole(axis) else checks.numbers(axis, "axes")
            for axis, size in zip(axes, self.shape, strict=True)
        ]
        if any(axis.ndim != 1 or (np.diff(axis) <= 0).any() for axis in self.axes):
            raise GameError("Each axis of a space must be a whole number of cells, or a list of increasing positions.")
        self.coordinates: np.ndarray = np.stack(np.meshgrid(*self.axes, indexing="ij"), -1).reshape(self.size, -1)

    @property
    def uniform(self) -> np.ndarray:
        """The same share in every state."""
        return np.full(self.size, 1 / self.size)

    @property
    def neighbours(self) -> Offsets:
        """Staying, then one cell down and one up along each axis."""
        unit = np.eye(len(self.shape), dtype=int)
        return self._offsets([0 * unit[0], *(sign * step for step in unit for sign in (-1, 1))], "steps")

    def walk(self, steps: Any = None, *, noise: float = 0.0, slips: Any = None, chances: Any = None) -> Grid:
        """The transition in which action `a` moves by `steps[a]` cells, by default to the `neighbours`.

        With chance `noise` the agent then slips to a neighbouring cell. For other noise, give `slips` and `chances`.
        """
        if slips is None:
            if not (is_finite(noise) and 0 <= noise <= 1):
                raise GameError(f"`noise` is a chance, from 0 to 1, not {noise!r}.")
            slips = self.neighbours
            chances = np.array([1 - noise] + [noise / (len(slips) - 1)] * (len(slips) - 1))
        slips = self._offsets(slips, "slips")
        chances = np.full(len(slips), 1 / len(slips)) if chances is None else chances
        chances = np.array(chances, float) if isinstance(chances, list | tuple) and np.isrealobj(chances) else chances
        steps = self.neighbours if steps is None else self._offsets(steps, "steps")
        return Grid(self.shape, steps, slips, chances, self.wrap)

    def land(self, targets: Float[Array, "S A N *D"], chances: ArrayLike | None = None) -> Sparse:
        """The transition to points anywhere in the space, each shared linearly among the states around it.

        Unlike rounding, this is continuous in the targets, which may depend on the crowd.

        Args:
            targets: For each state, action and outcome of the noise, a position: [S, A, N, D], or [S, A, N] on a line.
            chances: The chance of each outcome, [N] or [S, A, N]. Equal by default.
        """
        is_fixed = isinstance(targets, np.ndarray) and not isinstance(chances, jnp.ndarray)
        xp: Any = np if is_fixed else jnp  # NumPy keeps double precision outside a game's functions.
        points = targets[..., None] if targets.ndim == 3 and len(self.shape) == 1 else targets
        if points.ndim != 4 or (len(points), points.shape[-1]) != (self.size, len(self.shape)):
            raise GameError(
                f"`targets` has shape {list(targets.shape)}, but needs [{self.size}, actions, outcomes of the noise, "
                f"{len(self.shape)}]."
            )
        weights = xp.ones(points.shape[:3]) * (1 / points.shape[2] if chances is None else xp.asarray(chances))
        cells, weights = xp.zeros((*weights.shape, 1), np.int32), weights[..., None]
        for dimension, axis in enumerate(self.axes):
            low, high, part = (side[..., None] for side in self._bracket(points[..., dimension], axis, xp))
            cells = xp.concatenate([cells * len(axis) + low, cells * len(axis) + high], -1)
            weights = xp.concatenate([weights * (1 - part), weights * part], -1)
        return Sparse(cells.reshape(*points.shape[:2], -1), weights.reshape(*points.shape[:2], -1))

    def _bracket(self, points: Any, axis: np.ndarray, xp: Any) -> tuple[Any, Any, Any]:
        """The states on either side of each point along one axis, and how far it lies towards the second."""
        size = len(axis)
        if self.wrap and size > 1:
            axis = np.append(axis, axis[-1] + (axis[-1] - axis[0]) / (size - 1))
            points = axis[0] + (points - axis[0]) % (axis[-1] - axis[0])
        position = xp.interp(points, axis, np.arange(float(len(axis))))
        low = xp.clip(xp.floor(position), 0, max(len(axis) - 2, 0))
        return low.astype(np.int32), (low.astype(np.int32) + 1) % size, position - low

    def _offsets(self, offsets: Sequence[Any], name: str) -> Offsets:
        table = checks.numbers(offsets, name)
        table = table[:, None] if table.ndim == 1 and len(self.shape) == 1 else table
        if table.ndim != 2 or not len(table) or table.shape[1] != len(self.shape) or (table % 1).any():
            raise GameError(f"`{name}` must list steps of {len(self.shape)} whole numbers each, one for each axis.")
        return tuple(map(tuple, table.astype(int).tolist()))
