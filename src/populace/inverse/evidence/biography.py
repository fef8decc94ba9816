"""States that hold what an agent carries along: time in the present place, experience, age and other columns.

Only the combinations that can be reached from those observed become states, and the transition stays sparse.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Bool, Float, Int

from populace.core.transitions import Sparse, Transition
from populace.errors import DataError
from populace.inverse.evidence.dynamics import estimate_steps, steps_per_weight
from populace.inverse.frequencies import Frequencies
from populace.tables.panel import Label, Panel

MAX_STATES = 200_000

Step = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From codes of the value, place, action and next place: next values and their chances, on a new last axis."""


class Attribute(NamedTuple):
    labels: tuple[Label, ...]
    codes: Int[np.ndarray, "N"]  # In each row of the panel.
    step: Step
    counts: Float[np.ndarray, "#Y V C B"] | None = None  # Behind the chances of `step`, if they were estimated.


class Space(NamedTuple):
    """The reachable states, as a row of codes each: the place first, then each attribute."""

    codes: Int[np.ndarray, "S D"]
    transition: Sparse
    state_of_row: Int[np.ndarray, "N"]
    frequencies: list[Frequencies]


def duration(rows: pl.DataFrame) -> Attribute:
    """Periods in the present place, counting this one. It stops growing at the longest spell seen."""
    spell = pl.struct("agent", "state").rle_id()
    codes = rows.select(pl.col("time") - pl.min("time").over(spell)).to_series().to_numpy()
    top = int(codes.max())

    def step(value: np.ndarray, place: np.ndarray, _: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.where(after == place, np.minimum(value + 1, top), 0)[..., None], np.ones(1)

    return Attribute(tuple(range(1, top + 2)), codes, step)


def experience(rows: pl.DataFrame, counts: Bool[np.ndarray, "P A"]) -> Attribute:
    """Earlier periods whose place and action `counts`. It stops growing at the most seen."""
    place, action = rows["state"].to_numpy(), rows["action"].fill_null(-1).to_numpy()
    gained = pl.Series("gained", np.where(action < 0, counts[place].all(1), counts[place, action]), pl.Int64)
    so_far = pl.col("gained").cum_sum().over("agent") - pl.col("gained")
    codes = rows.with_columns(gained).select(so_far).to_series().to_numpy()
    top = int(codes.max())

    def step(value: np.ndarray, place: np.ndarray, action: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.minimum(value + counts[place, action], top)[..., None], np.ones(1)

    return Attribute(tuple(range(top + 1)), codes, step)


def carried(panel: Panel, rows: pl.DataFrame, name: str) -> Attribute:
    """A column that changes in ways that the panel has to show, given the place and the action."""
    (labels, codes), places, actions = labelled(rows[name]), len(panel.states), len(panel.actions)
    steps = _steps(rows, codes).with_columns(context=pl.col("state") * actions + pl.col("action")).drop_nulls("context")
    ordered = rows[name].dtype.is_numeric()
    steps = steps.with_columns(pl.col("count") * steps_per_weight(panel))
    table = estimate_steps(steps, len(labels), places * actions, ordered=ordered)

    def step(value: np.ndarray, place: np.ndarray, action: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return table.successors[value, place * actions + action], table.chances[value, place * actions + action]

    return Attribute(labels, codes, step, table.counts(steps, len(panel.types)))


def age(rows: pl.DataFrame, name: str, horizon: int | None) -> Attribute:
    """A column that grows by the same amount each period. Life ends `horizon` periods after the youngest age seen."""
    if not rows[name].dtype.is_numeric():
        raise DataError(f"The ages in the column {name!r} are not numbers. Correct them, or name another with --age.")
    values = rows[name].cast(pl.Float64).to_numpy()
    steps = _steps(rows, values)
    growth = (steps["next"] - steps["current"]).to_numpy()
    stride = float(np.median(growth)) if len(growth) else 0.0
    if stride <= 0:
        raise DataError(
            f"The column {name!r} does not grow from one period to the next, so it cannot be the age. Give ages in "
            "the panel's own periods (in months for a monthly panel)."
        )
    codes = np.round((values - values.min()) / stride).astype(np.int64)
    span = horizon or int(codes.max()) + 1
    if codes.max() >= span:
        raise DataError(
            f"The panel holds ages from {values.min():g} to {values.max():g}, which is longer than a life of {span} "
            f"periods. Raise --horizon to {codes.max() + 1} or more."
        )

    def step(value: np.ndarray, *_: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lives_on = (value + 1 < span) | (horizon is None)
        return np.minimum(value + 1, span - 1)[..., None], lives_on[..., None].astype(float)

    ages = (values.min() + stride * np.arange(span)).tolist()
    return Attribute(tuple(int(age) if age.is_integer() else age for age in ages), codes, step)


def labelled(column: pl.Series) -> tuple[tuple[Label, ...], np.ndarray]:
    """A column's distinct values in order, and each row's position among them."""
    if not column.dtype.is_numeric():
        column = column.cast(pl.Int64 if column.dtype == pl.Boolean else pl.String)
    return tuple(column.unique().sort()), (column.rank("dense") - 1).cast(pl.Int64).to_numpy()


def reachable_space(
    rows: pl.DataFrame,
    attributes: Mapping[str, Attribute],
    moves: Transition,
    places: int,
    estimated: Sequence[Frequencies],
) -> Space:
    """Search outward from the observed states until no new one turns up. `estimated` are the counts behind `moves`."""
    sizes = (places, *(len(attribute.labels) for attribute in attributes.values()))
    too_many = DataError(
        f"With {', '.join(attributes)} in the state there are more than {MAX_STATES:,} states, which is the limit. "
        "Leave one of them out, or make the periods longer."
    )
    if math.prod(sizes) >= 2**62:
        raise too_many
    observed = np.ravel_multi_index([rows["state"].to_numpy(), *(item.codes for item in attributes.values())], sizes)
    known = frontier = np.unique(observed)
    while len(frontier):
        successors, chances, _ = _successors(frontier, sizes, moves, [], attributes.values())
        frontier = np.setdiff1d(successors[chances > 0], known)
        known = np.union1d(known, frontier)
        if len(known) > MAX_STATES:
            raise too_many
    successors, chances, tables = _successors(known, sizes, moves, estimated, attributes.values())
    likeliest = np.argsort(-chances, axis=-1, kind="stable")[..., : (chances > 0).sum(-1).max()]
    successors, chances = (np.take_along_axis(array, likeliest, -1) for array in (successors, chances))
    transition = Sparse(np.where(chances > 0, np.searchsorted(known, successors), 0), chances)
    tables = [Frequencies(counts, np.take_along_axis(cells, likeliest, -1)) for counts, cells in tables]
    return Space(np.stack(np.unravel_index(known, sizes), -1), transition, np.searchsorted(known, observed), tables)


def _successors(
    states: np.ndarray,
    sizes: Sequence[int],
    moves: Transition,
    estimated: Sequence[Frequencies],
    attributes: Iterable[Attribute],
) -> tuple[np.ndarray, np.ndarray, list[Frequencies]]:
    """[S, A, B] successors and chances, with the branches of the move and of every attribute multiplied out."""
    place, *values = (codes[:, None, None] for codes in np.unravel_index(states, tuple(sizes)))
    if isinstance(moves, Sparse):
        after, chances = (np.asarray(array)[place[:, 0, 0]] for array in (moves.successors, moves.probabilities))
    else:
        after = np.broadcast_to(np.arange(sizes[0])[:, None], (len(states), sizes[0], 1))
        chances = np.ones(after.shape)
    action, successors = np.arange(after.shape[1])[:, None], after
    tables = [Frequencies(counts, cells[place[:, 0, 0]]) for counts, cells in estimated]
    for attribute, value, size in zip(attributes, values, sizes[1:], strict=True):
        following, chance = attribute.step(value, place, action, after)
        branches = np.broadcast_arrays(
            successors[..., None] * size + following, chances[..., None] * chance, after[..., None]
        )
        successors, chances, after = (array.reshape(*after.shape[:2], -1) for array in branches)
        tables = [Frequencies(counts, cells.repeat(branches[0].shape[-1], -1)) for counts, cells in tables]
        if (counts := attribute.counts) is not None:
            cells = np.arange(counts[0].size).reshape(counts.shape[1:])[value, place * len(action) + action]
            tables.append(Frequencies(counts, np.broadcast_to(cells, branches[0].shape).reshape(after.shape)))
    return successors, chances, tables


def _steps(rows: pl.DataFrame, values: np.ndarray) -> pl.DataFrame:
    """Each row that its agent's next period follows, with the value now (`current`) and then (`next`)."""
    follows = (pl.col("agent").shift(-1) == pl.col("agent")) & (pl.col("time").shift(-1) == pl.col("time") + 1)
    table = rows.select("agent", "type", "time", "state", "action", "count", current=pl.Series(values))
    return table.with_columns(next=pl.col("current").shift(-1)).filter(follows)
