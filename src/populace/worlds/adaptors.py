"""Gymnasium and PettingZoo environments as worlds."""

import copy
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from populace.errors import InputError
from populace.learning.steps import Box, Role
from populace.worlds.host import HostWorld, Outcome, blank_outcome

SOLE_AGENT = "agent"
MOST_ACTIONS = 4096


def adapt(environment: Any, *, shared: bool = True, horizon: int | None = None, label: str = "") -> HostWorld:
    """A world from an environment, or from a function that makes one.

    Args:
        environment: Gymnasium or PettingZoo parallel. An instance is multiplied by `copy.deepcopy`.
        shared: Whether agents with equal spaces and names that differ only in a last number share one role.
        horizon: Cut episodes off after this many steps.
        label: What tells this environment from others of its class, for checkpoints.
    """
    make = environment if callable(environment) else lambda: _duplicate(environment)
    first = make()
    roles = roles_of(first, shared=shared)
    if not callable(environment) and hasattr(environment.unwrapped, "_ezpickle_args"):
        _require_faithful(environment, first)
    own_limit = getattr(getattr(first, "spec", None), "max_episode_steps", None)
    own_limit = own_limit or getattr(first.unwrapped, "max_cycles", None)
    limit = min((each for each in (horizon, own_limit) if each), default=None)
    label = f"{type(first.unwrapped).__name__} {label}"
    if is_parallel(first):
        return HostWorld(lambda: ParallelCopy(make(), roles), roles, limit, label)
    return HostWorld(lambda: GymnasiumCopy(make(), roles[0]), roles, limit, label)


def is_parallel(environment: Any) -> bool:
    return hasattr(environment, "possible_agents")


def roles_of(environment: Any, *, shared: bool = True) -> tuple[Role, ...]:
    """The roles in an environment, in the order of their first agents."""
    if hasattr(environment, "agent_iter"):
        raise InputError("This PettingZoo environment takes turns. Give its parallel form: `parallel_env()`.")
    if hasattr(environment, "num_envs") or not hasattr(environment, "action_space"):
        raise InputError(
            f"A {type(environment).__name__} is not a world. Give one Gymnasium environment (not a vector of them), "
            "a PettingZoo parallel environment, or a function that returns one."
        )
    if is_parallel(environment):
        spaces = {
            name: (environment.observation_space(name), environment.action_space(name))
            for name in environment.possible_agents
        }
    else:
        spaces = {SOLE_AGENT: (environment.observation_space, environment.action_space)}
    groups: dict[tuple[Any, ...], list[str]] = {}
    for name, (observations, actions) in spaces.items():
        stem = (re.sub(r"[_\- ]?\d+$", "", str(name)) or SOLE_AGENT) if shared else str(name)
        groups.setdefault((stem, _levels(observations), *_actions(actions)), []).append(str(name))
    stems = [stem for stem, *_ in groups]
    return tuple(
        Role(
            stem if stems.count(stem) == 1 else names[0],
            tuple(names),
            len(levels),
            actions,
            levels=levels if any(levels) else (),
            choices=choices,
        )
        for (stem, levels, actions, choices), names in groups.items()
    )


def numbers_of(observation: Any) -> np.ndarray:
    """An observation as one row: a dictionary's entries by sorted key, then tuples and arrays in order."""
    if isinstance(observation, Mapping):
        observation = tuple(observation[key] for key in sorted(observation))
    if isinstance(observation, tuple):
        return np.concatenate([numbers_of(part) for part in observation])
    return np.asarray(observation, np.float32).ravel()


def _decoder(role: Role, space: Any) -> Callable[[Any], Any]:
    """From one of our actions to a member of the environment's space."""
    if isinstance(role.actions, Box):
        return lambda action: action.astype(space.dtype).reshape(space.shape)
    if not role.choices and not space.shape:
        return int
    return lambda action: role.decode(action).astype(space.dtype).reshape(space.shape)[()]


class GymnasiumCopy:
    def __init__(self, environment: Any, role: Role) -> None:
        self.environment, self.decode = environment, _decoder(role, environment.action_space)

    def reset(self, seed: int) -> list[Outcome]:
        return [Outcome(numbers_of(self.environment.reset(seed=seed)[0]), True, True, 0)]

    def step(self, actions: Sequence[np.ndarray]) -> list[Outcome]:
        observation, reward, terminated, truncated, _ = self.environment.step(self.decode(actions[0][0]))
        return [Outcome(numbers_of(observation), not terminated, not (terminated or truncated), reward)]


class ParallelCopy:
    """Agents may join and leave. One that is missing from a step's observations has left."""

    def __init__(self, environment: Any, roles: Sequence[Role]) -> None:
        self.environment, self.roles = environment, roles
        seats = {name: (i, k) for i, role in enumerate(roles) for k, name in enumerate(role.agents)}
        self.seats = {name: seats[str(name)] for name in environment.possible_agents}
        self.decoders = {
            name: _decoder(roles[role], environment.action_space(name)) for name, (role, _) in self.seats.items()
        }

    def reset(self, seed: int) -> list[Outcome]:
        return self.outcomes(self.environment.reset(seed=seed)[0], {}, {})

    def step(self, actions: Sequence[np.ndarray]) -> list[Outcome]:
        chosen = {
            name: self.decoders[name](actions[self.seats[name][0]][self.seats[name][1]])
            for name in self.environment.agents
        }
        return self.outcomes(*self.environment.step(chosen)[:3])

    def outcomes(
        self, observations: Mapping[Any, Any], rewards: Mapping[Any, Any], ended: Mapping[Any, Any]
    ) -> list[Outcome]:
        outcomes = [blank_outcome(role) for role in self.roles]
        playing = set(self.environment.agents)
        for name, (role, seat) in self.seats.items():
            outcome = outcomes[role]
            outcome.rewards[seat] = rewards.get(name, 0)
            if name in observations:
                outcome.observations[seat] = numbers_of(observations[name])
                outcome.present[seat], outcome.playing[seat] = not ended.get(name), name in playing
        return outcomes


def _duplicate(environment: Any) -> Any:
    try:
        return copy.deepcopy(environment)
    except (TypeError, ValueError, copy.Error) as error:
        raise InputError(f"The environment cannot be copied ({error}). Give a function that makes it.") from error


def _require_faithful(original: Any, duplicate: Any) -> None:
    """Some environments are copied by calling their constructor again, which loses any change made since."""

    def trial(environment: Any) -> np.ndarray:
        seen = [environment.reset(seed=0)[0]]
        for number in range(5):
            if is_parallel(environment):
                actions = {name: _any_action(environment.action_space(name), number) for name in environment.agents}
            else:
                actions = _any_action(environment.action_space, number)
            observation, reward, terminated, truncated, _ = environment.step(actions)
            seen += [observation, reward]
            if numbers_of((terminated, truncated)).any():
                break
        return numbers_of(tuple(seen))

    theirs = trial(original)
    if not np.array_equal(theirs, trial(duplicate)) and np.array_equal(theirs, trial(original)):
        raise InputError(
            "A copy of this environment plays differently, probably because it was changed after it was made. "
            "Give a function that makes it and changes it."
        )


def _any_action(space: Any, seed: int) -> Any:
    space = copy.deepcopy(space)
    space.seed(seed)
    return space.sample()


def _levels(space: Any) -> tuple[int, ...]:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = [space[key] for key in sorted(space.spaces)] if isinstance(space, spaces.Dict) else space.spaces
        return tuple(level for part in parts for level in _levels(part))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and not np.any(space.start):
        return _choices(space)
    if space.shape is None:
        raise InputError(f"Observations in {space} have no fixed size. Wrap the environment so that they do.")
    return (0,) * int(np.prod(space.shape))


def _actions(space: Any) -> tuple[int | Box, tuple[tuple[int, int], ...]]:
    from gymnasium import spaces

    if isinstance(space, spaces.Box):
        return Box(tuple(map(float, space.low.ravel())), tuple(map(float, space.high.ravel()))), ()
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        counts = _choices(space)
        firsts = np.broadcast_to(np.ravel(getattr(space, "start", 0)), len(counts)).tolist()
        if math.prod(counts) <= MOST_ACTIONS:
            return math.prod(counts), () if firsts == [0] else tuple(zip(firsts, counts, strict=True))
    raise InputError(
        f"Actions in {space} are not supported. Wrap the environment so that they are a Box, or a Discrete, "
        f"MultiDiscrete or MultiBinary of at most {MOST_ACTIONS} combinations."
    )


def _choices(space: Any) -> tuple[int, ...]:
    if type(space).__name__ == "MultiBinary":
        return (2,) * int(np.prod(space.shape))
    return tuple(map(int, np.ravel(space.nvec if hasattr(space, "nvec") else space.n)))
