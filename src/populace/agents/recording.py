"""Record a team's play as demonstrations."""

from typing import Any

import jax
import numpy as np

from populace.agents.demonstrations import Demonstrations, Track
from populace.agents.options import world_seed
from populace.agents.team import actors_of
from populace.learning.steps import Role, Steps
from populace.runtime.arguments import whole
from populace.worlds import load_world


def record(world: Any, team: Any, episodes: int = 200, *, seed: int = 0) -> Demonstrations:
    """Demonstrations by a team, its file, `random`, or one of the world's scripts."""
    world = load_world(world)
    actors, episodes = actors_of(team, world), whole("episodes", episodes)
    tracks = {}
    for role, steps in zip(world.roles, jax.device_get(world.play(actors, episodes, world_seed(seed))), strict=True):
        tracks |= _tracks(role, steps)
    return Demonstrations(range(episodes), tracks)


def _tracks(role: Role, steps: Steps) -> dict[str, Track]:
    """A row for each step that an agent took, and one more for where it ended."""
    acted, actions, tracks = np.pad(steps.acted, [(0, 1), (0, 0), (0, 0)]), role.decode(steps.actions), {}
    for seat, name in enumerate(role.agents):
        episode, step = np.nonzero((acted[..., seat] | np.roll(acted[..., seat], 1, axis=0)).T)
        at = step, episode, seat
        chosen = np.where(acted[at][:, None], actions[np.minimum(step, len(actions) - 1), episode, seat], np.nan)
        if len(step):
            tracks[name] = Track(episode, step, steps.observations[at], chosen.astype(np.float32), ~steps.present[at])
    return tracks
