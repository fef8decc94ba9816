"""MAgent2's battle as a PettingZoo parallel environment, with the thesis's rewards and a compact observation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from magent2.environments.battle import battle
from pettingzoo import ParallelEnv

from populace.worlds import battlefield

STEP, HIT, KILL, MISS, HURT, SCATTER = -0.005, 0.2, 5.0, -0.1, -1.0, -0.1


class BattleEnv(ParallelEnv):
    """Two armies on MAgent2's engine and map. The battle lasts `max_cycles` steps, even if one side falls sooner.

    Args:
        map_size: The map's width. It fixes the armies: 64 a side on 40, and 81 on 45.
        max_cycles: Steps in a battle.
        cooperative: Pay each soldier its side's mean reward.
        literal: Charge an attacker for its distance to friends in cells, as the thesis does, and not in map widths.
    """

    def __init__(
        self, map_size: int = 40, max_cycles: int = 50, cooperative: bool = False, literal: bool = False
    ) -> None:
        self.map_size, self.max_cycles, self.cooperative, self.literal = map_size, max_cycles, cooperative, literal
        self.metadata = {"name": "populace_battle"}
        # With these values the engine's reward only reports what happened: 1 for a hit, and its fixed 5 for a kill.
        self.game = battle.parallel_env(
            map_size, step_reward=0, dead_penalty=0, attack_penalty=0, attack_opponent_reward=1
        )
        self.possible_agents, self.agents = self.game.possible_agents, []
        self._observations = spaces.Box(-np.inf, np.inf, (battlefield.SIZE,), np.float32)
        self._actions = spaces.Discrete(len(battlefield.CELL_OF_ACTION))

    def __deepcopy__(self, memo: Any) -> "BattleEnv":
        return BattleEnv(self.map_size, self.max_cycles, self.cooperative, self.literal)

    def observation_space(self, agent: Any) -> Any:
        return self._observations

    def action_space(self, agent: Any) -> Any:
        return self._actions

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        observations = self.reset_arrays(seed)[0]
        return dict(zip(self.agents, observations, strict=True)), {name: {} for name in self.agents}

    def step(self, actions: Mapping[Any, Any]) -> Any:
        seats = list(zip(self.agents, np.flatnonzero(self.alive), strict=True))
        chosen = np.array([actions.get(name, battlefield.STAY) for name in self.possible_agents], np.int32)
        observations, alive, playing, rewards = self.step_arrays(chosen)
        columns = observations, rewards.tolist(), (~alive).tolist(), (alive & ~playing).tolist()
        return *({name: column[seat] for name, seat in seats} for column in columns), {name: {} for name, _ in seats}

    def reset_arrays(self, seed: int | None) -> tuple[np.ndarray, ...]:
        """`reset` for all soldiers at once: observations, who is alive, who will act, and rewards."""
        if seed is not None:
            self.game.seed(seed)
        self.game.env.reset()
        self.game.generate_map()
        self.clock, self.agents = 0, self.possible_agents
        self._survey()
        return self._outcome(np.zeros(len(self.alive), np.int64), np.zeros(len(self.alive)))

    def step_arrays(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """`step` for all soldiers at once. The actions of the dead are passed over."""
        engine, acted, health = self.game.env, self.alive, self.health
        scatter = battlefield.distance_to_friends(self.places, acted, self.map_size)
        for handle, seats in self._armies:
            engine.set_action(handle, actions[seats].astype(np.int32))
        engine.step()
        events = np.zeros(len(acted))
        for handle, seats in self._armies:
            events[seats] = engine.get_reward(handle)
        engine.clear_dead()
        self.clock += 1
        self._survey()

        struck, attacked = events > 0, actions >= len(battlefield.CELLS)
        rewards = STEP + np.where(events >= KILL, KILL, HIT) * struck + MISS * (attacked & ~struck & self.alive)
        rewards += SCATTER * struck * scatter / (1 if self.literal else self.map_size) + HURT * (self.health < health)
        rewards *= acted
        if self.cooperative:
            means = rewards.reshape(2, -1).sum(axis=1) / np.maximum(acted.reshape(2, -1).sum(axis=1), 1)
            rewards = means.repeat(len(acted) // 2) * acted
        return self._outcome(np.digitize(events, [0.5, KILL]), rewards)

    def _survey(self) -> None:
        engine, count = self.game.env, len(self.possible_agents)
        self.places, self.health = np.zeros((count, 2), np.int64), np.zeros(count, np.float32)
        self._armies = [(handle, engine.get_agent_id(handle)) for handle in self.game.handles]
        for handle, seats in self._armies:
            if len(seats):
                views = engine.get_observation(handle)[0]
                self.places[seats], self.health[seats] = engine.get_pos(handle), views[:, 6, 6, 2]
        # The engine lets a soldier live on at a health of exactly 0.
        self.alive = np.zeros(count, bool)
        self.alive[np.concatenate([seats for _, seats in self._armies])] = True
        self.health = np.maximum(self.health, np.float32(1e-3)) * self.alive

    def _outcome(self, blows: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, ...]:
        playing = self.alive & (self.clock < self.max_cycles)
        if len(self.agents) != playing.sum():
            self.agents = [self.possible_agents[seat] for seat in np.flatnonzero(playing)]
        clock = self.clock / self.max_cycles
        seen = battlefield.observe(self.places, self.health, self.alive, blows, self.map_size, clock)
        return seen, self.alive, playing, rewards
