"""Recorded play, checked for faults of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from populace.errors import DataError, listing
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.saving import PathLike
from populace.worlds.adaptors import SOLE_AGENT, numbers_of


class Track(NamedTuple):
    """One agent's rows, in order of episode and step. An episode's last row may have NaN for its action."""

    episode: np.ndarray  # [R], a position in `Demonstrations.episodes`
    step: np.ndarray  # [R], from 0
    observations: np.ndarray  # [R, D]
    actions: np.ndarray  # [R, A]
    terminated: np.ndarray | None  # [R], read on an episode's last row; None if the data do not say

    @property
    def last(self) -> np.ndarray:
        return np.diff(self.episode, append=-1) != 0

    @property
    def has_action(self) -> np.ndarray:
        return ~np.isnan(self.actions[:, 0])


@dataclass(frozen=True, repr=False, eq=False)
class Demonstrations(Result):
    """What each agent observed and did. They hold no rewards."""

    episodes: Sequence[Any]
    tracks: Mapping[str, Track]

    def __post_init__(self) -> None:
        for name, track in self.tracks.items():
            jumps = np.where(track.last, 1, np.diff(track.step, append=0))
            unusable = ~np.isfinite(track.actions).all(axis=1) & ~np.isnan(track.actions).all(axis=1)
            faults = {
                "has more than one row. Keep one row for each episode, step and agent": jumps == 0,
                "is followed by a gap in the steps. Fill it, or split the episode in two": jumps > 1,
                "has a missing or infinite observation. Fill it in": ~np.isfinite(track.observations).all(axis=1),
                "has an action that is infinite or partly missing. Correct it": unusable,
                "has no action, which only an episode's last row may lack": ~track.has_action & ~track.last,
            }
            if track.terminated is not None:
                early = track.terminated & ~track.last & np.roll(track.has_action, -1)
                faults["is marked terminated, but the agent acts again. Give what follows its own episode"] = early
            for fault, rows in faults.items():
                if rows.any():
                    raise DataError(f"{self.place(name, track, rows)} {fault} (rows affected: {rows.sum()}).")

    @classmethod
    def from_arrays(cls, observations: Any, actions: Any, *, terminated: Any = None) -> "Demonstrations":
        """Demonstrations from a list or array of episodes, or with several agents, a dictionary of those by agent.

        Args:
            observations: For each episode, its observations: as many as its actions, or better, one more.
            actions: For each episode, its actions, as the environment takes them.
            terminated: Whether each episode ended by the world's rules rather than by a time limit or the end of the
                recording: one value for all, one for each episode, or a dictionary of those by agent.
        """
        if not isinstance(observations, Mapping):
            observations, actions = {SOLE_AGENT: observations}, {SOLE_AGENT: actions}
        if not observations or not isinstance(actions, Mapping) or actions.keys() != observations.keys():
            raise DataError(f"Give actions for the same agents as the observations: {listing(observations)}.")
        counts = {len(each) for each in [*observations.values(), *actions.values()]}
        if len(counts) > 1 or counts == {0}:
            raise DataError(f"The arrays have {listing(sorted(counts))} episodes. Give each as many, and at least one.")
        ends = terminated if isinstance(terminated, Mapping) else dict.fromkeys(observations, terminated)
        tracks = {
            str(name): _track(str(name), seen, actions[name], ends.get(name)) for name, seen in observations.items()
        }
        return cls(range(counts.pop()), tracks)

    def save(self, path: PathLike) -> None:
        """Write a table that `read_demonstrations` reads: CSV, or Parquet by the suffix."""
        from populace.agents.tables import write_demonstrations

        write_demonstrations(self, path)

    def to_dict(self) -> dict[str, Any]:
        steps = sum(track.has_action.sum() for track in self.tracks.values())
        return plain({"episodes": len(self.episodes), "agents": list(self.tracks), "steps": steps})

    def summary(self) -> Sequence[Block]:
        counts = len(self.episodes), len(self.tracks), self.to_dict()["steps"]
        return [Table(["episodes", "agents", "actions taken"], [counts])]

    def place(self, name: str, track: Track, rows: Any) -> str:
        """Where the first of a track's marked `rows` is, for a message."""
        row = int(rows.argmax())
        return f"In episode {self.episodes[track.episode[row]]!r}, step {track.step[row]} (from 0) of {name!r}"


def _track(name: str, observations: Any, actions: Any, terminated: Any) -> Track:
    seen, done = [], []
    for episode, (states, choices) in enumerate(zip(observations, actions, strict=True)):
        if not (hasattr(states, "__len__") and hasattr(choices, "__len__")) or len(states) - len(choices) not in (0, 1):
            raise DataError(
                f"Episode {episode} of {name!r} must list as many observations as actions, or one more. "
                "Give a list of episodes, each a list or array of steps."
            )
        seen.append(states)
        done.append(choices)
    lengths, counts = np.array([len(each) for each in seen]), np.array([len(each) for each in done])
    if not counts.any():
        raise DataError(f"{name!r} takes no action in any episode. Give at least one step.")
    episode, step = np.arange(len(lengths)).repeat(lengths), np.concatenate([np.arange(length) for length in lengths])
    taken = _rows(done, f"actions of {name!r}")
    padded = np.full((len(step), taken.shape[1]), np.nan, np.float32)
    padded[step < counts[episode]] = taken
    if terminated is not None:
        if np.shape(terminated) not in ((), lengths.shape):
            raise DataError(f"`terminated` has the shape {np.shape(terminated)}. Give one value, or one an episode.")
        ended = np.broadcast_to(np.asarray(terminated, bool), lengths.shape)
        terminated = ended[episode] & (step == lengths[episode] - 1)
    return Track(episode, step, _rows(seen, f"observations of {name!r}"), padded, terminated)


def _rows(episodes: Sequence[Any], what: str) -> np.ndarray:
    try:
        blocks = [
            np.asarray(steps, np.float32) if hasattr(steps, "shape") else np.stack([numbers_of(each) for each in steps])
            for steps in episodes
            if len(steps)
        ]
        return np.concatenate([block.reshape(len(block), -1) for block in blocks])
    except (TypeError, ValueError) as error:
        raise DataError(f"The {what} must be numbers, as many at every step ({error}).") from error
