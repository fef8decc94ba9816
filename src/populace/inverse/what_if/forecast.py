"""The answer to a what-if."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from jaxtyping import Float

from populace.report import Reportable
from populace.runtime.display import Block, Table, format_cell, plain, span
from populace.tables.panel import Label

Path = Float[np.ndarray, "T+1 S"]
Bounds = Float[np.ndarray, "2 T+1 S"]

_MOST_ROWS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Reportable):
    """The crowd with and without a change, as shares of each state. Bounds hold the low ends, then the high ends.

    Attributes:
        times: The label of each row of `flow`; the first is when the change comes.
        undetermined: Whether the flow depends on terms that the fit could not learn.
        flow_interval: 95% bounds from the fit's errors; likewise `baseline_interval`, and `change_interval` for
            `flow - baseline_flow`. None where the fit has no errors, or the result rests on what it could not learn.
        change_range: The least and the greatest change over the fit and its checks. None without checks.
        long_run: `flow`, `baseline_flow` and `change_range` in the steady state. None for a life that ends.
        gains: The change in what agents expect, by where they start: `unit`, `by_state`, `mean`, `interval`, `range`,
            and `by_type` where there are types.
        elasticities: For one `covariate`, the percent change in each state's share for 1% more of it there alone, at
            the `first` step and the `last`.
        other_equilibria: The flows of any others that turned up after the change.
        model: The model that it comes from, which its page shows too.
    """

    report_kind = "predict"

    converged: bool
    change: str
    states: tuple[Label, ...]
    actions: tuple[Label, ...]
    times: tuple[Label, ...]
    policy: Float[np.ndarray, "T S A"]
    baseline_policy: Float[np.ndarray, "T S A"]
    flow: Path
    baseline_flow: Path
    undetermined: bool = False
    flow_interval: Bounds | None = None
    baseline_interval: Bounds | None = None
    change_interval: Bounds | None = None
    change_range: Bounds | None = None
    long_run: dict[str, Any] | None = None
    gains: dict[str, Any] | None = None
    elasticities: dict[str, Any] | None = None
    other_equilibria: Sequence[Path] = ()
    notes: Sequence[str] = ()
    model: Reportable | None = None

    def report_data(self) -> dict[str, Any]:
        return self.to_dict() | {"model": self.model and self.model.to_dict()}

    def to_dict(self) -> dict[str, Any]:
        names = [item.name for item in fields(self) if item.name != "model"]
        return plain({name: getattr(self, name) for name in [*names, "finding"]})

    @property
    def finding(self) -> str:
        """The result in a plain sentence or two."""
        if not self.converged:
            return "NO EQUILIBRIUM WAS FOUND. The figures below are where the search stopped, and are not an answer."
        state, when = self._most_changed()[0], f"from {self.times[0]!r} to {self.times[-1]!r}"
        before, after = (_percent(path[-1, state]) for path in (self.baseline_flow, self.flow))
        if not self.change:
            start = _percent(self.flow[0, state])
            return f"With no change, {when}, state {self.states[state]!r} goes from {start} to {after} of the crowd."
        outcome = f"state {self.states[state]!r} ends with {after} of the crowd instead of {before}"
        said = f"With {self.change}, {when}, {outcome}."
        if self.undetermined:
            return f"{said} But this is one of many answers that fit the data: it rests on what choices cannot reveal."
        if self.change_range is None:
            return said
        return f"{said} Over the fit's checks the change is {_points(self.change_range, state)} points."

    def summary(self) -> Sequence[Block]:
        shown = sorted(self._most_changed()[:_MOST_ROWS])
        columns: dict[str, list[Any]] = {"state": [str(self.states[state]) for state in shown]}

        def add(title: str, values: Any, scale: float = 100) -> None:
            if values is not None:
                columns[title] = [scale * values[state] for state in shown]

        add("start %", self.flow[0])
        add("end, before %" if self.change else "end %", self.baseline_flow[-1])
        bounds = {"95% interval": self.baseline_interval}
        if self.change:
            add("after %", self.flow[-1])
            add("change", self.flow[-1] - self.baseline_flow[-1])
            bounds = {"95% interval": self.change_interval, "over checks": self.change_range}
        columns |= {
            title: [_points(ends, state) for state in shown] for title, ends in bounds.items() if ends is not None
        }
        blocks: list[Block] = [self.finding, _table(columns)]

        columns = {"state": columns["state"]}
        if self.long_run:
            add("long run, before %" if self.change else "long run %", self.long_run["baseline_flow"])
            add("after %", self.long_run["flow"] if self.change else None)
        if self.gains:
            add("gain to those starting there", self.gains["by_state"], 1)
        if self.elasticities:
            add(f"elasticity to {self.elasticities['covariate']}, first step", self.elasticities["first"], 1)
            add("last", self.elasticities["last"], 1)
        blocks += [_table(columns)] if len(columns) > 1 else []
        if len(self.states) > len(shown):
            blocks.append(f"These are the {len(shown)} of {len(self.states)} states that change most; --json has all.")
        return [*blocks, *self._gain_sentence(), *self.notes]

    def _most_changed(self) -> list[int]:
        change = self.flow[-1] - (self.baseline_flow[-1] if self.change else self.flow[0])
        return np.argsort(-np.abs(change), kind="stable").tolist()

    def _gain_sentence(self) -> list[str]:
        if not self.gains:
            return []
        ends = [
            f"{title} {span(self.gains[key])}"
            for key, title in (("interval", "95% interval"), ("range", "over checks"))
            if self.gains[key] is not None
        ]
        types = "".join(f" Type {name!r}: {format_cell(gain)}." for name, gain in self.gains["by_type"].items())
        bounds = f" ({'; '.join(ends)})" if ends else ""
        return [f"The mean gain is {format_cell(self.gains['mean'])} in {self.gains['unit']}{bounds}.{types}"]


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _points(bounds: np.ndarray, state: int) -> str | None:
    return span(100 * bounds[:, -1, state], 3)


def _table(columns: dict[str, list[Any]]) -> Table:
    return Table(list(columns), list(zip(*columns.values(), strict=True)))
