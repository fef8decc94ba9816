"""Play a bandit against a labelled table: each label is an arm, and the right one earns 1."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from populace.bandits.bandit import Bandit
from populace.bandits.logs import ordered, read_labelled
from populace.bandits.methods.contextual import MAX_FIXED_ARMS
from populace.errors import DataError
from populace.runtime.arguments import whole
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.progress import track
from populace.tables.reading import Source

CURVE_POINTS = 100

_EXPLORED = 0.1


@dataclass(frozen=True, repr=False)
class Play(Result):
    """One run of a bandit.

    Attributes:
        regrets: The regret of each round; on a table, 1 for a mistake.
        baselines: The total regret of simple policies on the same rounds.
        seconds: Time spent deciding and learning, retraining included.
        decisions: Each round's `arm`, `probability` and `reward`.
        contexts: Each round's context, on a table.
    """

    bandit: Bandit
    regrets: np.ndarray
    baselines: dict[str, float]
    seconds: float
    decisions: pl.DataFrame
    contexts: pl.DataFrame | None = None

    @property
    def rounds(self) -> int:
        return len(self.regrets)

    @property
    def regret(self) -> float:
        return self.regrets.sum().item()

    def log(self) -> pl.DataFrame:
        """The decisions beside their contexts, as `evaluate` and `Bandit.warm_start` take them."""
        if self.contexts is None or not self.contexts.width:
            return self.decisions
        if clashes := [name for name in self.contexts.columns if name in self.decisions.columns]:
            raise DataError(f"The log needs the name {clashes[0]!r} for itself. Rename that column of the table.")
        return self.contexts.hstack(self.decisions)

    def to_dict(self) -> dict[str, Any]:
        marks = np.unique(np.linspace(0, self.rounds, CURVE_POINTS + 1).round().astype(int).clip(1))
        described = self.bandit.to_dict()
        return plain({
            "method": described["method"], "arms": len(described["arms"]), "rounds": self.rounds, "regret": self.regret,
            "seconds": self.seconds, "floor": described["floor"], "baselines": self.baselines,
            "curve": {"rounds": marks, "regret": self.regrets.cumsum()[marks - 1]},
        })  # fmt: skip

    def summary(self) -> Sequence[Block]:
        totals = {self.bandit.to_dict()["method"]: self.regret, **self.baselines}
        last = self.regrets[-max(1, self.rounds // 10) :]
        floor, arms = self.bandit.floor, len(self.bandit.arms)
        return [
            f"{self.rounds:,} rounds with {arms:,} arms in {self.seconds:.3g} s "
            f"({1e6 * self.seconds / self.rounds:,.0f} microseconds a round).",
            Table(
                ["policy", "regret", "a round"], [[name, total, total / self.rounds] for name, total in totals.items()]
            ),
            f"Regret a round in the last tenth: {last.mean():.3g}."
            + (f" A floor of {floor:.3g} made {floor * arms:.0%} of the play random." if floor else ""),
        ]


def run(
    table: Source,
    label: str = "label",
    method: str = "inlucb",
    *,
    rounds: int | None = None,
    seed: int = 0,
    ignore: Iterable[str] = (),
    floor: float | None = 0.0,
    **options: Any,
) -> Play:
    """One pass over the rows of `table`, shuffled by `seed`, for at most `rounds`.

    Every column but `label` and those in `ignore` is context. `floor` and `options` go to `Bandit`. A floor of None
    spreads a tenth of the play over all arms, so that the log can be evaluated.
    """
    rounds = None if rounds is None else whole("rounds", rounds)
    contexts, labels = read_labelled(table, label, ignore)
    arms = ordered(labels)
    if not 2 <= len(arms) <= MAX_FIXED_ARMS:
        raise DataError(
            f"Column {label!r} has {len(arms):,} distinct values, but each is an arm and there must be from 2 to "
            f"{MAX_FIXED_ARMS:,}. Name a column of classes."
        )
    bandit = Bandit(arms, method, floor=_EXPLORED / len(arms) if floor is None else floor, seed=seed, **options)
    order = np.random.default_rng([seed, 1]).permutation(len(labels))[:rounds]
    answers, rows, decisions = [labels[row] for row in order], contexts.rows(order), []
    began = time.perf_counter()
    for context, answer in track(zip(rows, answers, strict=True), "Playing", total=len(order)):
        decision = bandit.choose(context)
        bandit.update(decision, float(decision.arm == answer))
        decisions.append(decision)
    seconds = time.perf_counter() - began

    played, probabilities, _ = zip(*decisions, strict=True)
    hits = np.array([arm == answer for arm, answer in zip(played, answers, strict=True)], np.int64)
    baselines = {
        "uniform": len(order) * (1 - 1 / len(arms)),
        "best single arm": len(order) - max(Counter(answers).values()),
    }
    log = pl.DataFrame({"arm": played, "probability": probabilities, "reward": hits})
    return Play(bandit, 1 - hits, baselines, seconds, log, contexts.frame[order] if contexts.frame.width else None)
