"""Recorded play, and the check that it fits a world."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from populace.agents.roster import describe_actions
from populace.errors import DataError, listing
from populace.learning.steps import Box, Role, Rollout, Steps
from populace.learning.world import World
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.saving import PathLike
from populace.worlds.adaptors import SOLE_AGENT, numbers_of
from populace.worlds.host import HostWorld

MOST_NUMBERS = 2**29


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
            faults = {
                "has more than one row. Keep one row for each episode, step and agent": jumps == 0,
                "is followed by a gap in the steps. Fill it, or split the episode in two": jumps > 1,
                "has a missing or infinite observation. Fill it in": ~np.isfinite(track.observations).all(axis=1),
                "has an action that is infinite or partly missing. Correct it": ~np.isfinite(track.actions).all(axis=1)
                & ~np.isnan(track.actions).all(axis=1),
                "has no action, which only an episode's last row may lack": ~track.has_action & ~track.last,
            }
            if track.terminated is not None:
                early = track.terminated & ~track.last & np.roll(track.has_action, -1)
                faults["is marked terminated, but the agent acts again. Give what follows its own episode"] = early
            for fault, rows in faults.items():
                if rows.any():
                    raise DataError(f"{self._place(name, rows)} {fault} (rows affected: {rows.sum()}).")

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

    @classmethod
    def from_rollout(cls, roles: Sequence[Role], rollout: Rollout) -> "Demonstrations":
        tracks = {}
        for role, steps in zip(roles, rollout, strict=True):
            present, observations = np.asarray(steps.present), np.asarray(steps.observations)
            acted = np.pad(steps.acted, [(0, 1), (0, 0), (0, 0)])
            actions = role.decode(np.asarray(steps.actions))
            for seat, name in enumerate(role.agents):
                episode, step = np.nonzero((acted[..., seat] | np.roll(acted[..., seat], 1, axis=0)).T)
                at = step, episode, seat
                chosen = np.where(
                    acted[at][:, None], actions[np.minimum(step, len(actions) - 1), episode, seat], np.nan
                )
                if len(step):
                    tracks[name] = Track(episode, step, observations[at], chosen.astype(np.float32), ~present[at])
        return cls(range(rollout[0].acted.shape[1]), tracks)

    def rollout(self, world: World, *, need_ends: bool = True) -> Rollout:
        """The demonstrations as the world's own arrays. Raises if they do not fit its agents or spaces."""
        names = [name for role in world.roles for name in role.agents]
        tracks = (
            dict(zip(names, self.tracks.values(), strict=True)) if len(names) == len(self.tracks) == 1 else self.tracks
        )
        unknown, missing = (
            [name for name in tracks if name not in names],
            [name for name in names if name not in tracks],
        )
        if unknown or missing:
            parts = [f"have {listing(unknown)}, which the world lacks"] * bool(unknown) + [
                f"lack {listing(missing)}"
            ] * bool(missing)
            raise DataError(
                f"The demonstrations {', and '.join(parts)}. The world's agents are {listing(names)}. "
                "Rename the agents, or use the world that they were recorded in."
            )
        rows = max(int((track.step + track.has_action).max()) for track in tracks.values()) + 1
        if (
            rows * len(self.episodes) * sum(len(role.agents) * role.observation_size for role in world.roles)
            > MOST_NUMBERS
        ):
            raise DataError(
                f"{len(self.episodes)} episodes of up to {rows - 1} steps are past the limit of {MOST_NUMBERS:,} "
                "observed numbers. Use fewer episodes, or split the longest."
            )
        for role in world.roles:
            for name in role.agents:
                self._require_spaces(name, tracks[name], role)
        finals = np.zeros(len(self.episodes), int)
        for track in tracks.values():
            np.maximum.at(finals, track.episode, track.step + track.has_action)
        if need_ends:
            self._require_ends(world, tracks, finals)
        return tuple(_steps(role, tracks, rows, finals, keep_last=not need_ends) for role in world.roles)

    def save(self, path: PathLike) -> None:
        """Write a table that `read_demonstrations` reads: CSV, or Parquet by the suffix."""
        from populace.agents.tables import write_demonstrations

        write_demonstrations(self, path)

    def to_dict(self) -> dict[str, Any]:
        steps = sum(track.has_action.sum() for track in self.tracks.values())
        return plain({"episodes": len(self.episodes), "agents": list(self.tracks), "steps": steps})

    def summary(self) -> Sequence[Block]:
        return [
            Table(
                ["episodes", "agents", "actions taken"],
                [[len(self.episodes), len(self.tracks), self.to_dict()["steps"]]],
            )
        ]

    def _place(self, name: str, rows: Any, track: Track | None = None) -> str:
        track, row = track or self.tracks[name], int(rows.argmax())
        return f"In episode {self.episodes[track.episode[row]]!r}, step {track.step[row]} (from 0) of {name!r}"

    def _require_spaces(self, name: str, track: Track, role: Role) -> None:
        for what, found, wanted in (
            ("observations", track.observations.shape[1], role.observation_size),
            ("actions", track.actions.shape[1], role.action_parts),
        ):
            if found != wanted:
                raise DataError(
                    f"In the demonstrations the {what} of {name!r} have {found} numbers, but in the world they have "
                    f"{wanted}. Check the columns, or use the world that they were recorded in."
                )
        low, high = role.action_bounds()
        slack = 1e-4 if isinstance(role.actions, Box) else 0
        outside = (track.actions < low - slack) | (track.actions > high + slack)
        wrong = (outside if slack else outside | (track.actions % 1 > 0)).any(axis=1)
        if wrong.any():
            action = ", ".join(f"{part:g}" for part in track.actions[wrong.argmax()])
            raise DataError(
                f"{self._place(name, wrong, track)} has the action [{action}], but the world takes "
                f"{describe_actions(role)} (rows affected: {wrong.sum()}). Recode the actions, "
                "or use the world that they were recorded in."
            )
        for column in np.flatnonzero(role.levels):
            if (wrong := ~np.isin(track.observations[:, column], np.arange(role.levels[column]))).any():
                raise DataError(
                    f"{self._place(name, wrong, track)} observes {track.observations[wrong.argmax(), column]:g} "
                    f"in position {column}, where the world has whole numbers from 0 to {role.levels[column] - 1}. "
                    "Recode it."
                )

    def _require_ends(self, world: World, tracks: Mapping[str, Track], finals: np.ndarray) -> None:
        """Reaching an end and being cut off teach opposite rewards, so a short episode must say which it was."""
        if not isinstance(world, HostWorld) or all(track.terminated is not None for track in tracks.values()):
            return
        limit = world.limit or finals.max()
        if (short := finals < limit).any():
            raise DataError(
                f"Episode {self.episodes[int(short.argmax())]!r} stops after {finals[short.argmax()]} of {limit} "
                "steps. Say whether it reached an end or was cut off: add a column `terminated`, true on the last row "
                "of an episode that ended, or pass `terminated` with the arrays."
            )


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
        terminated = np.broadcast_to(np.asarray(terminated, bool), lengths.shape)[episode] & (
            step == lengths[episode] - 1
        )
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


def _steps(role: Role, tracks: Mapping[str, Track], rows: int, finals: np.ndarray, *, keep_last: bool) -> Steps:
    """A last action whose outcome was not recorded is left out, unless it ended the episode or `keep_last` is set."""
    shape = (rows, len(finals), len(role.agents))
    observations, present = np.zeros((*shape, role.observation_size), np.float32), np.zeros(shape, bool)
    actions, acted = role.blank_actions(*shape[:2]), np.zeros(shape, bool)
    for seat, name in enumerate(role.agents):
        track = tracks[name]
        step, episode, chose = track.step, track.episode, track.has_action
        if track.terminated is None:
            ends = track.last & (step + chose < finals[episode] - chose)  # It left while others played on.
        else:
            ends = track.last & (track.terminated | (np.roll(track.terminated & ~track.last, 1) & ~chose))
        observations[step, episode, seat], present[step, episode, seat] = track.observations, chose | ~ends
        observations[step[ends & chose] + 1, episode[ends & chose], seat] = track.observations[ends & chose]
        acted[step, episode, seat] = chose & (~track.last | ends | keep_last)
        actions[step[chose], episode[chose], seat] = role.encode(track.actions[chose])
    if not acted.any():
        raise DataError(
            f"No step of {role.name!r} has an outcome. Add each episode's last observation, or mark it `terminated`."
        )
    return Steps(observations, present, actions[:-1], acted[:-1], None)
