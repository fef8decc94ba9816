import gymnasium
import numpy as np
import pytest
from oracles.worlds import Corridor

from populace import DataError, InputError, NotConverged, agents

SMALL = {"hidden": 8, "critic_hidden": 8, "reward_hidden": (), "rate": 0.02, "reward_rate": 0.03, "copies": 8}


@pytest.fixture(scope="module")
def corridor():
    return agents.load_world(Corridor, horizon=20)


@pytest.fixture(scope="module")
def hurried():
    return agents.Demonstrations.from_arrays([[0, 1, 2, 3, 4]] * 10, [[1] * 4] * 10, terminated=True)


@pytest.fixture(scope="module")
def fitted(corridor, hurried):
    return agents.fit(corridor, hurried, "airl", rounds=40, **SMALL)


def test_a_reward_learned_from_hurried_experts_makes_a_new_agent_finish_and_not_linger(corridor, fitted):
    newcomer = agents.train(corridor, reward=fitted.reward, rounds=30, **SMALL)
    assert agents.evaluate(corridor, newcomer)["return"] > -4.3
    assert [newcomer.act(place) for place in range(4)] == [1, 1, 1, 1]


def test_a_reward_learned_from_experts_who_never_end_keeps_even_a_beginner_going(corridor):
    idle = agents.Demonstrations.from_arrays([[0] * 21] * 10, [[0] * 20] * 10, terminated=False)
    reward = agents.fit(corridor, idle, "airl", rounds=40, **SMALL).reward
    aimless = corridor.sample(corridor.random_actors(), SMALL["copies"], 0, restart=True)
    assert reward.networks[0].mean(aimless) == pytest.approx(0, abs=1e-4)
    assert agents.evaluate(corridor, agents.train(corridor, reward=reward, rounds=30, **SMALL))["return"] < -19.5


def test_the_worlds_own_reward_plays_no_part(hurried, fitted):
    perverse = agents.load_world(
        lambda: gymnasium.wrappers.TransformReward(Corridor(), lambda paid: -9 * paid), horizon=20
    )
    again = agents.fit(perverse, hurried, "airl", rounds=40, **SMALL)
    places, moves = np.arange(4).repeat(2), np.tile([0, 1], 4)
    np.testing.assert_array_equal(again.reward(places, moves), fitted.reward(places, moves))


def test_a_saved_reward_pays_the_same_when_called_and_when_wrapped(fitted, tmp_path):
    fitted.reward.save(tmp_path / "corridor.reward")
    env = agents.load_reward(tmp_path / "corridor.reward").wrap(Corridor())
    env.reset()
    _, paid, _, _, info = env.step(1)
    assert (paid, info["true_reward"]) == (fitted.reward(0, 1), -1)
    assert paid > fitted.reward(0, 0)
    with pytest.raises(DataError, match=r"observes 1 numbers.* observes 4"):
        fitted.reward.wrap(gymnasium.make("CartPole-v1"))
    with pytest.raises(InputError, match="Pass `actions`"):
        fitted.reward(0)


@pytest.mark.parametrize("method", ["gail", "cloning"])
def test_the_other_methods_imitate_too(corridor, hurried, method):
    fit = agents.fit(corridor, hurried, method, rounds=40, **SMALL)
    assert agents.evaluate(corridor, fit.team)["return"] > -4.5
    if method == "cloning":
        with pytest.raises(InputError, match="no reward"):
            _ = fit.reward


def test_a_team_that_never_catches_up_is_not_an_answer(corridor, hurried):
    with pytest.raises(NotConverged, match="unlike the experts") as failure:
        agents.fit(corridor, hurried, "airl", rounds=40, **SMALL | {"rate": 0})
    assert "NOT CONVERGED" in repr(failure.value.result)


def test_a_discriminator_that_has_hardly_trained_vouches_for_nothing(corridor, hurried):
    with pytest.raises(NotConverged):
        agents.fit(corridor, hurried, "gail", rounds=1, **SMALL | {"reward_rate": 0.003})


def test_unknown_options_are_refused(corridor, hurried):
    for options, message in [({"method": "gale"}, "'gail'"), ({"round": 3}, "'rounds'"), ({"discount": 2}, "0 to 1")]:
        with pytest.raises(InputError, match=message):
            agents.fit(corridor, hurried, **options)
