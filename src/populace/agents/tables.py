"""Demonstrations as a table: one row for each episode, step and agent."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from populace.agents.demonstrations import Demonstrations, Track
from populace.errors import DataError, listing
from populace.runtime.arguments import folded
from populace.runtime.saving import PathLike
from populace.tables.reading import Source, read_table, refuse_cells
from populace.tables.scan import find_column, first_column, matching_columns
from populace.tables.writing import write_table
from populace.worlds.adaptors import SOLE_AGENT

_NEVER_OBSERVED = ("reward", "rewards", "done", "truncated")
_TRUTHS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def read_demonstrations(
    source: Source, *, observations: Sequence[str] | None = None, actions: Sequence[str] | None = None
) -> Demonstrations:
    """Read a table with the columns `episode`, `step`, and optionally `agent` and `terminated`.

    A row holds what an agent observed and what it then did. A last row without an action gives the final observation.
    Where agents differ in size, each leaves its spare columns empty.

    Args:
        source: A file, or a pandas or Polars frame.
        observations: The columns observed, in the environment's order. By default `obs_0`, `obs_1` and so on, or
            without those, all columns that have no other use.
        actions: The columns of the action. By default `action`, or `action_0`, `action_1` and so on.
    """
    frame = read_table(source, text=("episode", "agent", "terminated"))
    clock = first_column(frame.columns, ("step", "time", "t", "timestep")) or "step"
    keys = {"episode": find_column(frame.columns, "episode"), "step": find_column(frame.columns, clock)}
    for name in ("agent", "terminated"):
        if matching_columns(frame.columns, name):
            keys[name] = find_column(frame.columns, name)
    acting = _chosen(frame, actions, "actions?|act") or [find_column(frame.columns, "action")]
    used = {*keys.values(), *acting}
    spare = [name for name in frame.columns if name not in used and folded(name) not in _NEVER_OBSERVED]
    observing = _chosen(frame, observations, "obs|observations?") or spare
    if not observing:
        raise DataError("The table has no observations. Add the columns obs_0, obs_1 and so on.")

    for column in (keys[name] for name in ("episode", "step", "agent") if name in keys):
        refuse_cells(frame[column], frame[column].is_null().to_numpy(), "Every row needs one.")
    step = _numbers(frame, [keys["step"]], np.float64)[:, 0]
    is_whole = (np.abs(step) < 2**53) & (np.floor(step) == step)
    refuse_cells(frame[keys["step"]], ~is_whole, "Steps must be whole numbers.")
    labels = frame[keys["episode"]].unique(maintain_order=True)
    episode = frame[keys["episode"]].cast(pl.Enum(labels)).to_physical().to_numpy().astype(int)
    starts = np.full(len(labels), np.inf)
    np.minimum.at(starts, episode, step)
    step = (step - starts[episode]).astype(int)

    seen, done = _numbers(frame, observing), _numbers(frame, acting)
    ended = _flags(frame[keys["terminated"]]) if "terminated" in keys else None
    names = frame[keys["agent"]] if "agent" in keys else pl.repeat(SOLE_AGENT, frame.height, eager=True)
    order = pl.DataFrame({"name": names, "episode": episode, "step": step}).with_row_index().sort("episode", "step")
    tracks = {}
    for name, index in order.group_by("name", maintain_order=True).agg("index").iter_rows():
        rows = np.asarray(index)
        flags = None if ended is None else ended[rows]
        tracks[name] = Track(episode[rows], step[rows], _filled(seen[rows]), _filled(done[rows]), flags)
    return Demonstrations(labels.to_list(), tracks)


def as_demonstrations(source: Demonstrations | Source) -> Demonstrations:
    return source if isinstance(source, Demonstrations) else read_demonstrations(source)


def write_demonstrations(demonstrations: Demonstrations, path: PathLike) -> None:
    frames = []
    parts = max(track.actions.shape[1] for track in demonstrations.tracks.values())
    labels = pl.Series(list(demonstrations.episodes))
    for name, track in demonstrations.tracks.items():
        columns = {"episode": labels.gather(track.episode), "step": track.step, "agent": name}
        columns |= {} if track.terminated is None else {"terminated": track.terminated}
        columns |= {"action" if parts == 1 else f"action_{k}": part for k, part in enumerate(track.actions.T)}
        columns |= {f"obs_{k}": column for k, column in enumerate(track.observations.T)}
        frames.append(pl.DataFrame({**columns, "order": track.episode}))
    table = pl.concat(frames, how="diagonal").sort("order", "step", maintain_order=True).drop("order").fill_nan(None)
    whole = [cells.name for cells in table.select("^action.*$") if ((cells % 1 == 0) & (cells.abs() < 2**24)).all()]
    write_table(table.cast(dict.fromkeys(whole, pl.Int64)), path)


def _chosen(frame: pl.DataFrame, names: Sequence[str] | None, stem: str) -> list[str]:
    """The columns named, or else those called `stem` and a number, in the order of the numbers."""
    if names:
        return [find_column(frame.columns, name) for name in ([names] if isinstance(names, str) else names)]
    numbered = re.compile(rf"(?:{stem})[.\[]?(\d*)]?")
    matches = {name: match for name in frame.columns if (match := numbered.fullmatch(folded(name)))}
    found = sorted(matches, key=lambda name: int(matches[name][1] or 0))
    return [find_column(frame.columns, name) for name in found]


def _numbers(frame: pl.DataFrame, columns: Sequence[str], dtype: type = np.float32) -> np.ndarray:
    blocks = []
    for cells in frame.select(columns):
        if cells.dtype.is_nested():
            lists = cells.cast(pl.List(pl.Float64), strict=False)
            longest = lists.list.len().fill_null(0).to_numpy().max(initial=0)
            blocks += [lists.list.get(k, null_on_oob=True).to_numpy() for k in range(longest)]
            continue
        numbers = cells.cast(pl.Float64, strict=False)
        refuse_cells(cells, (numbers.is_null() & cells.is_not_null()).to_numpy(), "It must hold numbers.")
        blocks.append(numbers.to_numpy())
    if not blocks:
        raise DataError(f"The column {listing(columns)} is empty. Fill it in.")
    with np.errstate(over="ignore"):
        return np.stack(blocks, axis=1).astype(dtype)


def _flags(cells: pl.Series) -> np.ndarray:
    flags = cells.str.to_lowercase().str.strip_suffix(".0").replace_strict(_TRUTHS, default=None)
    refuse_cells(cells, (flags.is_null() & cells.is_not_null()).to_numpy(), "It must be true or false.")
    return flags.fill_null(False).to_numpy()


def _filled(block: np.ndarray) -> np.ndarray:
    """Without the columns that this agent never uses."""
    used = ~np.isnan(block).all(axis=0)
    return block[:, used] if used.any() else block
