from importlib import import_module

import jax
import numpy as np
import pytest

from populace import InputError
from populace.worlds import load_world
from populace.worlds.particles import Particles

PEERS = {"navigation": "simple_spread", "communication": "simple_speaker_listener", "keep-away": "simple_push"}


def state_of(env, movers):
    world = env.unwrapped.world
    goal = getattr(world.agents[0], "_goal_b", None) or getattr(world.agents[0], "_goal_a", world.landmarks[0])
    positions = np.array([agent.state.p_pos for agent in world.agents[-movers:]])
    landmarks = np.array([landmark.state.p_pos for landmark in world.landmarks])
    return Particles(
        positions, np.zeros_like(positions), landmarks, np.array(world.landmarks.index(goal)), np.array(-1)
    )


@pytest.mark.parametrize("name", PEERS)
def test_the_world_matches_mpe2_step_for_step(name):
    pytest.importorskip("mpe2")
    env = import_module(f"mpe2.{PEERS[name]}.{PEERS[name]}").parallel_env(max_cycles=50)
    world, rng, touches = load_world(name), np.random.default_rng(0), 0

    @jax.jit
    def advance(state, actions):
        state, rewards = world.step(state, actions, None)
        return state, rewards, world.observe(state)

    for episode in range(4):
        env.reset(seed=episode)
        for agent in env.unwrapped.world.agents:
            agent.state.p_pos *= 0.1  # Close together, so that they collide.
        state = state_of(env, world.movers)
        while env.agents:
            actions = [rng.integers(role.actions, size=len(role.agents)) for role in world.roles]
            seen, paid, *_ = env.step(dict(zip(env.possible_agents, np.concatenate(actions), strict=True)))
            with jax.enable_x64(True):
                state, rewards, scene = jax.device_get(advance(state, actions))
            touches += np.linalg.norm(state.positions[0] - state.positions[-1]) < world.contact
            for role, sight, reward in zip(world.roles, scene, rewards, strict=True):
                np.testing.assert_allclose(sight.observations, [seen[agent] for agent in role.agents], atol=1e-5)
                np.testing.assert_allclose(reward, [paid[agent] for agent in role.agents], atol=1e-5)
    assert touches or name == "communication"


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("navigaton", {}, "Did you mean 'navigation'"),
        ("navigation", {"dampin": 0.1}, "Did you mean 'damping'"),
        ("navigation", {"horizon": 0}, "whole number"),
        ("CartPole-v1", {"colour": 1}, "colour"),
        ("missing.py:make", {}, "no file"),
        ("no_such.module", {}, "No module"),
    ],
)
def test_a_world_that_cannot_be_made_is_refused(name, parameters, message):
    with pytest.raises(InputError, match=message):
        load_world(name, **parameters)
