import sys

import numpy as np
import pytest

from populace import InputError, agents
from populace.worlds import load_world
from populace.worlds.battlefield import CELL, CELL_OF_ACTION, CELLS, OWN, STAY

pytest.importorskip("magent2")


def cell(observation, k, name):
    return observation[len(OWN) + k * len(CELL) + CELL.index(name)]


def duel(**parameters):
    """A small battle in which red_0 has walked up to an enemy, and the action that attacks it."""
    env = load_world("battle", map_size=20, **parameters).environment()
    seen, _ = env.reset(seed=0)
    me = env.possible_agents[np.argmax(env.places[: len(env.places) // 2, 0])]
    while not (attacks := [a for a in range(13, 21) if cell(seen[me], CELL_OF_ACTION[a], "enemy")]):
        free = [k for k in range(13) if not cell(seen[me], k, "enemy") + cell(seen[me], k, "blocked")]
        move, before = max(free, key=lambda k: cell(seen[me], k, "advance")), env.places[env.agents.index(me)]
        seen, *_ = env.step({me: move})
        np.testing.assert_array_equal(env.places[env.agents.index(me)], before + CELLS[move])
    return env, me, attacks[0]


@pytest.mark.parametrize(("literal", "unit"), [(False, 20), (True, 1)])
def test_rewards_are_those_of_the_thesis(literal, unit):
    env, me, attack = duel(literal=literal)
    seat, half = env.agents.index(me), len(env.agents) // 2
    victim = env.agents[(env.places == env.places[seat] + CELLS[CELL_OF_ACTION[attack]]).all(axis=1).argmax()]
    scatter = 0.1 * np.abs(env.places[:half] - env.places[seat]).sum() / (half - 1) / unit
    for blow in range(1, 7):  # Health is 10, a blow takes 2, and a step heals 0.1.
        seen, rewards, ended, _, _ = env.step({me: attack, "red_1": 13})
        assert rewards[me] == pytest.approx(-0.005 + (5 if blow == 6 else 0.2) - scatter)
        assert (rewards[victim], rewards["red_1"], rewards["red_2"]) == pytest.approx((-1.005, -0.105, -0.005))
        assert [seen[me][OWN.index(name)] for name in ("landed", "felled")] == [1, blow == 6]
        assert not seen["red_1"][OWN.index("landed")]
        assert ended[victim] == (blow == 6) == (victim not in env.agents)


def test_the_cooperative_form_pays_the_sides_mean():
    (mixed, me, attack), (shared, _, _) = duel(), duel(cooperative=True)
    own, pooled = mixed.step({me: attack})[1], shared.step({me: attack})[1]
    for side in ("red", "blue"):
        assert pooled[f"{side}_3"] == pytest.approx(np.mean([own[name] for name in own if name.startswith(side)]))


def test_an_observation_agrees_with_magent2s_own_view():
    env, rng = load_world("battle", map_size=20).environment(), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(40):
        seen, *_ = env.step({name: rng.integers(21) for name in env.agents})
    views = np.concatenate([env.game.env.get_observation(handle)[0] for handle in env.game.handles])
    for name, view, place in zip(env.agents, views, env.places[env.alive], strict=True):
        for k, (x, y) in enumerate(CELLS):
            wall, friend, _, enemy, health = view[6 + y, 6 + x]
            wall = wall + (not np.isin(place + CELLS[k], range(20)).all())  # The engine shows nothing past its wall.
            assert [cell(seen[name], k, part) for part in CELL[:3]] == pytest.approx([wall or friend, enemy, health])
        assert cell(seen[name], STAY, "friend_density") == pytest.approx(view[3:10, 3:10, 1].sum() / 10)


def test_the_armies_have_the_sizes_of_the_thesis_and_a_rush_beats_standing_still():
    assert [len(load_world("battle", map_size=size).roles[0].agents) for size in (40, 45)] == [128, 162]
    scores = agents.evaluate(load_world("battle", map_size=20), "rush", against="still", episodes=2)
    assert scores["win_rate"] == 1
    assert scores["return"] > 5


def test_the_pettingzoo_adaptor_sees_the_same_battle():
    world = load_world("battle", map_size=20, horizon=30)
    (steps,) = world.play(world.scripted_actors()["rush"], 1, 0)
    direct, adapted = world.make(), load_world(world.environment).make()
    direct.reset(0), adapted.reset(0)
    for actions in steps.actions[:, 0]:
        (ours,), sides = direct.step([actions]), adapted.step(np.split(actions, 2))
        for part, *halves in zip(ours, *sides, strict=True):
            np.testing.assert_allclose(part, np.concatenate(halves), rtol=1e-6)
    assert not ours.present.all()


def test_without_magent2_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "populace.worlds.battle_env", None)
    with pytest.raises(InputError, match=r"pip install .*\[battle\]"):
        load_world("battle")
