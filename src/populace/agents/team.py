"""Trained policies: one for each role of a world."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from populace.agents.options import layers
from populace.agents.roster import as_given, by_agent, moved_to, scene_from, view_fields, view_from
from populace.errors import InputError, suggestion
from populace.learning.policies import Actor, Policy, new_policy
from populace.learning.pytrees import named_arrays, refilled
from populace.learning.steps import Box, Role, Scene
from populace.learning.world import World
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.saving import PathLike, load_archive, save_archive

KIND = "team"


@dataclass(frozen=True, repr=False, eq=False)
class Team(Result):
    """A policy for each role.

    Attributes:
        policies: In the order of the world's roles.
        hidden: The widths of their layers.
        curve: For each round of training, each role's mean reward a step.
    """

    policies: list[Policy]
    hidden: tuple[int, ...]
    curve: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def roles(self) -> tuple[Role, ...]:
        return self.policies[0].view.roles

    def act(self, observations: Any, *, seed: int | None = None) -> Any:
        """Actions for a dictionary of observations, or for a lone agent's: the likeliest, or with a seed, a draw."""
        seen = by_agent(self.roles, observations, "observations")
        chosen, actions = _choose(self.policies, scene_from(self.roles, seen), seed), {}
        for role, block in zip(self.roles, chosen, strict=True):
            parts = role.decode(np.asarray(block))
            parts = parts if isinstance(role.actions, Box) or role.action_parts > 1 else parts[..., 0]
            actions |= dict(zip(role.agents, parts[0] if len(parts) == 1 else parts.swapaxes(0, 1), strict=True))
        return as_given(observations, actions)

    def save(self, path: PathLike) -> None:
        fields = {**view_fields(self.policies[0].view), "hidden": self.hidden}
        save_archive(path, KIND, fields, {**named_arrays(self.policies), "curve": self.curve})

    def to_dict(self) -> dict[str, Any]:
        tenth = max(len(self.curve) // 10, 1)
        ends = [
            (self.curve[0, i], self.curve[-tenth:, i].mean()) if self.curve.size else (None, None)
            for i in range(len(self.roles))
        ]
        roles = [
            {"role": role.name, "agents": len(role.agents), "first_reward": first, "last_reward": last}
            for role, (first, last) in zip(self.roles, ends, strict=True)
        ]
        return plain({"rounds": len(self.curve), "roles": roles})

    def summary(self) -> Sequence[Block]:
        rows = [list(role.values()) for role in self.to_dict()["roles"]]
        title = f"Policies after {len(self.curve)} rounds of training." if self.curve.size else "Imitating policies."
        return [title, Table(["role", "agents", "reward a step, at first", "at last"], rows)]


def load_team(path: PathLike) -> Team:
    """Read what `Team.save` wrote."""

    def build(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Team:
        view, hidden, curve = view_from(fields), layers("hidden", fields["hidden"]), arrays.pop("curve")
        blank = [new_policy(view, role, hidden, np.random.default_rng(0)) for role in range(len(view.roles))]
        return Team(refilled(blank, arrays), hidden, curve)

    return load_archive(path, KIND, build)


def actors_of(players: Any, world: World) -> list[Actor]:
    """One actor a role, from a `Team`, its file, `random`, or the name of one of the world's scripts."""
    named = {"random": world.random_actors(), **world.scripted_actors()}
    if isinstance(players, str) and players in named:
        return named[players]
    if isinstance(players, str) and players.isidentifier() and not Path(players).exists():
        raise InputError(f"There is no saved team or script {players!r}. {suggestion(players, named)}")
    if isinstance(players, str | os.PathLike):
        players = load_team(players)
    if not isinstance(players, Team):
        raise InputError(f"Expected a team, its file or the name of a script, not a {type(players).__name__}.")
    return list(moved_to(players.policies, world.roles, "team"))


def watching(watch: Callable[[Team], bool | None] | None, hidden: tuple[int, ...]) -> Any:
    """A user's callback, as the training loop calls it."""
    return None if watch is None else lambda policies: watch(Team(policies, hidden))


@jax.jit
def _choose(policies: list[Policy], scene: Scene, seed: Any) -> list[Any]:
    keys = [None] * len(policies) if seed is None else jax.random.split(jax.random.key(seed), len(policies))
    return [policy.act(scene, key) for policy, key in zip(policies, keys, strict=True)]
