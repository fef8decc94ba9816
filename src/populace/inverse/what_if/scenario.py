"""One world of a what-if, with or without the change: its path, how sure that is, and its long run."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from populace.core.fixed_point import damped, fixed_point
from populace.expressions import Expression
from populace.inverse.arena import settle_markets
from populace.inverse.equilibrium import Crowds, Sensitivity, Solved, System
from populace.inverse.frequencies import NUDGE_SIZE
from populace.inverse.rewards import Reward
from populace.inverse.scope import Window
from populace.inverse.setting import TIME, Setting
from populace.stats.choices import Slopes

_STEADY = 0.95
_DISTINCT = 1e-4  # Equilibria whose shares differ by less are one.


class Gradients(NamedTuple):
    shares: Float[np.ndarray, "T+1 P K"]
    value: Float[np.ndarray, "M G S K"]


@dataclass(frozen=True, eq=False)
class Scenario:
    """A reward in a setting, from the crowd `initial` in the window's first period.

    Attributes:
        weights: Of the markets, in what is reported.
        near: A like scenario. The search starts from its equilibrium, so that both follow the same one.
    """

    setting: Setting
    window: Window
    reward: Reward
    initial: Float[np.ndarray, "M G S"]
    weights: Float[np.ndarray, "M"]
    bonus: Expression | None = None
    near: "Scenario | None" = None

    @cached_property
    def system(self) -> System:
        return System(self.reward.design(self.setting, self.window, self.bonus), initial=self.initial)

    @cached_property
    def solved(self) -> Solved:
        if self.near is None or self.near.system.shape != self.system.shape or not self.near.solved.converged:
            return self._solve(self.system.observed_crowds(), settle=5)
        near = self.near.solved
        return self._solve(self.system.crowds_of(near.mass[:, :-1], np.exp(near.log_policy)), settle=5)

    def compared(
        self, steps: int, change: tuple[Setting, np.ndarray, Expression | None] | None = None
    ) -> tuple["Scenario", "Scenario"]:
        """This scenario before and after a `change` to another setting, starting crowd and bonus.

        Where a crowd attracts, far sight allows a rush to any place that everyone expects a rush to. Such paths say
        nothing about a change, so agents then see only the `steps` shown, or else expect each day's world to last.
        """
        shorter = replace(self, window=replace(self.window, periods=self.window.periods[: steps + 1]))
        today = replace(shorter, setting=replace(self.setting, expectations="today"))
        *far_sighted, last_resort = (self, shorter, today) if self.setting.outlook == "lasts" else (self,)
        for before in (*far_sighted, last_resort):
            if before is not last_resort and before.feedback() >= _STEADY:
                continue
            after = before if change is None else before._changed(*change)
            if before.solved.converged and after.solved.converged:
                break
        return before, after

    @property
    def shares(self) -> Float[np.ndarray, "T+1 P"]:
        return self.setting.shares(self.solved.mass, self.weights)

    @property
    def value(self) -> Float[np.ndarray, "M G S"]:
        """What an agent expects from the first period on."""
        return np.asarray(self.solved.sweep.value)[:, 0]

    def policy(self, periods: int) -> Float[np.ndarray, "T P A"]:
        """The choices of everyone in each place; in an empty place, the plain mean over its markets and states."""
        mass = self.solved.mass[:, :periods, ..., None] + 1e-200
        choosing = self.setting.heads(mass * np.exp(self.solved.log_policy[:, :periods]), self.weights)
        return choosing / choosing.sum(-1, keepdims=True)

    def gradients(self, features: list[Slopes] | None = None, *, with_discount: bool = False) -> Gradients | None:
        """With respect to the reward's coefficients, or to the weights of other `features`."""
        found: Sensitivity = self.system.differentiate(
            self.solved, features, with_discount=with_discount, follow_flow=True
        )
        if not found.converged or found.mass is None:
            return None
        change = self.setting.heads(found.mass, self.weights)
        total = np.maximum(self.setting.heads(self.solved.mass, self.weights).sum(1), 1e-300)
        shares = (change - self.shares[..., None] * change.sum(1, keepdims=True)) / total[:, None, None]
        return Gradients(shares, found.value)

    def nudge_gradients(self, count: int) -> Gradients:
        """With respect to `count` nudges of the estimated transition, which are zero where a game has replaced it."""
        shares, value = np.zeros((*self.shares.shape, count)), np.zeros((*self.value.shape, count))
        for index, solved in enumerate(
            self.system.nudges(self.reward.coefficients, self.setting.discount, self.solved)
        ):
            shares[..., index] = self.setting.shares(solved.mass, self.weights) - self.shares
            value[..., index] = np.asarray(solved.sweep.value)[:, 0] - self.value
        return Gradients(shares / NUDGE_SIZE, value / NUDGE_SIZE)

    def other_equilibria(self) -> list[Float[np.ndarray, "T+1 P"]]:
        """The shares of those that turn up when agents at first expect an even crowd, or a rush to one place."""
        if not self.system.design.view.size:
            return []
        setting, found = self.setting, [self.shares]
        largest = np.argsort(-self.shares[0], kind="stable")[:2]
        for pull in (np.ones(len(setting.place_of)), *(1e-3 + (setting.place_of == place) for place in largest)):
            expected = np.broadcast_to(pull / pull.sum(), self.system.shape[:-1]).copy()
            expected[:, 0] = self.initial
            solved = self._solve(self.system.crowds_of(expected), settle=20, patience=1)
            shares = setting.shares(solved.mass, self.weights)
            if solved.converged and all(np.abs(shares - known).max() > _DISTINCT for known in found):
                found.append(shares)
        return found[1:]

    def long_run(self) -> Float[np.ndarray, "P"] | None:
        """The steady state that follows the path, with entry and exit at their averages. None if none was found."""
        foreseen = (covariate.values.shape[TIME] for covariate in self.setting.covariates.values())
        last = max(int(self.window.periods[-1]), len(self.setting.times), *foreseen)
        design = self.reward.design(self.setting, replace(self.window, periods=np.array([last])), self.bonus)
        system = System(design, initial=self.solved.mass[:, -1])
        arena, unit = system.arena(self.reward.coefficients, self.setting.discount), system.unit(self.solved.crowds)

        def step(crowds: np.ndarray) -> np.ndarray:
            return np.asarray(settle_markets(arena, crowds * unit, system.sweep(arena, crowds * unit)).crowds) / unit

        point = damped(step, self.solved.crowds[:, -1:] / unit, 30, longest=0.3)
        found = fixed_point(step, point, tolerance=1e-6, patience=15)
        settled = settle_markets(arena, found.point * unit, system.sweep(arena, found.point * unit))
        if not (found.converged and np.asarray(settled.is_steady).all()):
            return None
        return self.setting.shares(np.asarray(settled.mass)[:, None], self.weights)[0]

    def feedback(self) -> float:
        """Above 1, expectations of the crowd can fulfil themselves."""
        return self.system.feedback(self.reward.coefficients, self.setting.discount, self.system.observed_crowds())

    def _changed(self, setting: Setting, initial: np.ndarray, bonus: Expression | None) -> "Scenario":
        setting = replace(setting, expectations=self.setting.expectations)
        return replace(self, setting=setting, initial=initial, bonus=bonus, near=self)

    def _solve(self, start: Crowds, **effort: int) -> Solved:
        return self.system.solve(self.reward.coefficients, self.setting.discount, start, **effort)
