"""What-ifs for a reward that was trained on the observed crowd."""

from functools import cached_property

from populace.inverse.equilibrium import Solved
from populace.inverse.scenario import Scenario

_DAMPED_SWEEPS = (300, 3000, 30_000)
_MOST_WORK = 10**7  # Sweeps times cells.


class PatientScenario(Scenario):
    """Such a reward learns that crowds attract just enough to explain themselves, so that nearly any crowd is almost an
    equilibrium. Accelerated steps get lost there, while damped ones drift to a stable one."""

    @cached_property
    def solved(self) -> Solved:
        found = (
            self._solve(self.system.observed_crowds(), settle=5, patience=1) if self.near is None else super().solved
        )
        for sweeps in _DAMPED_SWEEPS:
            if not found.converged:
                sweeps = min(sweeps, _MOST_WORK // found.log_policy.size)
                found = self._solve(self.system.observed_crowds(), settle=sweeps, patience=1)
        return found if found.converged or self.near is not None else super().solved
