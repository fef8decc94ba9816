import numpy as np
import polars as pl
import pytest
from oracles import free_form, places
from scipy.stats import multivariate_normal

import populace
from populace.inverse.free_form.averaging import posterior


def test_a_large_sample_gives_the_true_what_ifs(world):
    model = world.model("averaging")
    bonus = 0.7 * (np.arange(4) == 2)[:, None]
    np.testing.assert_allclose(model.predict().policy, world.policy, atol=1e-3)
    np.testing.assert_allclose(model.predict(game=world.make(world.other)).flow, world.play(world.other)[1], atol=0.01)
    paid = model.predict(bonus="0.7 * (state == 2)")
    np.testing.assert_allclose(paid.flow, world.play(table=world.table + bonus)[1], atol=0.01)
    assert populace.judge(model, world.game).reward_distance < 0.005


def test_a_small_sample_beats_cloning_under_new_dynamics_and_is_less_sure(world):
    panel = populace.read_panel(free_form.counted(world.policy, world.flow, 2000))
    small, cloned = (populace.fit(panel, game=world.game, method=method) for method in (None, "cloning"))
    changed, truth = world.make(world.other), world.play(world.other)[0]
    errors = [populace.deviation(truth, model.predict(game=changed).policy) for model in (small, cloned)]
    assert errors[0] < errors[1] / 5
    assert small.held_out["model"] < small.held_out["uniform"]
    widths = [np.ptp(each.predict().flow_interval, axis=0).mean() for each in (small, world.model("averaging"))]
    assert widths[0] > 20 * widths[1] > 0


def test_choices_made_at_random_give_no_reward(world):
    uniform = np.full_like(world.policy, 0.5)
    flow = places.flow(world.start, [world.moves.mean(1)] * len(uniform))
    model = populace.fit(populace.read_panel(free_form.counted(uniform, flow, 1000)), game=world.game)
    assert np.abs(model.predict().policy - 0.5).max() < 0.02
    assert "No part of a reward stands out" in model.finding


def test_moves_with_no_game_and_no_last_period_show_the_cost_of_moving():
    start, appeal = np.array([0.5, 0.3, 0.2]), np.array([0, 0.1, 0.3])
    policy = places.policies(places.plain_rewards(appeal, -2, 5), 0.95)[:-1]
    counts = places.counts(np.random.default_rng(0), policy, start, 10**7).drop("market")
    model = populace.fit(populace.read_panel(counts.with_columns(pl.col("state", "next").replace_strict(_NAMES))))
    reward = np.array(model.to_dict()["reward"]["mean"])[0]
    assert reward[0, 1] + reward[1, 0] - reward[0, 0] - reward[1, 1] == pytest.approx(-4, abs=0.02)
    assert "'moving'" in model.finding
    np.testing.assert_allclose(model.predict(start=0, steps=4).policy, policy[:4], atol=2e-3)


_NAMES = {0: "a", 1: "b", 2: "c"}


def test_it_says_where_the_data_never_went(world):
    seen = world.counts.filter(pl.col("state") != 3, (pl.col("state") != 1) | (pl.col("action") == 0))
    model = populace.fit(populace.read_panel(seen), game=world.game, method="cloning")
    assert model.to_dict()["unseen"] == {"states": [3], "pairs": [[1, 1]], "pair_count": 1}
    assert any("where nobody was seen" in note for note in model.predict().notes)
    far = world.model("averaging").predict(bonus="9 * (state == 0)")
    assert any("unlike any in the data" in note for note in far.notes)


def test_the_sampler_finds_a_parts_chance_as_summing_over_its_scales_does():
    noise, estimate, chance = np.array([[0.04, 0.01], [0.01, 0.09]]), np.array([0.45, -0.2]), 0.3
    prior = np.append(1 - chance, chance * posterior._SCALE_CHANCES)
    spreads = [noise + scale**2 * np.eye(2) for scale in posterior.SCALES]
    odds = prior * [multivariate_normal(cov=spread).pdf(estimate) for spread in spreads]
    means = [scale**2 * np.linalg.solve(s, estimate) for scale, s in zip(posterior.SCALES, spreads, strict=True)]

    part = posterior.Prior(np.arange(2), chance, np.zeros(2), False)
    found = posterior.Posterior([part], np.linalg.inv(noise), np.linalg.solve(noise, estimate))
    scales = found.sample_scales(np.zeros(1), 3000, np.random.default_rng(0))
    assert (scales > 0).mean() == pytest.approx(1 - odds[0] / odds.sum(), abs=0.04)
    np.testing.assert_allclose(found.mean(scales), odds @ means / odds.sum(), atol=0.02)
