"""What-ifs for a reward that was trained on the observed crowd."""

from functools import cached_property

import numpy as np

from populace.core.fixed_point import damped
from populace.inverse.equilibrium import Crowds, Solved
from populace.inverse.what_if.scenario import Scenario

_DRIFTS = ((300, 0.0), (300, 0.9), (1000, 0.9), (2000, 0.9), (2000, 0.0))  # Sweeps, and their momentum.
_MOST_WORK = 10**7  # Sweeps times cells, in one drift.


class PatientScenario(Scenario):
    """Such a reward learns that crowds attract just enough to explain themselves, so that any crowd is almost an
    equilibrium. Accelerated steps get lost there, while damped ones drift to a stable one."""

    @cached_property
    def solved(self) -> Solved:
        crowds = self.system.observed_crowds()
        found = self._solve(crowds, settle=5, patience=1) if self.near is None else super().solved
        for sweeps, momentum in _DRIFTS:
            if not found.converged:
                crowds = self._drifted(found, crowds, min(sweeps, _MOST_WORK // found.log_policy.size), momentum)
                found = self._solve(crowds, patience=1)
        return found if found.converged or self.near is not None else super().solved

    def _drifted(self, failed: Solved, crowds: Crowds, sweeps: int, momentum: float) -> Crowds:
        def step(crowds: Crowds) -> Crowds:
            return np.asarray(self.system.sweep(failed.arena, crowds).flow.crowds)

        return damped(step, crowds, sweeps, momentum=momentum)
