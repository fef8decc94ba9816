"""Quick forms of the studies in benchmarks/studies.py, and the named kinds of error."""

import functools

import numpy as np
import polars as pl
import pytest
from oracles import places, studies
from samples import malware, malware_play

import populace


def fits(study, samples, **options):
    for seed in range(samples):
        table, arguments, truth = study(seed)
        yield populace.fit(populace.read_panel(table), **arguments | options), truth


@pytest.mark.parametrize(
    "study",
    [
        functools.partial(malware, agents=5000, markets=4),
        functools.partial(studies.shocked_counts, passing=0.15),
        functools.partial(studies.shocked_counts, passing=0.05, lasting=0.15),
    ],
    ids=["malware", "passing shocks", "lasting shocks"],
)
def test_default_intervals_hold_the_truth_without_being_inflated(study):
    scores = [
        (model.coefficient(term).estimate - value) / model.coefficient(term).std_error
        for model, truth in fits(study, 20, checks=False)
        for term, value in truth.items()
    ]
    assert np.mean(np.abs(scores) < 1.96) >= 0.9 and np.std(scores) > 0.55


def test_an_unseen_trend_is_not_a_robust_crowd_effect_and_a_true_one_is():
    for model, _ in fits(studies.drifting_appeal, 3):
        item = model.coefficient("log(share)")
        assert item.estimate > 0.05 and not item.robust and "trend" in item.note and item.range[0] < 0.03
    assert all(model.coefficient("log(share)").robust for model, _ in fits(studies.true_crowding, 3))


def test_an_instrument_recovers_the_crowd_effect_under_drift():
    table, arguments, truth = studies.instrumented_crowding(0, markets=12)
    panel = populace.read_panel(table)
    plain = populace.fit(panel, arguments["reward"], crowd="observed", checks=False).coefficient("log(share)")
    found = populace.fit(panel, **arguments, checks=False).coefficient("log(share)")
    assert found.interval[0] < truth["log(share)"] < found.interval[1] and plain.interval[0] > truth["log(share)"]


def test_hidden_tastes_pass_for_a_moving_cost_until_types_are_allowed():
    table, arguments, truth = studies.hidden_tastes(0)
    panel = populace.read_panel(table)
    plain = populace.fit(panel, arguments["reward"]).coefficient("move")
    assert plain.estimate < -0.5 and not plain.robust and "remember" in plain.note
    model = populace.fit(panel, **arguments)
    for term, value in truth.items():
        assert abs(model.coefficient(term).estimate - value) < 3 * model.coefficient(term).std_error < 0.25
    np.testing.assert_allclose(model.details["hidden_type_shares"], [0.6, 0.4], atol=0.02)
    assert model.held_out["model"] < model.held_out["cloning"]
    np.testing.assert_allclose(model.replay, model.to_dict()["observed_flow"], atol=0.03)


def test_cloned_agents_narrow_only_the_textbook_errors(town):
    rows = places.histories(np.random.default_rng(0), town.policy, town.start, 1500).with_columns(family="agent")
    panel = populace.read_panel(pl.concat([rows.with_columns(pl.col("agent") + 10**5 * copy) for copy in range(4)]))

    def error(panel, **options):
        return populace.fit(panel, "C(state) + move", checks=False, **options).coefficient("move").std_error

    alone = error(populace.read_panel(rows), errors="textbook")
    assert error(panel, errors="textbook") == pytest.approx(alone / 2, rel=1e-3)
    assert error(panel, cluster_by="family") == pytest.approx(alone, rel=0.1)
    assert error(panel, cluster_by="family", errors="bootstrap", draws=60) == pytest.approx(alone, rel=0.25)
    assert error(panel, cluster_by=["family", "time"]) >= error(panel, cluster_by="family")


def test_a_small_crowd_that_looks_surer_than_it_is_gets_a_wider_interval():
    game, solution = malware_play()
    panel = populace.read_panel(populace.simulate(game, 1000, seed=5001, policy=solution))
    default, textbook = (
        populace.fit(panel, "state + state*mean(state) + action", game, errors=kind, checks=False).coefficients[1]
        for kind in ("default", "textbook")
    )
    assert default.interval[0] < -0.1 < textbook.interval[0]


def test_a_crowd_term_with_no_best_value_gets_no_number_and_the_others_stand():
    game, solution = malware_play()
    panel = populace.read_panel(populace.simulate(game, 1000, seed=5022, policy=solution))
    model = populace.fit(panel, "state + state*mean(state) + action", game, checks=False)
    crowd, cleaning = model.coefficients[1:]
    assert not crowd.identified and crowd.estimate is None and "no best value" in crowd.note
    assert cleaning.estimate == pytest.approx(-0.5, abs=0.1)
    assert model.predict(bonus="action").undetermined


def test_a_term_with_weak_instruments_is_not_robust():
    table, arguments, _ = studies.instrumented_wage(0)
    wage, shock = arguments["covariates"]
    noisy = shock.with_columns(pl.col("z") + np.random.default_rng(1).normal(0, 3 * shock["z"].std(), shock.height))
    strong, weak = (
        populace.fit(populace.read_panel(table), **arguments | {"covariates": [wage, z]}, checks=False)
        for z in (shock, noisy)
    )
    assert strong.coefficient("wage").robust is None
    assert weak.coefficient("wage").robust is False and "weak" in weak.coefficient("wage").note
