"""Error bars and what-ifs allow for the noise in transitions that come from the file."""

import numpy as np
import polars as pl
import pytest
from oracles import studies

import populace


def fitted(seed, **options):
    table, arguments, _ = studies.skills(seed)
    return populace.fit(populace.read_panel(table), **arguments | options)


def holds(bounds, truth):
    return ((bounds[0] <= truth) & (truth <= bounds[1]))[5:].mean()


def test_intervals_hold_the_true_coefficients_and_the_true_what_if():
    before, after = (studies.skill_world(bonus)[2] for bonus in (0, 0.5))
    scores, held = [], []
    for seed in range(30):
        model = fitted(seed, checks=False)
        scores += [(c.estimate - true) / c.std_error for c, true in zip(model.coefficients, (1, -1.5), strict=True)]
        forecast = model.predict(bonus="0.5 * action", start=0)
        held.append([holds(forecast.flow_interval, after), holds(forecast.change_interval, after - before)])
    assert np.mean(np.abs(scores) < 1.96) >= 0.9 and np.std(scores) > 0.6
    assert (np.mean(held, 0) >= 0.9).all()


def test_a_reward_with_no_formula_allows_for_them_too():
    flow = studies.skill_world()[2]
    assert np.mean([holds(fitted(seed, reward=None).predict(start=0).flow_interval, flow) for seed in range(8)]) > 0.85


def test_textbook_errors_take_them_as_known():
    default, textbook = (fitted(0, errors=kind, checks=False).coefficient("state") for kind in ("default", "textbook"))
    assert default.estimate == textbook.estimate and default.std_error > 1.5 * textbook.std_error


def test_a_carried_column_gives_the_errors_that_it_gives_as_the_state():
    table, arguments, _ = studies.skills(0)
    carried = populace.read_panel(table.with_columns(skill="state", state=pl.lit("here")))
    model = populace.fit(carried, **arguments | {"reward": "skill + action"}, checks=False)
    for found, expected in zip(model.coefficients, fitted(0, checks=False).coefficients, strict=True):
        assert found.std_error == pytest.approx(expected.std_error, rel=0.25)


def test_hidden_types_take_the_noise_in():
    model = fitted(0, hidden_types=2, varying="action", checks=False, strict=False)
    assert model.coefficient("state").std_error > 1.5 * fitted(0, errors="textbook").coefficient("state").std_error


def test_a_saved_model_gives_the_same_intervals(tmp_path):
    model = fitted(0)
    model.save(tmp_path / "skills.model")
    loaded = populace.load_model(tmp_path / "skills.model")
    np.testing.assert_allclose(*(each.predict(bonus="action").change_interval for each in (model, loaded)))


def two_kinds(role, rise):
    """Two groups with one reward, for whom effort pays off with different chances."""
    (first, arguments, _), (second, *_) = studies.skills(0, 3000), studies.skills(1, 3000, rise)
    parts = [
        first.with_columns(pl.lit("a").alias(role)),
        second.with_columns(pl.col("agent") + 3000, pl.lit("b").alias(role)),
    ]
    return pl.concat(parts), arguments


@pytest.mark.parametrize("carried", [False, True], ids=["the state", "a carried column"])
def test_types_that_move_differently_get_their_own_transitions(carried, tmp_path):
    table, arguments = two_kinds("type", 0.6)
    if carried:
        table, arguments["reward"] = table.with_columns(skill="state", state=pl.lit("here")), "skill + action"
    model = populace.fit(populace.read_panel(table), **arguments, checks=False)
    for item, truth in zip(model.coefficients, (1, 1, -1.5, -1.5), strict=True):
        assert abs(item.estimate - truth) < 3 * item.std_error < 0.4 * abs(truth), item
    model.save(tmp_path / "types.model")
    assert populace.load_model(tmp_path / "types.model").predict(bonus="action").change_interval is not None


def test_types_that_move_alike_share_their_transitions():
    table, arguments = two_kinds("type", 0.25)
    assert not any("each type" in note for note in populace.fit(populace.read_panel(table), **arguments).notes)


@pytest.mark.parametrize(("rise", "differ"), [(0.25, False), (0.8, True)])
def test_markets_that_move_differently_are_checked(rise, differ):
    table, arguments = two_kinds("market", rise)
    checks = populace.fit(populace.read_panel(table), **arguments).to_dict()["checks"]
    assert any("transitions of market" in check["check"] and check["estimates"] for check in checks) == differ
