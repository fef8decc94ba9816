"""Tiny environments whose answers are known."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Leavers(ParallelEnv):
    """Three walkers earn 1 a step. One leaves after a step, one after two, and time runs out after four."""

    def __init__(self):
        self.possible_agents = ["walker_0", "walker_1", "walker_2"]

    def observation_space(self, agent):
        return spaces.Box(0, 4, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return {agent: np.zeros(1, np.float32) for agent in self.agents}, {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.time += 1
        ended = {agent: agent == f"walker_{self.time - 1}" and self.time < 3 for agent in actions}
        self.agents = [agent for agent in actions if not ended[agent] and self.time < 4]
        seen = {agent: np.float32([self.time]) for agent in actions}
        return seen, dict.fromkeys(actions, 1.0), ended, dict.fromkeys(actions, self.time == 4), {}


class Corridor(gymnasium.Env):
    """Step left or right along five cells. The episode ends on reaching the last, and each step costs 1."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.place = 0
        return self.place, {}

    def step(self, action):
        self.place = max(self.place + 2 * action - 1, 0)
        return self.place, -1.0, self.place == 4, False, {}


class Commuters(ParallelEnv):
    """Twelve commuters take road 0 or 1, and see which they took last. One leaves at each step, for six steps."""

    max_cycles = 6

    def __init__(self):
        self.possible_agents = [f"commuter_{i}" for i in range(12)]

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return {agent: np.zeros(1, np.float32) for agent in self.agents}, {}

    def step(self, actions):
        leaver, over = self.agents.pop(), len(self.agents) == 6
        self.agents = [] if over else self.agents
        seen = {agent: np.float32([road]) for agent, road in actions.items()}
        return seen, dict(actions), {agent: agent == leaver for agent in actions}, dict.fromkeys(actions, over), {}
