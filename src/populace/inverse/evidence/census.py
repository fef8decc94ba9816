"""The observed crowd, and its entry and exit."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Bool, Float

from populace.core.passes import Turnover
from populace.inverse.setting import tallied


class Heads(NamedTuple):
    """Tables of `market, time, group, state, count`. With agents, first and last records show who joins and leaves.

    Counts show only the balance between a state's `arrivals` from each period and those present in the next.
    """

    present: pl.DataFrame
    joining: pl.DataFrame | None
    leaving: pl.DataFrame | None
    arrivals: pl.DataFrame | None


class Census(NamedTuple):
    """The fields of a `Setting` that describe the crowd."""

    mass: Float[np.ndarray, "M T G S"]
    seen: Bool[np.ndarray, "M T"]
    populations: Float[np.ndarray, "M"]
    turnover: Turnover | None


def take_census(heads: Heads, shape: tuple[int, int, int, int], *, goes_on: bool) -> Census:
    """Measure the crowd. If it `goes_on` past the panel, it does so with its average entry and exit.

    An agent in a gap of its record has not left: those who are seen stand in for it.
    """
    present, joining, leaving, arrivals = (None if table is None else tallied(table, shape) for table in heads)
    assert present is not None
    seen = present.sum((2, 3)) > 0
    measured = (seen[:, :-1] & seen[:, 1:])[..., None, None]
    exits, losses, entries = (np.zeros_like(present[:, 1:]) for _ in range(3))
    if joining is not None and leaving is not None:
        enrolled = (joining.cumsum(1) - leaving.cumsum(1) + leaving).sum(-1, keepdims=True)
        if np.array_equal(present, present.round()):  # Survey weights that change over time do not add up so.
            present = present * np.maximum(_ratio(enrolled, present.sum(-1, keepdims=True)), 1)
        goes_further = np.flip(np.flip(seen, 1).cumsum(1), 1)[:, 1:] > 0
        measured = ((seen.cumsum(1)[:, :-1] > 0) & goes_further)[..., None, None]
        exits, entries = leaving[:, :-1] * measured, joining[:, 1:] * measured
    elif arrivals is not None:
        balance = (present[:, 1:] - arrivals[:, :-1]) * measured
        losses, entries = np.maximum(-balance, 0), np.maximum(balance, 0)

    mass = _filled(present, seen, arrivals)
    populations = np.maximum(mass[:, 0].sum((1, 2)), 1e-300)
    unit = populations[:, None, None, None]
    if (exits + losses + entries).max(initial=0) <= 1e-12 * populations.max():
        return Census(mass / unit, seen, populations, None)

    def rates(events: np.ndarray, exposed: np.ndarray) -> np.ndarray:
        """By period, and last the average. Where nobody was exposed, the period's overall rate stands in."""
        events, exposed = (np.concatenate([x, (x * measured).sum(1, keepdims=True)], 1) for x in (events, exposed))
        overall = _ratio(events.sum((2, 3), keepdims=True), exposed.sum((2, 3), keepdims=True))
        found = np.where(exposed > 0, _ratio(events, exposed), overall)
        found[:, -1] *= goes_on
        return np.minimum(found, 1)

    usual_entry = goes_on * _ratio(entries.sum(1, keepdims=True), measured.sum(1, keepdims=True))
    changes: list[Any] = [
        1 - rates(exits, mass[:, :-1]),
        1 - rates(losses, mass[:, :-1] if arrivals is None else arrivals[:, :-1]),
        np.concatenate([entries, usual_entry], 1) / unit,
    ]
    return Census(mass / unit, seen, populations, Turnover(*changes))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def _filled(present: np.ndarray, seen: np.ndarray, arrivals: np.ndarray | None) -> np.ndarray:
    """In a period with no records: the arrivals from the one before, or else the nearest earlier (or first) crowd."""
    mass = present.copy()
    for market, time in np.argwhere(~seen):
        if time <= seen[market].argmax():
            mass[market, time] = present[market, seen[market].argmax()]
        elif arrivals is not None and arrivals[market, time - 1].any():
            mass[market, time] = arrivals[market, time - 1]
        else:
            mass[market, time] = mass[market, time - 1]
    return mass
