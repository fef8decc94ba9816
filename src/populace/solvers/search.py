"""The order in which methods are tried, and the record of the best policy so far."""

import itertools
from typing import Any

import numpy as np

from populace.games.game import Game
from populace.solvers import newton
from populace.solvers.accelerated import ACCELERATED
from populace.solvers.classical import BEST_RESPONSE
from populace.solvers.inputs import interior, random_policy
from populace.solvers.linearised import Conditions, work_per_step
from populace.solvers.loop import Candidate, Method, Run, Settings, sweep


class Search:
    """One game, temperature and tolerance. `arena` is the game's own, or its planner's."""

    best: Candidate

    def __init__(self, game: Game, arena: Any, temperature: float, tolerance: float, max_steps: int | None) -> None:
        self.game, self.arena, self.temperature, self.tolerance = game, arena, temperature, tolerance
        self.max_steps = np.inf if max_steps is None else max_steps
        self.method, self.steps = "", 0
        self.histories: list[np.ndarray] = []

    @property
    def is_over(self) -> bool:
        return bool(self.method) and (self.best.error <= self.tolerance or self.steps >= self.max_steps)

    def sweep(
        self, method: Method, start: np.ndarray, steps: float, patience: float, mass: Any = None, rate: float = 0
    ) -> None:
        steps = min(steps, self.max_steps - self.steps)
        settings = Settings(self.temperature, self.tolerance, rate or method.rate, steps, patience)
        self.note(method.name, sweep(self.arena, method, start, settings, mass))

    def judge(self, policy: np.ndarray, mass: Any = None) -> Run:
        return sweep(self.arena, ACCELERATED, policy, Settings(self.temperature, 0, 1, 0, 0), mass)

    def note(self, name: str, run: Run) -> None:
        self.steps += len(run.history) - 1
        self.histories.append(run.history)
        if not self.method or run.best.error < self.best.error:
            self.best, self.method = run.best, name

    def automatic(self, start: np.ndarray, mass: Any = None) -> None:
        if not self.game.reads_crowd:
            self.sweep(BEST_RESPONSE, start, 3, 3, mass)
        if not self.is_over:
            self.sweep(ACCELERATED, start, 1000, 100, mass)
        if not self.is_over and work_per_step(self.arena) < 1e10:
            self.newton(start)
        if not self.is_over:
            self.sweep(ACCELERATED, start, 10000, 1000, mass)

    def newton(self, prior: np.ndarray) -> None:
        prior = interior(self.game, prior, 0.01)
        self._along(newton.dive, prior, 1, 100)
        for seed in range(3):
            if not self.is_over:
                self._along(newton.follow, random_policy(self.game, np.random.default_rng(seed), 0.1), 10, 3000)

    def _along(self, walk: Any, prior: np.ndarray, height: float, steps: int) -> None:
        conditions = Conditions(self.arena, self.temperature, prior)
        with np.errstate(all="ignore"):
            first = conditions.start(self.judge(prior).best.mass)
            for point, barrier in itertools.islice(walk(conditions, first, height * conditions.scale), steps):
                self.steps += 1
                if barrier < self.tolerance:
                    mass = point.mass[0].reshape(self.game.initial.shape)
                    self.note("newton", self.judge(point.policy.reshape(prior.shape), mass))
                if self.is_over:
                    return
