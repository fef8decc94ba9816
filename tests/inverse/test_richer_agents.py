import itertools

import numpy as np
import polars as pl
import pytest
from oracles import places
from scipy.special import softmax

import populace


def recovered(model, truth, sharper_than):
    for item, value in zip(model.coefficients, truth, strict=True):
        assert abs(item.estimate - value) < 3.5 * item.std_error, item
        assert item.std_error < sharper_than


def whole_lives(rng, agents, worth, periods, first_agent=0):
    """With certain moves and no discount, a life's chance is the softmax of its total reward. All start in place 0."""
    lives = [(0, *plan) for plan in itertools.product(range(3), repeat=periods)]
    chosen = rng.choice(len(lives), agents, p=softmax([worth(life) for life in lives]))
    agent, time = np.indices((agents, periods + 1))
    return pl.DataFrame(
        {"agent": agent.ravel() + first_agent, "time": time.ravel(), "state": np.array(lives)[chosen].ravel()}
    )


def test_duration_experience_and_a_trait_in_a_life_that_ends():
    def worth(life, keen):
        total, spell = 0.0, 0
        for time, (place, after) in enumerate(itertools.pairwise(life)):
            spell = spell + 1 if time and life[time - 1] == place else 1
            total += (after != place) * (-1 - 0.5 * np.log(spell)) + 0.3 * (after == 2) * life[:time].count(1)
            total += 0.4 * keen * (after == 1)
        return total

    rng = np.random.default_rng(0)
    tables = [
        whole_lives(rng, 8000, lambda life, k=k: worth(life, k), 5, 10**5 * k).with_columns(keen=k) for k in (0, 1)
    ]
    formula = "move + move*log(duration) + (action == 2)*experience(1) + keen*(action == 1)"
    model = populace.fit(populace.read_panel(pl.concat(tables)), formula, horizon=5, discount=1)
    recovered(model, [-1, -0.5, 0.3, 0.4], 0.03)
    assert not any("remember" in item.note for item in model.coefficients)
    np.testing.assert_allclose(model.predict(start=0).flow, model.to_dict()["observed_flow"], atol=0.015)


def test_age_is_apart_from_calendar_time():
    def worth(life):
        return sum(
            0.5 * (place == 1) - (after != place) * (1 + 0.2 * age)
            for age, (place, after) in enumerate(itertools.pairwise(life))
        )

    rng = np.random.default_rng(1)
    cohorts = [
        whole_lives(rng, 5000, worth, 5, 10**5 * born).with_columns(
            years=pl.col("time") + 20, time=pl.col("time") + born
        )
        for born in range(3)
    ]
    panel = populace.read_panel(pl.concat(cohorts), where="years < 25")
    model = populace.fit(
        panel, "(state == 1) + move + move*(years - 20)", age="years", horizon=5, discount=1, checks=False
    )
    recovered(model, [0.5, -1, -0.2], 0.06)


def test_a_column_that_changes_with_choices_becomes_part_of_the_state():
    def worth(life):
        return sum(
            0.3 * (after == 2) * life[: time + 1].count(1) - (after != life[time])
            for time, after in enumerate(life[1:])
        )

    rows = whole_lives(np.random.default_rng(2), 15_000, worth, 5)
    rows = rows.with_columns(skill=(pl.col("state") == 1).cum_sum().over("agent"))
    model = populace.fit(populace.read_panel(rows), "move + (action == 2)*skill", horizon=5, discount=1, checks=False)
    recovered(model, [-1, 0.3], 0.02)


def test_closed_options_a_state_of_two_columns_and_a_covariate_inside_the_panel():
    regions, sectors, pay = np.repeat([0, 1], 2), np.tile([0, 1], 2), np.array([0.0, 0.5, 0.2, 0.9])
    rewards = np.tile(
        0.6 * pay[:, None] - 2.0 * (regions[:, None] != regions) - (sectors[:, None] != sectors), (7, 1, 1)
    )
    rewards[:3, :, 3] = -np.inf
    rows = places.histories(
        np.random.default_rng(3), places.policies(rewards, 0.95)[:-1], np.array([0.4, 0.3, 0.3, 0]), 9000
    )
    state = rows["state"].to_numpy()
    rows = rows.with_columns(region=np.array(["north", "south"])[regions[state]], sector=sectors[state], pay=pay[state])
    panel = populace.read_panel(rows.drop("state"), state=["region", "sector"])
    formula = "pay + (region != next_region) + (sector != next_sector)"
    model = populace.fit(panel, formula, available="time >= 3 or action != 'south / 1'", checks=False)
    recovered(model, [0.6, -2, -1], 0.03)
    assert not model.replay[:4, 3].any()
    with pytest.raises(populace.DataError, match=r"time 3.*--available"):
        populace.fit(panel, formula, available="time >= 4 or action != 'south / 1'")


@pytest.mark.parametrize("expectations", ["foresight", "today"])
def test_expectations_and_the_discount_are_recovered(town, expectations):
    policy = places.policies(town.rewards, 0.8, today=expectations == "today")[:-1]
    panel = populace.read_panel(places.counts(np.random.default_rng(4), policy, town.start, 10**10))
    discount = "estimate" if expectations == "foresight" else 0.8
    options = {"covariates": town.wages, "expectations": expectations, "discount": discount, "checks": False}
    model = populace.fit(panel, "C(state) + move + wage", **options)
    recovered(model, [*town.appeal[1:], -2, 0.5], 1e-3)
    assert model.discount == pytest.approx(0.8, abs=1e-3)
    assert model.predict(bonus="state == 1").change_interval is not None


def test_a_discount_that_the_data_cannot_tell_is_said_to_be_so(town):
    policy = places.policies(places.plain_rewards(town.appeal, -2, 6), 0.8)[:-1]
    panel = populace.read_panel(places.counts(np.random.default_rng(5), policy, town.start, 10**5))
    model = populace.fit(panel, "C(state) + move", discount="estimate", checks=False)
    assert not model.details["discount_estimate"]["identified"] and "cannot tell the discount" in str(model)
    assert model.coefficient("move").estimate == pytest.approx(-2, abs=0.02)


def test_dates_set_the_default_discount_by_the_year(town):
    monthly = town.counts.with_columns(time=pl.date(2020, pl.col("time") + 1, 1))
    assert populace.fit(populace.read_panel(monthly), "move", checks=False).discount == pytest.approx(0.95 ** (1 / 12))


@pytest.mark.parametrize("unseen", [0, 40], ids=["from the start", "in mid-spell"])
def test_spells_that_began_before_the_panel_overturn_a_duration_term(unseen):
    """Agents leave with odds of 1 / (2 duration). Those first seen in mid-spell pass for newcomers who rarely leave."""
    rng, state, duration, frames = np.random.default_rng(0), np.arange(3000) % 2, np.ones(3000), []
    for time in range(unseen + 8):
        frames.append(pl.DataFrame({"agent": np.arange(3000), "time": time, "state": state}))
        moves = rng.random(3000) < 1 / (1 + 2 * duration)
        state, duration = state ^ moves, np.where(moves, 1, duration + 1)
    model = populace.fit(populace.read_panel(pl.concat(frames[unseen:])), "move + move*log(duration)", discount=0)
    [later] = (check["estimates"] for check in model.to_dict()["checks"] if "first spell" in check["check"])
    np.testing.assert_allclose(later, [-np.log(2), -1], atol=0.2)
    assert ("first spell" in model.coefficient("move").note) == bool(unseen)
