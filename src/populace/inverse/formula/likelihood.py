"""The likelihood of a panel's choices under a formula."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from jaxtyping import Float, Int
from scipy.special import expit

from populace.errors import FormulaError, InputError
from populace.inverse.crowd import observed_policy
from populace.inverse.design import Design
from populace.inverse.equilibrium import Crowds, Sensitivity, Solved, System
from populace.inverse.evidence.gathering import Evidence
from populace.inverse.scope import Window
from populace.inverse.setting import MARKET, TIME, cells_of, tallied
from populace.inverse.terms import Term
from populace.stats.choices import Choices, Slopes, Vector

EDGE = 30.0
"""An equilibrium that multiplies a push by more than this is barely stable."""

MAX_SLOPES = 10**9
"""Cells that a fit holds a derivative for, times its coefficients."""


@dataclass(frozen=True, eq=False)
class Problem:
    """One way to fit a panel. The checks are variations of it.

    Attributes:
        learn_discount: Whether the logit of the discount follows the terms' coefficients as one more parameter.
        instruments: Terms outside the reward that stand in for those named in `endogenous`.
        last_period: Where the file is taken to end, if before it does.
        held: The positions of crowd terms that have no best value, and keep the one that they start from.
    """

    evidence: Evidence
    terms: Sequence[Term]
    crowd: Literal["equilibrium", "observed"]
    discount: float
    learn_discount: bool = False
    instruments: Sequence[Term] = ()
    endogenous: Sequence[str] = ()
    hidden_types: int = 1
    last_period: int | None = None
    held: Sequence[int] = ()

    @property
    def size(self) -> int:
        return len(self.terms) + self.learn_discount

    @property
    def crowd_terms(self) -> list[int]:
        return [index for index, term in enumerate(self.terms) if term.reads_crowd]

    def with_choices(self, choices: pl.DataFrame) -> "Problem":
        return replace(self, evidence=replace(self.evidence, choices=choices))

    def discount_at(self, parameters: Vector) -> float:
        return float(expit(parameters[len(self.terms)])) if self.learn_discount else self.discount


class Likelihood:
    """Solves the model at any parameters, each time starting from the last solution that it differentiated.

    Its slopes have a column for each term, then each instrument, then the discount.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, setting = problem, problem.evidence.setting
        periods = np.arange(setting.periods)
        if problem.last_period is not None and setting.outlook == "lasts":
            periods = np.minimum(periods, problem.last_period)
        expressions = [term.expression for term in (*problem.terms, *problem.instruments)]
        design = Design.of(setting, Window(periods), expressions)
        reads_time = setting.game is not None and setting.game.transition_reads_time
        if setting.horizon is None and not (design.varies_along(TIME) or reads_time):
            design = replace(design, window=Window(periods[:1]))
        self.system = System(design, markets=None if design.varies_along(MARKET) else 1)
        markets, periods, *rest = self.system.shape
        self.shape = (markets, min(periods, setting.choosing_periods), *rest)
        per_state = 1 if setting.moves and len(setting.place_of) == len(setting.places) else rest[-1]
        if np.prod(self.shape[:-1], dtype=float) * per_state * design.size > MAX_SLOPES:
            raise InputError(
                f"{design.size:,} coefficients over {np.prod(self.shape):,} cells is past the limit of {MAX_SLOPES:,} "
                "for their product. Use fewer terms, states or periods."
            )
        self.struggles = 0.0  # Equilibria that were not found, or were barely stable.
        self._last: tuple[Vector, Solved, Sensitivity] | None = None

    def cells(self, choices: pl.DataFrame) -> Int[np.ndarray, "N"]:
        """The flat position of each row among the model's cells, where markets or periods that are alike are one."""
        return cells_of(choices, self.shape)

    def counts(self, choices: pl.DataFrame) -> Float[np.ndarray, "M T G S A"]:
        return tallied(choices, self.shape)

    @cached_property
    def observed_crowds(self) -> Crowds:
        evidence, view = self.problem.evidence, self.system.design.view
        if not view.size:
            return np.zeros((*self.system.shape[:2], 0))
        counts = self.counts(evidence.all_choices)
        counts = counts.reshape(*counts.shape[:2], -1, self.problem.hidden_types, *counts.shape[3:]).sum(3)
        policy, last = observed_policy(counts), self.problem.last_period
        periods = np.minimum(
            self.system.design.window.periods, len(policy[0]) if last is None else last - evidence.setting.moves
        )
        return self.system.observed_crowds(policy.repeat(self.problem.hidden_types, 2).take(periods, TIME, mode="clip"))

    @cached_property
    def scales(self) -> Vector:
        """The spread of each column's feature."""
        names = [term.name for term in (*self.problem.terms, *self.problem.instruments)]
        scales = np.ones(len(names) + self.problem.learn_discount)
        for values, columns in self.system.design.features(self.observed_crowds):
            flat = values.reshape(-1, len(columns))
            for column in columns[~np.isfinite(flat).all(0)]:
                raise FormulaError(
                    f"The term {names[column]!r} is not finite at the observed crowd. Keep it so, as with max(x, 0.01)."
                )
            spread, size = np.ptp(flat, axis=0), np.abs(flat).max(0)
            scales[columns] = np.where(spread > 1e-9 * size, spread, np.where(size > 0, size, 1))
        return scales

    def start_near(self, crowds: Crowds) -> None:
        """Look for the first equilibrium near another fit's, so that both follow the same one."""
        if crowds.shape == self.observed_crowds.shape:
            self._first_guess = crowds

    def coefficients(self, parameters: Vector) -> Vector:
        """Those of the design, in which instruments have no weight."""
        return np.concatenate([parameters[: len(self.problem.terms)], np.zeros(len(self.problem.instruments))])

    def solve(self, parameters: Vector) -> Solved | None:
        """None where no equilibrium was found."""
        problem = self.problem
        coefficients, discount = self.coefficients(parameters), problem.discount_at(parameters)
        if problem.crowd == "observed":
            solved = self.system.respond(coefficients, discount, self.observed_crowds)
        elif self._last is None or self._last[2].crowds is None:
            solved = self.system.solve(coefficients, discount, self._first_guess, patience=12)
        else:
            before, earlier, sensitivity = self._last
            assert sensitivity.crowds is not None
            step = (parameters - before)[: problem.size].copy()
            step[len(problem.terms) :] = discount - problem.discount_at(before)
            shift = sensitivity.crowds @ step
            start = earlier.crowds + shift / max(1, float(np.abs(shift / (1 + np.abs(earlier.crowds))).max()) * 4)
            solved = self.system.solve(coefficients, discount, start, patience=3)
        if not solved.converged:
            # Far from the edge, a failure means only that the step was too long.
            self.struggles += 1 if self._last is not None and self._last[2].amplification > 2 else 0.1
        return solved if solved.converged else None

    @property
    def on_edge(self) -> bool:
        """Whether the last equilibrium is about to lose its stability, so that a tiny push would move it far."""
        return self._last is not None and self._last[2].amplification > EDGE

    def log_policy(self, solved: Solved) -> Float[np.ndarray, "M T G S A"]:
        return solved.log_policy[:, : self.shape[TIME]]

    def choices(self, parameters: Vector, solved: Solved) -> Choices:
        """The model at `solved`, with its slopes."""
        problem = self.problem
        start = None if self._last is None else self._last[2].crowds
        sensitivity = self.system.differentiate(
            solved, with_discount=problem.learn_discount, logit_periods=self.shape[TIME], start=start
        )
        self._last = parameters, solved, sensitivity
        self.struggles += sensitivity.amplification > EDGE
        slopes, size = sensitivity.logits, len(self.scales)
        if problem.learn_discount:
            discount = problem.discount_at(parameters)
            factor = np.append(np.ones(size - 1), discount * (1 - discount))
            slopes = [Slopes(values * factor[columns], columns) for values, columns in slopes]
        return Choices(self.log_policy(solved), slopes, size)

    @cached_property
    def _first_guess(self) -> Crowds:
        return self.observed_crowds
