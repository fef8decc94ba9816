import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from oracles.worlds import Leavers

from populace import InputError, agents
from populace.learning.steps import episode_returns
from populace.worlds import load_world


class Awkward(gymnasium.Env):
    """Nested observations, and an action of two parts that do not count from 0."""

    observation_space = spaces.Dict({"place": spaces.Discrete(4), "last": spaces.Box(-9, 9, (2,))})
    action_space = spaces.MultiDiscrete([2, 3], start=[5, -1])

    def reset(self, seed=None, options=None):
        self.place = 0
        return {"place": 0, "last": np.zeros(2, np.float32)}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place += 1
        return {"place": self.place, "last": action.astype(np.float32)}, 1.0, self.place == 3, False, {}


def test_nested_spaces_are_recorded_in_the_environments_own_terms():
    track = agents.record(Awkward(), "random", 30).tracks["agent"]
    np.testing.assert_array_equal(track.observations[:, 2], np.tile([0, 1, 2, 3], 30))
    np.testing.assert_array_equal(track.actions[track.has_action], track.observations[track.step > 0, :2])
    assert len(np.unique(track.actions[track.has_action], axis=0)) == 6
    np.testing.assert_array_equal(track.terminated, track.step == 3)


def test_agents_that_leave_stop_acting_and_a_time_limit_is_not_an_end():
    world = load_world(Leavers)
    (steps,) = world.play(world.random_actors(), 70, 0)
    np.testing.assert_array_equal(steps.acted.sum(axis=0), np.tile([1, 2, 4], (70, 1)))
    np.testing.assert_array_equal((steps.acted & ~steps.present[1:]).any(axis=0), np.tile([1, 1, 0], (70, 1)))
    np.testing.assert_allclose(episode_returns(steps), 7 / 3)


def test_a_training_round_spends_one_row_between_episodes():
    world = load_world(Leavers)
    (steps,) = world.sample(world.random_actors(), 1, 0, restart=True)
    np.testing.assert_array_equal(steps.acted[:10, 0, 2], [1, 1, 1, 1, 0] * 2)
    np.testing.assert_array_equal(steps.observations[:10, 0, 2, 0], [0, 1, 2, 3, 4] * 2)


def test_sharing_is_by_name_and_can_be_turned_off():
    assert [role.agents for role in load_world(Leavers).roles] == [("walker_0", "walker_1", "walker_2")]
    assert [role.name for role in load_world(Leavers, shared=False).roles] == ["walker_0", "walker_1", "walker_2"]


def test_what_is_not_one_parallel_environment_is_refused():
    spread = pytest.importorskip("mpe2.simple_spread.simple_spread")
    with pytest.raises(InputError, match="parallel_env"):
        load_world(spread.env())
    with pytest.raises(InputError, match="not a vector"):
        load_world(gymnasium.make_vec("CartPole-v1", 2))


def test_a_change_that_copies_would_lose_is_refused():
    env = pytest.importorskip("mpe2.simple_spread.simple_spread").parallel_env()
    assert load_world(env).limit == 25
    env.unwrapped.world.damping = 0.1
    with pytest.raises(InputError, match="plays differently"):
        load_world(env)
