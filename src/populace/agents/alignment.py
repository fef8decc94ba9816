"""Fit demonstrations to a world's agents and spaces, or say where they differ."""

from collections.abc import Mapping, Sequence

import numpy as np

from populace.agents.demonstrations import Demonstrations, Track
from populace.agents.roster import describe_actions
from populace.errors import DataError, listing
from populace.learning.steps import Box, Role, Rollout, Steps
from populace.learning.world import World
from populace.worlds.host import HostWorld

MOST_NUMBERS = 2**29


def as_rollout(shown: Demonstrations, world: World, *, need_ends: bool = True) -> Rollout:
    """The demonstrations as the world's own arrays. `need_ends` is for methods that look at what follows an action."""
    tracks = _tracks_for(shown, [name for role in world.roles for name in role.agents])
    finals = np.zeros(len(shown.episodes), int)
    for track in tracks.values():
        np.maximum.at(finals, track.episode, track.step + track.has_action)
    rows, width = int(finals.max()) + 1, sum(len(role.agents) * role.observation_size for role in world.roles)
    if rows * len(finals) * width > MOST_NUMBERS:
        raise DataError(
            f"{len(finals)} episodes of up to {rows - 1} steps are past the limit of {MOST_NUMBERS:,} "
            "observed numbers. Use fewer episodes, or split the longest."
        )
    for role in world.roles:
        for name in role.agents:
            _require_spaces(shown, name, tracks[name], role)
    if need_ends:
        _require_ends(shown, world, tracks, finals)
    return tuple(_steps(role, tracks, rows, finals, keep_last=not need_ends) for role in world.roles)


def _tracks_for(shown: Demonstrations, names: Sequence[str]) -> Mapping[str, Track]:
    """A track for each of the world's agents. A lone agent may go by any name."""
    if len(names) == len(shown.tracks) == 1:
        return dict(zip(names, shown.tracks.values(), strict=True))
    faults = []
    if unknown := [name for name in shown.tracks if name not in names]:
        faults.append(f"have {listing(unknown)}, which the world lacks")
    if missing := [name for name in names if name not in shown.tracks]:
        faults.append(f"lack {listing(missing)}")
    if faults:
        raise DataError(
            f"The demonstrations {', and '.join(faults)}. The world's agents are {listing(names)}. "
            "Rename the agents, or use the world that they were recorded in."
        )
    return shown.tracks


def _require_spaces(shown: Demonstrations, name: str, track: Track, role: Role) -> None:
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
            f"{shown.place(name, track, wrong)} has the action [{action}], but the world takes "
            f"{describe_actions(role)} (rows affected: {wrong.sum()}). Recode the actions, "
            "or use the world that they were recorded in."
        )
    for column in np.flatnonzero(role.levels):
        if (wrong := ~np.isin(track.observations[:, column], np.arange(role.levels[column]))).any():
            raise DataError(
                f"{shown.place(name, track, wrong)} observes {track.observations[wrong.argmax(), column]:g} "
                f"in position {column}, where the world has whole numbers from 0 to {role.levels[column] - 1}. "
                "Recode it."
            )


def _require_ends(shown: Demonstrations, world: World, tracks: Mapping[str, Track], finals: np.ndarray) -> None:
    """Reaching an end and being cut off teach opposite rewards, so a short episode must say which it was."""
    if not isinstance(world, HostWorld) or all(track.terminated is not None for track in tracks.values()):
        return
    limit = world.limit or finals.max()
    if (short := finals < limit).any():
        raise DataError(
            f"Episode {shown.episodes[int(short.argmax())]!r} stops after {finals[short.argmax()]} of {limit} "
            "steps. Say whether it reached an end or was cut off: add a column `terminated`, true on the last row "
            "of an episode that ended, or pass `terminated` with the arrays."
        )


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
