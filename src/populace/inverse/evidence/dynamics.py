"""Transitions estimated from a panel's own steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from populace.core.transitions import Moves, Sparse
from populace.errors import DataError, listing
from populace.inverse.frequencies import Frequencies
from populace.inverse.setting import FixedTransition
from populace.tables.panel import Panel

THIN = 5
"""A state and action seen fewer times than this is reported as thin."""


class Dynamics(NamedTuple):
    """A transition; the counts behind it, if it was estimated; and notes on where those are thin."""

    transition: FixedTransition | None
    frequencies: Sequence[Frequencies] = ()
    notes: Sequence[str] = ()


def dynamics_of(panel: Panel) -> Dynamics:
    """For choices, the frequencies of next states, pooled over periods, markets and types."""
    if panel.moves:
        return Dynamics(Moves())
    if panel.transitions is None:
        raise DataError(
            "The file does not show where actions lead: it has no agent in two periods in a row and no next state. "
            "Name the next state with --next, or give the dynamics with --game."
        )
    steps = panel.transitions.select(current="state", context="action", next="next", count="count")
    ordered = not any(isinstance(label, str) for label in panel.states)
    successors, chances, seen = estimate_steps(steps, len(panel.states), len(panel.actions), ordered=ordered)
    seen = seen * steps_per_weight(panel)
    notes = ["Transitions were estimated from the file."]
    for cells, remark in (
        ((seen > 0) & (seen < THIN), f"thin, seen fewer than {THIN} times"),
        (seen == 0, "never seen, and were given what the action does elsewhere"),
    ):
        if cells.any():
            pairs = [(panel.states[state], panel.actions[action]) for state, action in np.argwhere(cells)]
            notes.append(
                f"{len(pairs):,} of {seen.size:,} pairs of state and action are {remark}: {listing(pairs, 4)}."
            )
    table = Frequencies(counted(chances, seen), np.arange(chances.size).reshape(chances.shape))
    return Dynamics(Sparse(successors, chances), [table], notes)


def steps_per_weight(panel: Panel) -> float:
    """Survey weights say who stands for whom, not how much evidence there is."""
    return panel.sample_size / float(panel.choices["count"].sum())


def counted(chances: Float[np.ndarray, "V C B"], seen: Float[np.ndarray, "V C"]) -> Float[np.ndarray, "V C B"]:
    """The counts that `chances` rest on. Those borrowed from elsewhere are as unsure as if seen once."""
    return chances * np.maximum(seen, 1)[..., None]


def estimate_steps(
    steps: pl.DataFrame, values: int, contexts: int, *, ordered: bool
) -> tuple[Int[np.ndarray, "V C B"], Float[np.ndarray, "V C B"], Float[np.ndarray, "V C"]]:
    """Successors, their chances and the count behind them, from rows of `current, context, next, count`.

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
    return successors, chances, seen
