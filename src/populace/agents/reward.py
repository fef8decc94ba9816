"""A learned reward: call it, save it, or wrap it round an environment."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from populace.agents.options import layers
from populace.agents.roster import as_given, by_agent, describe_actions, rows_of, scene_from, view_fields, view_from
from populace.errors import InputError
from populace.learning.pytrees import named_arrays, refilled
from populace.learning.rewards import RewardNetwork, new_reward
from populace.learning.steps import Box, Role, Rollout, Steps
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.saving import PathLike, load_archive, save_archive

KIND = "reward"


@dataclass(frozen=True, repr=False, eq=False)
class Reward(Result):
    """A reward for each role, as a function of everyone's observations. Its scale is the experts' own noise."""

    networks: list[RewardNetwork]
    method: str

    @property
    def roles(self) -> tuple[Role, ...]:
        return self.networks[0].view.roles

    @property
    def sees(self) -> str:
        """What it depends on: `state`, `next-state`, `state-action` or `transition`."""
        return self.networks[0].view.sees

    @property
    def hidden(self) -> tuple[int, ...]:
        return tuple(len(bias) for bias in self.networks[0].network.biases[:-1])

    def __call__(self, observations: Any, actions: Any = None, next_observations: Any = None, ended: Any = None) -> Any:
        """The reward of one step, or of a batch of steps along a first axis.

        With several agents, each argument and the result is a dictionary keyed by agent. `ended` marks the agents that
        terminated in this step. Arguments that the reward does not see may be left out.
        """
        seen = by_agent(self.roles, observations, "observations")
        if actions is None and self.sees in ("state-action", "transition"):
            raise InputError(f"This reward sees the {self.sees}. Pass `actions` too.")
        if next_observations is None and self.sees in ("next-state", "transition"):
            raise InputError(f"This reward sees the {self.sees}. Pass `next_observations` too.")
        now = later = scene_from(self.roles, seen)
        if next_observations is not None:
            later = scene_from(self.roles, by_agent(self.roles, next_observations, "next observations"))
        if len(now[0].present) != len(later[0].present):
            raise InputError("The observations and the next observations are batches of different sizes.")
        chosen = None if actions is None else by_agent(self.roles, actions, "actions")
        gone = {} if ended is None else by_agent(self.roles, ended, "ends")
        rollout = []
        for role, first, second in zip(self.roles, now, later, strict=True):
            ends = np.broadcast_arrays(*(np.asarray(gone.get(name, False), bool) for name in role.agents))
            stays = second.present & ~np.stack(ends, axis=-1)
            observed, present = np.stack([first.observations, second.observations]), np.stack([first.present, stays])
            rollout.append(Steps(observed, present, _actions(role, chosen, first.present)[None], present[:1], None))
        rewards = {}
        for role, block in zip(self.roles, map(np.asarray, _rewards(self.networks, tuple(rollout))), strict=True):
            rewards |= dict(zip(role.agents, block[0, 0].tolist() if block.shape[1] == 1 else block[0].T, strict=True))
        return as_given(observations, rewards)

    def wrap(self, environment: Any) -> Any:
        """The Gymnasium or PettingZoo environment, paying this reward. Its own goes to `info["true_reward"]`."""
        from populace.agents.wrappers import wrapped

        return wrapped(environment, self)

    def save(self, path: PathLike) -> None:
        first = self.networks[0]
        fields = {**view_fields(first.view), "method": self.method, "hidden": self.hidden, "pooled": first.pooled}
        save_archive(path, KIND, fields, named_arrays(self.networks))

    def coefficients(self) -> dict[str, float]:
        """The weight of each term, where the reward is linear in terms that have names."""
        terms = getattr(self.networks[0].view, "terms", ())
        weights = np.asarray(self.networks[0].network.weights[0])
        if self.hidden or len(terms) != len(weights):
            return {}
        return dict(zip(terms, weights[:, 0].tolist(), strict=True))

    def to_dict(self) -> dict[str, Any]:
        view = self.networks[0].view
        described = {"method": self.method, "roles": [role.name for role in self.roles], "view": view.kind}
        return plain({**described, "sees": self.sees, "hidden": self.hidden, "coefficients": self.coefficients()})

    def summary(self) -> Sequence[Block]:
        form = f"a network with layers of {', '.join(map(str, self.hidden))}" if self.hidden else "linear"
        text = f"The reward is {form}, and sees the {self.sees} through the view {self.networks[0].view.kind!r}."
        terms = list(self.coefficients().items())
        return [text, Table(["term", "coefficient"], terms)] if terms else [text]


def load_reward(path: PathLike) -> Reward:
    """Read what `Reward.save` wrote."""

    def build(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Reward:
        view, hidden, rng = view_from(fields), layers("hidden", fields["hidden"]), np.random.default_rng(0)
        blank = [new_reward(view, role, hidden, bool(fields["pooled"]), rng) for role in range(len(view.roles))]
        return Reward(refilled(blank, arrays), str(fields["method"]))

    return load_archive(path, KIND, build)


def as_reward(reward: Reward | PathLike) -> Reward:
    if isinstance(reward, str | os.PathLike):
        return load_reward(reward)
    if not isinstance(reward, Reward):
        raise InputError(f"Expected a learned reward or its file, not a {type(reward).__name__}.")
    return reward


def _actions(role: Role, chosen: Mapping[str, Any] | None, present: np.ndarray) -> np.ndarray:
    actions, (low, high) = role.blank_actions(len(present)), role.action_bounds()
    if chosen is None:
        return actions
    for seat in np.flatnonzero(present[0]):
        name = role.agents[seat]
        if name not in chosen:
            raise InputError(f"There is an observation for {name!r} but no action. Give both or neither.")
        parts = rows_of(chosen[name], role.action_parts, name, "action")
        allowed = isinstance(role.actions, Box) or np.all((parts >= low) & (parts <= high) & (parts % 1 == 0))
        if len(parts) != len(present) or not allowed:
            raise InputError(f"Give {name!r} one action for each observation, as {describe_actions(role)}.")
        actions[:, seat] = role.encode(parts)
    return actions


@jax.jit
def _rewards(networks: list[RewardNetwork], rollout: Rollout) -> list[Any]:
    return [network(rollout) for network in networks]
