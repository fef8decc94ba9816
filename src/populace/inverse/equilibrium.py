"""The soft equilibrium of a design at given coefficients, and how it moves with them."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from populace.core.fixed_point import damped, feedback, fixed_point
from populace.core.passes import Turnover
from populace.core.sensitivity import Effect, Tangent
from populace.core.sweep import Sweep
from populace.errors import InputError
from populace.inverse.arena import Market, PanelArena, direct_effects, sweep_markets, tangents
from populace.inverse.design import Design
from populace.inverse.echo import Echo
from populace.inverse.setting import TIME
from populace.stats.choices import Slopes, Vector

_SMALL = 10**5

Crowds = Float[np.ndarray, "M T C"]


@dataclass(frozen=True, eq=False)
class Solved:
    """A response to `crowds`. For an equilibrium, they are also the crowds that it brings about."""

    arena: PanelArena
    crowds: Crowds
    sweep: Sweep
    is_equilibrium: bool
    converged: bool

    @cached_property
    def log_policy(self) -> Float[np.ndarray, "M T G S A"]:
        return np.asarray(self.sweep.log_policy)

    @property
    def mass(self) -> Float[np.ndarray, "M T+1 G S"]:
        return np.asarray(self.sweep.flow.mass)


class Sensitivity(NamedTuple):
    """Derivatives with respect to the coefficients, on a last axis."""

    logits: list[Slopes]
    value: Float[np.ndarray, "M G S K"]
    mass: Float[np.ndarray, "M T+1 G S K"] | None
    crowds: Float[np.ndarray, "M T C K"] | None
    converged: bool
    amplification: float  # The most by which the crowd's feedback multiplies a direct effect.


class System:
    """A design with its starting crowd, ready to be solved for many coefficients.

    Args:
        design: Where its window repeats a period, agents expect that period's crowd again.
        markets: How many to solve, from the first. Markets that cannot differ need only one.
    """

    def __init__(self, design: Design, *, markets: int | None = None, initial: np.ndarray | None = None) -> None:
        setting, periods = design.setting, design.window.periods
        self.design, self.outlook = design, setting.outlook
        self.shape = (markets or len(setting.markets), len(periods), *setting.shape)
        self._is_large = math.prod(self.shape) > _SMALL
        self._clock = periods - periods[0]
        self._mass = setting.mass[: self.shape[0]].take(periods, TIME, mode="clip")
        self._initial = self._mass[:, 0] if initial is None else initial
        self._turnover = setting.turnover and Turnover(
            *(rates[: self.shape[0]].take(periods, TIME, mode="clip") for rates in setting.turnover)
        )
        self._inputs = tuple(np.broadcast_to(x, (self.shape[0], *x.shape[1:])) for x in design.inputs)
        if setting.transition is None and setting.game is None:
            raise InputError(
                "This model was fitted with a game of your own, whose code is not saved. Give it again: "
                "load_model(path, game=...) in Python, or --game file.py:name."
            )
        dynamics = setting.operator if setting.game is None or setting.transition else setting.game.arena()
        self._shared: Any = self._placed((dynamics, periods + setting.first_step, design.view))
        self._guess = np.zeros(self.shape[:-1])

    def observed_crowds(self, policy: np.ndarray | None = None) -> Crowds:
        """The crowds of the panel, with `policy` (uniform if left out) for what they did."""
        return self.crowds_of(self._mass, policy)

    def crowds_of(self, mass: np.ndarray, policy: np.ndarray | None = None) -> Crowds:
        policy = np.broadcast_to(1 / self.shape[-1], self.shape) if policy is None else policy
        with np.errstate(all="ignore"):
            return self.design.view.measure(np, mass, policy, self.design.inputs)

    def arena(self, coefficients: Vector, discount: float) -> PanelArena:
        reward = self.design.fixed_reward(coefficients)
        # One shape for all small rewards saves compilations; a large one is not copied into every period.
        periods = reward.shape[TIME] if self._is_large else self.shape[TIME]
        reward = np.broadcast_to(reward, (self.shape[0], periods, *self.shape[2:]))
        market = Market(self._initial, reward, self._inputs, self._turnover)  # ty: ignore[invalid-argument-type]
        own: Any = (market, np.float64(discount), self.design.template_weights(coefficients))
        return self._placed(PanelArena(*own, *self._shared, self.design.extra, self.design.templates))

    def respond(self, coefficients: Vector, discount: float, crowds: Crowds) -> Solved:
        """What agents do if they expect `crowds`."""
        arena = self.arena(coefficients, discount)
        swept = self.sweep(arena, crowds)
        return Solved(arena, crowds, swept, False, _is_sound(swept))

    def solve(
        self, coefficients: Vector, discount: float, start: Crowds, *, patience: int = 40, settle: int = 0
    ) -> Solved:
        """The equilibrium reached from `start`, after `settle` damped sweeps that lead towards a stable one."""
        if not self.design.view.size:
            return self.respond(coefficients, discount, start)
        arena, unit = self.arena(coefficients, discount), self.unit(start)
        step = partial(self._next_crowds, arena, unit)
        point = damped(step, start / unit, settle)
        lifetime = self.shape[1] if self.outlook == "ends" else 1 / (1 - min(discount, 1 - 1e-6))
        found = fixed_point(step, point, tolerance=1e-11 * max(1, lifetime / 100), patience=patience)
        swept = self.sweep(arena, found.point * unit)
        return Solved(arena, found.point * unit, swept, True, found.converged and _is_sound(swept))

    def nudges(self, coefficients: Vector, discount: float, solved: Solved) -> Iterator[Solved]:
        """`solved` again, under each nudge of the estimated transition."""
        for setting in self.design.setting.nudges():
            system = copy(self)
            system._shared = (setting.operator, *self._shared[1:])
            solve = partial(system.solve, patience=1) if solved.is_equilibrium else system.respond
            yield solve(coefficients, discount, solved.crowds)

    def feedback(self, coefficients: Vector, discount: float, crowds: Crowds) -> float:
        """Above 1, expecting a little more of a crowd than `crowds` brings about more than was expected."""
        if not self.design.view.size:
            return 0.0
        unit = self.unit(crowds)
        return feedback(partial(self._next_crowds, self.arena(coefficients, discount), unit), crowds / unit)

    def differentiate(
        self,
        solved: Solved,
        features: Sequence[Slopes] | None = None,
        *,
        with_discount: bool = False,
        logit_periods: int = 0,
        follow_flow: bool = False,
        start: np.ndarray | None = None,
    ) -> Sensitivity:
        """Derivatives along `features` (by default the design's own) and last, if asked, along the discount.

        At an equilibrium the crowd's own change is a linear fixed point, solved from `start`.
        """
        features = list(self.design.features(solved.crowds) if features is None else features)
        columns = np.concatenate([block.columns for block in features])
        order = np.argsort(np.append(columns, [len(columns)] if with_discount else []))
        here = (solved.arena, solved.crowds, solved.sweep)
        has_crowd = self.design.view.size > 0
        follow_flow = follow_flow or has_crowd
        direct, future = direct_effects(*here, [block.values for block in features], order, with_discount, follow_flow)
        if future is not None:
            features.append(Slopes(np.asarray(future), np.array([len(columns)])))

        def carry(direct: Effect, change: np.ndarray | None) -> Tangent:
            return tangents(*here, direct, change, self.outlook, follow_flow, logit_periods)

        change = np.zeros((*solved.crowds.shape, len(order))) if has_crowd else None
        tangent, converged, amplification = carry(direct, change), True, 1.0
        if solved.is_equilibrium:
            spans = np.concatenate([np.abs(block.values).max((0, 1, 2, 3, 4)) for block in features])[order]
            echo = Echo(carry, direct, self._clock, self.unit(solved.crowds))
            change, tangent, converged, amplification = echo.settled(tangent, spans, start)
        direct_logits = [Slopes(x[:, :logit_periods], at) for x, at in features if x.shape[-2] > 1]
        logits = [*direct_logits, *(Slopes(np.asarray(part), np.arange(len(order))) for part in tangent.logits)]
        mass = None if tangent.mass is None else np.asarray(tangent.mass)
        return Sensitivity(logits, np.asarray(tangent.value), mass, change, converged, amplification)

    def sweep(self, arena: PanelArena, crowds: Crowds) -> Sweep:
        swept = sweep_markets(arena, crowds, self._guess, self.outlook)
        if self.outlook != "ends" and np.asarray(swept.solved).all():
            self._guess = np.asarray(swept.ahead)
        return swept

    def _placed(self, arrays: Any) -> Any:
        """Compiled calls copy small arrays faster than a transfer can be asked for."""
        return jax.device_put(arrays) if self._is_large else arrays

    def _next_crowds(self, arena: PanelArena, unit: np.ndarray, crowds: np.ndarray) -> np.ndarray:
        return np.asarray(self.sweep(arena, crowds * unit).flow.crowds)[:, self._clock] / unit

    def unit(self, crowds: Crowds) -> np.ndarray:
        """A mean may be in any unit, so it is measured against its own size."""
        is_mean = [name.startswith("mean") for name, shape in self.design.view.slots for _ in range(np.prod(shape))]
        return np.where(is_mean, np.maximum(np.abs(crowds).max((0, 1)), 1), 1)


def _is_sound(swept: Sweep) -> bool:
    return bool(np.asarray(swept.solved).all() and np.isfinite(np.asarray(swept.value)).all())
