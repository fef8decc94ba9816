"""Environments that pay a learned reward, for any RL library."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import gymnasium
from pettingzoo.utils.wrappers import BaseParallelWrapper

from populace.agents.roster import require_same_spaces
from populace.errors import DataError, listing
from populace.worlds.adaptors import is_parallel, roles_of

if TYPE_CHECKING:
    from populace.agents.reward import Reward


def wrapped(environment: Any, reward: "Reward") -> Any:
    ours = {name: role for role in reward.roles for name in role.agents}
    theirs = {role.agents[0]: role for role in roles_of(environment, shared=False)}
    if ours.keys() != theirs.keys():
        raise DataError(
            f"The reward is for {listing(ours)}, but the environment has {listing(theirs)}. "
            "Wrap an environment with the agents that the reward was learned for."
        )
    for name, role in ours.items():
        require_same_spaces(role, theirs[name], "reward", name)
    return (RewardedParallelEnv if is_parallel(environment) else RewardedEnv)(environment, reward)


class RewardedEnv(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, reward: "Reward") -> None:
        super().__init__(env)
        self.learned_reward, self._seen = reward, None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        self._seen = deepcopy(observation)  # An environment may write its next observation into the same array.
        return observation, info

    def step(self, action: Any) -> Any:
        observation, true_reward, terminated, truncated, info = self.env.step(action)
        reward = self.learned_reward(self._seen, action, observation, terminated)
        self._seen = deepcopy(observation)
        return observation, reward, terminated, truncated, {**info, "true_reward": true_reward}


class RewardedParallelEnv(BaseParallelWrapper):
    def __init__(self, env: Any, reward: "Reward") -> None:
        super().__init__(env)
        self.learned_reward, self._seen = reward, {}

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._remember(observations)
        return observations, infos

    def step(self, actions: dict[Any, Any]) -> Any:
        observations, true_rewards, terminated, truncated, infos = self.env.step(actions)
        learned = self.learned_reward(self._seen, actions, self._of_agents(observations), self._of_agents(terminated))
        self._remember(observations)
        infos = {**infos, **{name: {**infos.get(name, {}), "true_reward": paid} for name, paid in true_rewards.items()}}
        return observations, {name: learned.get(name, 0.0) for name in true_rewards}, terminated, truncated, infos

    def _remember(self, observations: dict[Any, Any]) -> None:
        self._seen = deepcopy({name: observations[name] for name in self.env.agents})

    def _of_agents(self, values: dict[Any, Any]) -> dict[Any, Any]:
        return {name: values[name] for name in self.env.possible_agents if name in values}
