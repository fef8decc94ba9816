import numpy as np
import polars as pl
import pytest
from oracles import places

import populace


def true_equilibrium(town, start, extra=0.0, periods=41):
    """From the last period with choices on, with the wages known then."""
    rewards = town.rewards[np.minimum(5 + np.arange(periods), 6)] + extra
    return places.equilibrium(rewards, start, -0.3, 0.95)


@pytest.fixture(scope="module")
def forecast(town):
    return town.model.predict(bonus="0.4 * (state == 3)", money="wage", elasticity="wage")


def test_a_bonus_moves_the_crowd_as_it_does_in_the_true_world(town, forecast):
    start, bonus = places.flow(town.start, town.policy)[5], 0.4 * np.eye(5)[3, :, None]
    before, after = true_equilibrium(town, start), true_equilibrium(town, start, bonus)
    assert forecast.times == tuple(range(5, 16)) and not forecast.other_equilibria
    np.testing.assert_allclose(forecast.baseline_flow, places.flow(start, before)[:11], atol=1e-4)
    np.testing.assert_allclose(forecast.flow, places.flow(start, after)[:11], atol=1e-4)
    np.testing.assert_allclose(forecast.policy, after[:10], atol=1e-4)
    np.testing.assert_allclose(forecast.long_run["flow"], places.flow(start, after)[25], atol=1e-4)
    change = forecast.flow - forecast.baseline_flow
    assert (forecast.change_range[0] <= change).all() and (change <= forecast.change_range[1]).all()
    assert np.argmax(forecast.gains["by_state"]) == 3


def test_a_bonus_for_all_is_worth_its_present_value_in_money(town):
    found = town.model.predict(bonus="0.1", money="wage")
    np.testing.assert_allclose(found.gains["by_state"], 0.1 / (1 - 0.95) / 0.5, rtol=1e-3)
    assert any("Nobody's choices change" in note for note in found.notes)


def test_new_covariates_last_and_match_the_elasticity(town, forecast):
    raised = town.wages.filter((pl.col("state") == 1) & (pl.col("time") >= 5)).with_columns(pl.col("wage") * 1.001)
    found = town.model.predict(covariates=raised)
    response = (found.flow[:, 1] / found.baseline_flow[:, 1] - 1) / 0.001
    assert response[[1, -1]] == pytest.approx([forecast.elasticities[end][1] for end in ("first", "last")], rel=2e-3)
    np.testing.assert_allclose(town.model.predict(covariates=town.wages).flow, forecast.baseline_flow, atol=1e-9)


def test_a_replay_from_the_first_period_is_the_observed_crowd(town):
    found = town.model.predict(start=0)
    np.testing.assert_allclose(found.flow, places.flow(town.start, town.policy)[:6], atol=1e-5)


def test_intervals_are_as_wide_as_forecasts_vary_between_samples(town):
    ends, widths, policy = [], [], places.policies(town.rewards, 0.95)[:-1]
    for seed in range(30):
        table = places.counts(np.random.default_rng(seed), policy, town.start, 5000)
        options = {"covariates": town.wages, "checks": False, "errors": "textbook"}
        model = populace.fit(populace.read_panel(table), "C(state) + move + wage", **options)
        found = model.predict(covariates=pl.DataFrame({"state": [2], "wage": [2.0]}))
        ends.append((found.flow - found.baseline_flow)[-1, 2])
        widths.append(np.ptp(found.change_interval[:, -1, 2]))
    assert np.mean(widths) / (2 * 1.96) == pytest.approx(np.std(ends), rel=0.3)


def test_a_what_if_on_a_term_that_was_not_learned_gets_no_interval(town):
    fixed = places.table(town.wage[0], "state", name="wage")
    model = populace.fit(populace.read_panel(town.counts), "C(state) + move + wage", covariates=fixed, checks=False)
    found = model.predict(covariates=pl.DataFrame({"state": [2], "wage": [2.0]}))
    assert found.change_interval is None and "choices cannot reveal" in found.finding
    assert model.predict(bonus="state == 2").change_interval is not None


def test_several_equilibria_are_reported():
    def herd(pull):
        return populace.Game(
            initial=[0.55, 0.45], actions=2, horizon=6, discount=0.9, transition=populace.Moves(),
            reward=lambda t, crowd: pull * crowd[:, None] - 0.5 * (1 - np.eye(2)),
        )  # fmt: skip

    panel = populace.read_panel(populace.simulate(herd(0.5), 20_000))
    model = populace.fit(panel, "move", herd(0.5), checks=False)
    assert not model.predict(bonus="0.5 * share").other_equilibria
    found = model.predict(bonus="5 * share")
    assert any("Several equilibria" in note for note in found.notes)
    assert {int(flow[-1].argmax()) for flow in [found.flow, *found.other_equilibria]} == {0, 1}
