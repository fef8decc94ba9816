import numpy as np
import polars as pl
import pytest
from oracles import free_form, places
from scipy.optimize import minimize_scalar
from scipy.special import expit

import populace

FORMULA = "C(state) + action + share"


def test_mf_airl_recovers_the_reward_up_to_shaping(world):
    model = world.model("mf-airl")
    np.testing.assert_allclose(model.predict().policy, world.policy, atol=0.01)
    assert populace.judge(model, world.game).reward_distance < 0.02


def test_mfirl_recovers_the_best_actions(world):
    clear = np.abs(world.policy[..., 0] - 0.5) > 0.05
    assert (world.model("mfirl").predict().policy.argmax(-1) == world.policy.argmax(-1))[clear].all()


def test_plirl_recovers_a_social_optimum(world):
    best, selfish = populace.solve(world.game, social=True), populace.solve(world.game, temperature=1.0)
    panel = populace.read_panel(free_form.counted(best.policy, best.flow, 10**6))
    forecast = populace.fit(panel, game=world.game, method="plirl").predict()
    reached = populace.evaluate(world.game, forecast.policy).expected_return
    assert best.expected_return - reached < 0.05 * (best.expected_return - selfish.expected_return)


@pytest.mark.parametrize("chosen", [1.0, expit(1)])
def test_mfirl_maximises_the_margin_of_a_one_step_game(chosen):
    """The margin at a gap d is (chosen - sigmoid(d)) d: 1.28 for Nash experts, 0.48 for soft ones at a gap of 1."""
    expected = minimize_scalar(lambda gap: (expit(gap) - chosen) * gap, bounds=(0, 5)).x
    game = populace.Game(initial=[1.0], actions=2, horizon=1, reward=np.zeros((1, 2)), transition=np.ones((1, 2, 1)))
    counts = pl.DataFrame({"time": 0, "state": 0, "action": [0, 1], "count": [1e6 * (1 - chosen), 1e6 * chosen]})
    model = populace.fit(
        populace.read_panel(counts.with_columns(pl.col("count").round())), "action", game, method="mfirl"
    )
    assert model.coefficient("action").estimate == pytest.approx(expected, abs=0.01)


@pytest.fixture(scope="module")
def plain(world):
    """A game whose reward is FORMULA, and a function that fits its counts."""
    table, effect = np.array([0, 0.5, -0.3, 0.8])[:, None] + [0, -0.4], -1.5 * np.eye(4)
    policy, flow = free_form.soft_play(world.start, table, effect, world.moves, 12, 0.9)
    panel = populace.read_panel(free_form.counted(policy, flow, 10**9))

    def estimates(formula=FORMULA, **options):
        return [item.estimate for item in populace.fit(panel, formula, **options).coefficients]

    return estimates


def test_mf_airl_recovers_a_formula_from_a_game_from_samples_of_it_and_from_a_simulator(world, plain):
    def simulator(time, states, actions, crowd, rng):
        assert 0 <= time < 12
        assert crowd.sum() == pytest.approx(1)
        return places.draw(rng, world.moves[states, actions])

    truth = [0.5, -0.3, 0.8, -0.4, -1.5]
    assert plain(game=world.game, method="mf-airl") == pytest.approx(truth, abs=0.02)
    assert plain(game=world.game, method="mf-airl", samples=10**6) == pytest.approx(truth, abs=0.05)
    simulated = plain(method="mf-airl", simulator=simulator, samples=20_000, horizon=12, discount=0.9)
    assert simulated == pytest.approx(truth, abs=0.15)


def test_mfirl_sampled_and_truncated_reach_the_exact_margins_maximum(world, plain):
    options = {"formula": "C(state) + action", "game": world.game, "method": "mfirl"}
    exact = plain(**options)
    assert plain(**options, lookahead=2) == pytest.approx(exact, abs=0.03)
    assert plain(**options, samples=10**5) == pytest.approx(exact, abs=0.02)
    assert plain(**options, samples=2) != pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize(("method", "tolerance"), [("mf-airl", 0.01), ("plirl", 0.01), ("mfirl", None)])
def test_agents_with_no_last_period(method, tolerance):
    """With no crowd effect a planner chooses as the agents do. MFIRL keeps the signs and the order."""
    policy = places.policies(places.plain_rewards(np.array([0, 0.1, 0.3]), -2, 3), 0.95)[:-1]
    counts = places.counts(np.random.default_rng(0), policy, np.array([0.5, 0.3, 0.2]), 10**9).drop("market")
    model = populace.fit(populace.read_panel(counts), "C(state) + move + time", method=method)
    second, third, move, time = (item.estimate for item in model.coefficients)
    assert move < 0 < second < third
    assert tolerance is None or [second, third, move] == pytest.approx([0.1, 0.3, -2], abs=tolerance)
    assert time is None


@pytest.mark.parametrize("method", ["averaging", "mf-airl"])
def test_types_with_their_own_rewards_in_a_crowd_of_choices(world, method):
    tastes = np.array([[0, 1.0], [0, -1.0]])[:, None]
    game = populace.Game(
        initial=world.start, actions=2, horizon=4, types=2, crowd="choices", transition=world.moves,
        reward=lambda _, crowd: tastes + world.table - 2 * crowd.sum((0, 1)) / 2,
    )  # fmt: skip
    experts = populace.solve(game, temperature=1.0)
    tables = [free_form.counted(experts.policy[:, kind], experts.flow[:, kind], 10**6) for kind in range(2)]
    panel = populace.read_panel(pl.concat(table.with_columns(type=kind) for kind, table in enumerate(tables)))
    model = populace.fit(panel, game=game, method=method)
    judged = populace.judge(model, game, experts=experts)
    assert judged.policy_deviation < 0.01 * judged.uniform.policy_deviation
    crowd = experts.flow[1, ..., None] * experts.policy[1]
    assert not np.allclose(model.reward_function()(1, crowd), model.reward_function()(1, crowd[..., ::-1]))


def test_a_diverging_run_stops_with_a_message(world):
    with pytest.raises(populace.NotConverged, match="diverged") as failure:
        populace.fit(world.panel, game=world.game, method="mf-airl", rate=1e6, strict=False)
    assert failure.value.result is None


def test_steps_too_few_to_leave_the_constant_reward_are_not_an_answer(world):
    with pytest.raises(populace.NotConverged, match="more training") as failure:
        populace.fit(world.panel, game=world.game, method="mfirl", steps=5, rate=1e-6)
    assert "DID NOT CONVERGE" in str(failure.value.result)
