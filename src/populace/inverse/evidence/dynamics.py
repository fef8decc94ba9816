"""Transitions estimated from a panel's own steps."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from populace.core.transitions import Moves, Sparse
from populace.errors import DataError, listing
from populace.inverse.evidence.differences import Difference, difference
from populace.inverse.frequencies import Frequencies, ratio
from populace.inverse.setting import FixedTransition
from populace.tables.panel import Panel

THIN = 5
"""A state and action seen fewer times than this is reported as thin."""


class Dynamics(NamedTuple):
    """A transition and, if it was estimated, what it rests on.

    Attributes:
        transition: Pooled over types. `by_type` takes them apart.
        frequencies: The counts behind it, first those of the panel's own states.
        others: Other counts in place of those first ones, from the periods or markets that differ most.
        notes: On where the counts are thin.
    """

    transition: FixedTransition | None
    frequencies: Sequence[Frequencies] = ()
    others: Mapping[str, np.ndarray] = {}
    notes: Sequence[str] = ()

    def by_type(self) -> FixedTransition | None:
        transition: Any = self.transition
        for table in self.frequencies:
            transition = table.scaled(transition, ratio(table.counts, table.counts.sum(0)))
        return transition

    def other_transitions(self) -> dict[str, Sparse]:
        found: dict[str, Sparse] = {}
        for name, counts in self.others.items():
            (first, *_), transition = self.frequencies, self.transition
            assert isinstance(transition, Sparse)
            found[name] = first.scaled(transition, ratio(counts, first.counts.sum(0)))
        return found


def dynamics_of(panel: Panel) -> Dynamics:
    """For choices, the frequencies of next states, pooled over periods and markets."""
    if panel.moves:
        return Dynamics(Moves())
    if panel.transitions is None:
        raise DataError(
            "The file does not show where actions lead: it has no agent in two periods in a row and no next state. "
            "Name the next state with --next, or give the dynamics with --game."
        )
    steps = panel.transitions.rename({"state": "current", "action": "context"})
    steps = steps.with_columns(pl.col("count") * steps_per_weight(panel))
    ordered = not any(isinstance(label, str) for label in panel.states)
    table = estimate_steps(steps, len(panel.states), len(panel.actions), ordered=ordered)
    counts, seen, others = table.counts(steps, len(panel.types)), table.seen, {}
    for key, labels in (("time", panel.times), ("market", panel.markets)):
        if found := difference(steps, key):
            part = steps.filter(pl.col(key) == found.oddest).with_columns(type=0)
            others[f"with the transitions of {key} {labels[found.oddest]!r}"] = table.shrunk(part, 1, found)
    notes = ["Transitions were estimated from the file" + (", for each type apart." if len(counts) > 1 else ".")]
    for cells, remark in (
        ((seen > 0) & (seen < THIN), f"thin, seen fewer than {THIN} times"),
        (seen == 0, "never seen, and were given what the action does elsewhere"),
    ):
        if cells.any():
            pairs = [(panel.states[state], panel.actions[action]) for state, action in np.argwhere(cells)]
            notes.append(
                f"{len(pairs):,} of {seen.size:,} pairs of state and action are {remark}: {listing(pairs, 4)}."
            )
    frequencies = Frequencies(counts, np.arange(table.chances.size).reshape(table.chances.shape))
    return Dynamics(Sparse(table.successors, table.chances), [frequencies], others, notes)


def steps_per_weight(panel: Panel) -> float:
    """Survey weights say who stands for whom, not how much evidence there is."""
    return panel.sample_size / float(panel.choices["count"].sum())


class StepTable(NamedTuple):
    """For each value and context: its successors, their pooled chances, and the count behind them."""

    successors: Int[np.ndarray, "V C B"]
    chances: Float[np.ndarray, "V C B"]
    seen: Float[np.ndarray, "V C"]

    def counts(self, steps: pl.DataFrame, types: int) -> Float[np.ndarray, "#Y V C B"]:
        """The counts that the chances rest on. Those borrowed from elsewhere are as unsure as if seen once."""
        if found := difference(steps, "type"):
            return self.shrunk(steps, types, found)
        return (self.chances * np.maximum(self.seen, 1)[..., None])[None]

    def shrunk(self, steps: pl.DataFrame, types: int, found: Difference) -> Float[np.ndarray, "Y V C B"]:
        """Each type's own counts, plus some at the pooled chances."""
        counts = np.tile(self.chances * np.where(self.seen > 0, found.strength, 1)[..., None], (types, 1, 1, 1))
        kind, *pair, after = (steps[name].to_numpy() for name in ("type", "current", "context", "next"))
        np.add.at(
            counts, (kind, *pair, (self.successors[*pair] == after[:, None]).argmax(1)), steps["count"].to_numpy()
        )
        return counts


def estimate_steps(steps: pl.DataFrame, values: int, contexts: int, *, ordered: bool) -> StepTable:
    """From rows of `current, context, next, count`.

    An unseen pair borrows from its context: either where that leads or, for ordered values, how far it steps,
    whichever is the more predictable. In an unseen context the value stays.
    """
    steps = steps.group_by("current", "context", "next").agg(pl.col("count").sum())
    seen = np.zeros((values, contexts))
    np.add.at(seen, (steps["current"].to_numpy(), steps["context"].to_numpy()), steps["count"].to_numpy())

    def pooled(target: pl.Expr, relative: bool) -> pl.DataFrame:
        table = steps.group_by("context", target=target).agg(pl.col("count").sum())
        entropy = pl.col("count").entropy().over("context")
        return table.with_columns(relative=pl.lit(relative), entropy=entropy.round(9))

    ways = [pooled(pl.col("next"), False), *([pooled(pl.col("next") - pl.col("current"), True)] if ordered else [])]
    best = pl.col("relative").sort_by("entropy", "relative").first().over("context")
    lenders = pl.concat(ways).filter(pl.col("relative") == best)
    unseen = pl.DataFrame(np.argwhere(seen == 0), {"current": pl.Int64, "context": pl.Int64}, orient="row")
    borrowed = unseen.join(lenders, "context", how="left").select(
        "current",
        "context",
        next=(pl.col("target") + pl.col("current") * pl.col("relative"))
        .fill_null(pl.col("current"))
        .clip(0, values - 1),
        count=pl.col("count").fill_null(1.0),
    )
    pair = ("current", "context")
    table = pl.concat([steps, borrowed], how="vertical_relaxed").sort(*pair, "next")
    table = table.with_columns(
        branch=pl.int_range(pl.len()).over(pair), chance=pl.col("count") / pl.sum("count").over(pair)
    )
    cell = tuple(table[name].to_numpy() for name in (*pair, "branch"))
    shape = (values, contexts, cell[2].max() + 1)
    successors, chances = np.zeros(shape, np.int64), np.zeros(shape)
    successors[cell], chances[cell] = table["next"].to_numpy(), table["chance"].to_numpy()
    return StepTable(successors, chances, seen)
