"""How an equilibrium's crowd moves: a direct change in it, plus what agents' expecting that change brings about."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from populace.core.fixed_point import anderson
from populace.core.sensitivity import Effect, Tangent

Change = Float[np.ndarray, "M T C K"]
_TOLERANCE = 1e-7
# Strong feedback takes twenty to fifty passes to iterate, and a few trial steps show it. Writing out its matrix takes
# one pass for every K columns.
_TRIAL_STEPS, _PROMISING = 4, 3e-3
_MOST_PASSES = 16
_SMALL, _LARGEST_MATRIX = 10**5, 2500


class Settled(NamedTuple):
    change: Change
    tangent: Tangent
    converged: bool
    amplification: float  # The most by which the feedback multiplies a direct effect.


@dataclass(frozen=True)
class Echo:
    """The linear equation `change = carry(direct, change).crowds`, in K directions at once.

    Attributes:
        clock: For each period, the one whose crowd agents expect then.
        unit: The size of each of the crowd's figures.
    """

    carry: Callable[[Effect, np.ndarray], Tangent]
    direct: Effect
    clock: Int[np.ndarray, "T"]
    unit: Float[np.ndarray, "C"]

    def settled(self, alone: Tangent, spans: Float[np.ndarray, "K"], start: Change | None) -> Settled:
        """`alone` is the tangent while agents expect no change, and `spans` are the sizes of the directions."""
        push = self._expected(alone)
        sizes = np.abs(np.asarray(alone.crowds) / self.unit[:, None]).max((0, 1, 2))
        # A direction that moves nothing but rounding must not be scaled up to the size of the others.
        scale = self.unit[:, None] * (sizes + 1e-6 * spans + 1e-100)
        tangent = alone

        def step(change: Change) -> Change:
            nonlocal tangent
            tangent = self.carry(self.direct, change * scale)
            return self._expected(tangent) / scale

        point = (push if start is None else start) / scale
        _, periods, figures, directions = push.shape
        if push.size > _SMALL and periods * figures <= min(_MOST_PASSES * directions, _LARGEST_MATRIX):
            tried = anderson(step, point, tolerance=_TOLERANCE, max_steps=_TRIAL_STEPS)
            point = tried.point if tried.residual < _PROMISING else self._by_elimination(push) / scale
        found = anderson(step, point, tolerance=_TOLERANCE, max_steps=400, memory=80)
        if not found.converged:
            step(found.point)
        return Settled(found.point * scale, tangent, found.residual < 1e-5, float(np.abs(found.point).max()))

    def _by_elimination(self, push: Change) -> Change:
        markets, periods, figures, directions = push.shape
        size, nothing = periods * figures, jax.device_put(jax.tree.map(np.zeros_like, self.direct))
        system = np.empty((markets, size, size))
        for first in range(0, size, directions):
            probe = np.eye(size, directions, -first)
            answer = self._expected(self.carry(nothing, np.broadcast_to(probe.reshape(push.shape[1:]), push.shape)))
            system[..., first : first + directions] = (probe - answer.reshape(markets, size, -1))[..., : size - first]
        return np.linalg.solve(system, push.reshape(markets, size, -1)).reshape(push.shape)

    def _expected(self, tangent: Tangent) -> Change:
        return np.asarray(tangent.crowds)[:, self.clock]
