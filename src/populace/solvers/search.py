"""The order in which methods are tried, and the record of the best policy so far."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from populace.games.game import Game
from populace.runtime.progress import track
from populace.solvers import newton
from populace.solvers.accelerated import ACCELERATED, OPTIMISTIC
from populace.solvers.classical import BEST_RESPONSE, FIXED_POINT
from populace.solvers.costs import Costs, estimate
from populace.solvers.linearised import Conditions
from populace.solvers.loop import Candidate, Method, Run, Settings, iterate
from populace.solvers.projected import PROJECTED
from populace.solvers.starts import interior, random_policy, uniform_policy

_EFFORT = 60.0
"""By default a search gives up after about this many seconds of estimated work,"""
_MOST_STEPS, _FEWEST_STEPS = 200_000, 300
"""but makes no more and no fewer steps than these."""
_DIVE_STEPS = 25
_COMPILING = 1.0
"""Seconds that it takes to compile another method, which a shorter run does not repay."""
_PATIENCE = 400
"""Strides that a path may take without gaining depth. Two paths in three get a quarter: short tries often pay."""
_ROUNDING = 1e-14
"""An error so small, relative to the return, is noise: it ends the search whatever the tolerance."""
_LAGS = (0.5, 1.0, 0.25, 0.75)


class Search:
    """One game, temperature and tolerance. `arena` is the game's own, or its planner's."""

    best: Candidate

    def __init__(self, game: Game, arena: Any, temperature: float, tolerance: float, max_steps: int | None) -> None:
        self.game, self.arena, self.temperature, self.tolerance = game, arena, temperature, tolerance
        self.max_steps, self.effort = max_steps, _EFFORT
        self.method, self.steps, self.newton_steps, self.paths = "", 0, 0, 0
        self.histories: list[np.ndarray] = []

    @functools.cached_property
    def costs(self) -> Costs:
        return estimate(self.game, self.arena)

    @property
    def is_over(self) -> bool:
        return bool(self.method) and (self.best.error <= self.tolerance or self.room(self.costs.sweep) < 1)

    def room(self, cost: float) -> float:
        """How many more steps of this cost the budget allows."""
        if self.max_steps is not None:
            return self.max_steps - self.steps if cost < np.inf else 0
        spent = self.costs.sweep * self.steps + (self.newton_steps and self.newton_steps * self.costs.newton)
        steps = min((self.effort - spent) // cost, _MOST_STEPS - self.steps)
        return max(steps, _FEWEST_STEPS - self.steps) if cost <= self.costs.sweep else steps

    def sweep(self, method: Method, start: np.ndarray, steps: float, patience: float, mass: Any = None) -> None:
        """Run `method`, unless the search is over, within the limits that `Settings` describes."""
        if not self.is_over:
            settings = Settings(self.temperature, self.tolerance, method.rate, steps, patience)
            self.note(method.name, iterate(self.arena, method, start, settings, mass))

    def judge(self, policy: np.ndarray, mass: Any = None) -> Run:
        return iterate(self.arena, ACCELERATED, policy, Settings(self.temperature, 0, 1, 0, 0), mass)

    def note(self, name: str, run: Run) -> None:
        self.steps += len(run.history) - 1
        self.histories.append(run.history)
        if not self.method or run.best.error < self.best.error:
            self.best, self.method = run.best, name

    def automatic(self, start: np.ndarray, mass: Any = None) -> None:
        """Sweep for as long as a short dive would take; dive; then follow paths and sweep by turns, ever longer."""
        if not self.game.reads_crowd:
            self.sweep(BEST_RESPONSE, start, min(3, self.room(self.costs.sweep)), 3, mass)
        steps = max(250, min(_DIVE_STEPS / 3 * self.costs.newton / self.costs.sweep, _MOST_STEPS))
        self._descend(start, steps, mass)
        if self.is_over or self.best.error == np.inf:
            return
        if self._is_close:
            self.polish()
        else:
            self._sweep_briefly(OPTIMISTIC, start, steps, mass)
            if not self.temperature:  # Finds an equilibrium in pure strategies, if one attracts.
                self.sweep(FIXED_POINT, start, min(400, self.room(self.costs.sweep)), 100, mass)
        self.dive(start)
        generator = np.random.default_rng(0)
        for attempt in track(itertools.count(), "Searching"):
            self.follow(attempt, generator)
            if self.best.error < 1e-5:
                self.polish()
            longer = min(steps * 2 ** (attempt / 2 + 1), self.room(self.costs.sweep) / 4 + 10)
            for method in (ACCELERATED, FIXED_POINT, OPTIMISTIC):
                fresh = attempt % 2 or method is FIXED_POINT
                start = random_policy(self.game, generator, 0.5) if fresh else self.best.policy
                self.sweep(method, start, min(longer, self.room(self.costs.sweep)), longer / 3, mass)
            self.polish()
            if self.is_over or self.best.error < _ROUNDING * np.abs(self.best.objective).max():
                return

    def by_newton(self, start: np.ndarray, mass: Any = None) -> None:
        self.note("newton", self.judge(start, mass))
        if self.best.error == np.inf:
            return
        self.dive(start)
        generator = np.random.default_rng(0)
        for attempt in range(20):
            self.follow(attempt, generator)
            self.polish()

    def finish(self, start: np.ndarray) -> None:
        """Converge to the solution that `start` is near, and not to any other."""
        steps = max(1000, min(_DIVE_STEPS * self.costs.newton / self.costs.sweep, _MOST_STEPS))
        for _ in range(3):
            self._descend(start, steps, None, steps / 3)
            self.polish()
            start, steps = self.best.policy, 3 * steps

    def polish(self) -> None:
        """Dive from just above the best policy; and if that is very good, from barely above, where no fold is left."""
        error = self.best.error
        for part in (min(0.01, error**0.5), error**1.5)[: 1 + (error < 1e-4)]:
            if self._can_afford(_DIVE_STEPS / 2):
                conditions = Conditions(self.arena, self.temperature, uniform_policy(self.game))
                policy = interior(self.game, self.best.policy, max(part, 1e-15))
                mass = self.judge(policy, self.best.mass[0]).best.mass
                self._walk(newton.dive_from_near(conditions, policy, mass), 30)

    def dive(self, start: np.ndarray) -> None:
        if self._can_afford(_DIVE_STEPS):
            self._walk(newton.dive(*self._from_prior(interior(self.game, start, 0.01))), 60)

    def follow(self, attempt: int, generator: np.random.Generator) -> None:
        """Paths from random priors, which break any symmetry, until one arrives or this attempt's steps are spent."""
        growth = 1.4**attempt
        end = self.steps + (500 + 30 * self.game.policy_shape[0]) * growth
        while self.steps < end and self._can_afford(4 * _DIVE_STEPS):
            prior = random_policy(self.game, generator, 0.1 if self.paths < 2 else 0.5)
            lag, patience = _LAGS[self.paths % len(_LAGS)], _PATIENCE * growth / (4 if self.paths % 3 else 1)
            self.paths, self.steps = self.paths + 1, self.steps + 1
            self._walk(newton.follow(*self._from_prior(prior), lag, patience), np.inf)
            if self.best.error < 1e-5:
                return

    @property
    def _is_close(self) -> bool:
        return self.best.error < 1e-3 * self.histories[0][0]

    def _descend(self, start: np.ndarray, steps: float, mass: Any, patience: float | None = None) -> None:
        """Accelerated sweeps. A long run to a Nash equilibrium goes on by projected ones once it is close."""
        opening = max(250, _COMPILING / self.costs.sweep)
        if self.temperature or steps < 2 * opening:
            self._sweep_briefly(ACCELERATED, start, steps, mass, patience)
            return
        patience = patience or max(30, steps / 100)
        self._sweep_briefly(ACCELERATED, start, opening, mass, patience)
        if not self._is_close and len(self.histories[-1]) > opening:
            self._sweep_briefly(ACCELERATED, self.best.policy, steps / 2, mass, patience)
        if self._is_close or self.best.error < 1e-4:
            self._sweep_briefly(PROJECTED, self.best.policy, steps, mass, max(patience, 1000))

    def _sweep_briefly(
        self, method: Method, start: np.ndarray, steps: float, mass: Any, patience: float | None = None
    ) -> None:
        steps = min(steps, self.room(self.costs.sweep))
        self.sweep(method, start, steps, patience or max(30, steps / 100), mass)

    def _can_afford(self, newton_steps: float) -> bool:
        return not self.is_over and self.room(self.costs.newton) >= (newton_steps if self.max_steps is None else 1)

    def _from_prior(self, prior: np.ndarray) -> tuple[Conditions, Any]:
        conditions = Conditions(self.arena, self.temperature, prior)
        return conditions, conditions.start(prior, self.judge(prior).best.mass)[0]

    def _walk(self, proposals: Iterator[newton.Proposal], steps: float) -> None:
        with np.errstate(all="ignore"):  # A step that fails shows as NaN, and ends its walk.
            for point, barrier in itertools.islice(proposals, int(min(steps, self.room(self.costs.newton)))):
                self.steps, self.newton_steps = self.steps + 1, self.newton_steps + 1
                if barrier < max(self.tolerance, 1e-3 * self.best.error):
                    policy = np.where(point.policy > 1e-299, point.policy, 0).reshape(self.game.policy_shape)
                    self.note("newton", self.judge(policy, point.mass[0].reshape(self.game.initial.shape)))
                    if self.best.error <= self.tolerance:
                        return
