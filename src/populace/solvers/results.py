"""What `evaluate` and `solve` return."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from populace.games.game import Game
from populace.report import Reportable
from populace.runtime.display import Block, Result, Table, plain
from populace.solvers.loop import Candidate

_STATES_SHOWN = 12


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """A policy, its flow, what it earns and what one agent gains by leaving it.

    With types, arrays have an axis of types after time, and single figures are means over the population. A stationary
    game has T = 1, and its figures are for an agent drawn from the stationary crowd.

    Attributes:
        policy: [T, S, A], the chance of each action.
        flow: [T + 1, S], the share of the crowd in each state.
        expected_return: The discounted return, without the entropy bonus.
        exploitability: What a best response to `flow` gains, the entropy bonus included.
        worst_period_gap: The most that one period's choices lose, undiscounted.
        by_type: For each type, its `expected_return` and `exploitability`.
    """

    game: Game
    temperature: float
    policy: np.ndarray
    flow: np.ndarray
    expected_return: float
    exploitability: float
    worst_period_gap: float
    by_type: dict[Any, dict[str, float]]

    @property
    def states(self) -> tuple:
        return self.game.states

    @property
    def actions(self) -> tuple:
        return self.game.actions

    def to_dict(self) -> dict[str, Any]:
        own = ("exploitability", "expected_return", "worst_period_gap", "temperature", "policy", "flow", "by_type")
        of_game = ("states", "actions", "types", "type_shares", "coordinates", "horizon", "discount")
        figures = {name: getattr(self, name) for name in own} | {name: getattr(self.game, name) for name in of_game}
        return plain(figures | {"game": self.game.source})

    def summary(self) -> list[Block]:
        header = ["expected return", "exploitability", "worst period's gap"]
        blocks: list[Block] = [
            Table(header, [[f"{self.expected_return:.8g}", self.exploitability, self.worst_period_gap]])
        ]
        if self.by_type:
            blocks.append(Table(["type", *header[:2]], [[name, *row.values()] for name, row in self.by_type.items()]))
        return blocks + self._crowd_table()

    def _crowd_table(self) -> list[Block]:
        periods, shares = len(self.policy), self.game.type_shares
        flow = self.flow.reshape(periods + 1, len(shares), -1) * shares[:, None]
        times = sorted({0, periods // 2, periods}) if self.game.horizon else [0]
        choices = (flow[:-1, ..., None] * self.policy.reshape(*flow[:-1].shape, -1)).sum((0, 1))
        visits = choices.sum(-1)
        rows = []
        for state in np.sort(np.argsort(-flow.sum((0, 1)), kind="stable")[:_STATES_SHOWN]):
            usual = choices[state].argmax()
            habit = [str(self.actions[usual]), choices[state, usual] / visits[state]] if visits[state] else [None, None]
            rows.append([str(self.states[state]), *flow[times, :, state].sum(-1).round(6), *habit])
        when = [f"share at t={time}" for time in times] if self.game.horizon else ["share"]
        table = Table(["state", *when, "usual action", "its chance"], rows)
        if len(rows) == len(self.states):
            return [table]
        return [f"The {len(rows)} fullest of {len(self.states):,} states:", table]


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Evaluation, Reportable):
    """An equilibrium or a social optimum.

    Attributes:
        converged: Whether `residual` is within `tolerance`.
        residual: For a Nash equilibrium its exploitability; for a soft one the largest difference between the policy
            and the response to its flow; for a social optimum the first-order gain that is left to a planner.
        method: The method that found `policy`.
        steps: Sweeps and Newton steps, over all the methods that were tried.
        history: The exploitability (for a social optimum, the planner's) of each policy that was judged on the way.
    """

    report_kind = "solve"

    converged: bool
    residual: float
    tolerance: float
    social: bool
    method: str
    steps: int
    history: np.ndarray

    @property
    def kind(self) -> str:
        return "social optimum" if self.social else "soft equilibrium" if self.temperature else "Nash equilibrium"

    def to_dict(self) -> dict[str, Any]:
        names = ("converged", "kind", "residual", "tolerance", "social", "method", "steps", "history")
        return plain({name: getattr(self, name) for name in names}) | super().to_dict()

    def summary(self) -> list[Block]:
        subject = self.kind + (f" of {self.game.source['name']}" if self.game.source else "")
        subject += f" at temperature {self.temperature:g}" if self.temperature else ""
        verdict = f"Found a {subject}" if self.converged else f"NOT CONVERGED: this is not a {subject}"
        how = f"residual {self.residual:.2g}, tolerance {self.tolerance:g}; {self.method}, {self.steps:,} step"
        how += "" if self.steps == 1 else "s"
        caveat = [" It is the best of several local optima; a better one may exist."] * (self.social and self.converged)
        return ["".join([f"{verdict} ({how}).", *caveat]), *super().summary()]


def evaluation_fields(game: Game, temperature: float, judged: Candidate) -> tuple:
    """The fields of an `Evaluation`, in order."""
    earned, gain = judged.expected_return, judged.exploitability
    rows = zip(game.types, earned.tolist(), gain.tolist(), strict=False)
    by_type = {name: {"expected_return": value, "exploitability": gap} for name, value, gap in rows}
    means = (float(game.type_shares @ figure) for figure in (earned, gain, judged.worst_gap))
    return game, temperature, judged.policy, judged.mass, *means, by_type
