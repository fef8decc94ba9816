import numpy as np
import pytest

import populace


def test_deviation_sums_the_divergence_over_periods_and_states():
    true, learned = np.array([[[1.0, 0.0], [0.5, 0.5]]]), np.array([[[0.5, 0.5], [0.25, 0.75]]])
    assert populace.deviation(true, learned) == pytest.approx(np.log(2) + 0.5 * np.log(4 / 3))


def test_the_distance_ignores_shaping_and_scale_and_nothing_else(world):
    potential, level = np.array([3.0, -1, 0.5, 2]), np.arange(4.0)

    def distance(reward):
        return populace.reward_distance(world.game, world.game.replace(reward=reward))

    def true(crowd):
        return world.table + (world.effect @ crowd)[:, None]

    def shaped(t, crowd):
        return 3 * true(crowd) + (t < 11) * 0.9 * world.moves @ potential - potential[:, None] + t + crowd @ level

    assert distance(shaped) == pytest.approx(0, abs=1e-9)
    assert distance(lambda _, crowd: -true(crowd)) == pytest.approx(1)
    assert 0.05 < distance(lambda _, crowd: true(crowd) + np.array([0, 0.5])) < 1
    assert distance(np.ones((4, 2))) is None


def test_a_judgement_agrees_with_the_oracle(world):
    model, changed = world.model("cloning"), world.make(world.other)
    judged, (policy, _) = populace.judge(model, changed), world.play(world.other)
    assert judged.policy_deviation == pytest.approx((policy * np.log(policy / world.policy)).sum(), rel=0.01)
    assert judged.uniform.policy_deviation == pytest.approx((policy * np.log(2 * policy)).sum(), rel=1e-5)
    assert judged.reward_distance is None
    assert judged.to_dict()["uniform"]["flow_deviation"] > 0
    assert "experts" in str(judged)


@pytest.mark.parametrize("method", ["averaging", "mf-airl"])
def test_the_table_and_the_function_are_the_reward_that_predicts(world, method):
    model = world.model(method)
    table, reward, forecast = model.reward_table(), model.reward_function(), model.predict()
    assert table.columns[:4] == ["time", "state", "action", "reward"]
    np.testing.assert_allclose(table.filter(time=3)["reward"], reward(3, forecast.flow[3]).ravel(), atol=1e-8)
    solved = populace.solve(world.game.replace(reward=reward, initial=forecast.flow[0]), temperature=1.0)
    np.testing.assert_allclose(solved.policy, forecast.policy, atol=1e-6)
    with pytest.raises(populace.InputError, match="shares of states"):
        reward(0, [0.5, 0.5])
