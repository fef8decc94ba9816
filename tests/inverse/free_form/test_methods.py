import json

import numpy as np
import polars as pl
import pytest

import populace
from populace.experiments import mean_field

METHODS = ["averaging", "mf-airl", "mfirl", "plirl", "cloning"]


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_predicts_as_it_did(world, method, tmp_path):
    model = world.model(method)
    model.save(tmp_path / "model")
    loaded, changed = populace.load_model(tmp_path / "model"), world.make(world.other)
    before, after = (each.predict(game=changed) for each in (model, loaded))
    np.testing.assert_allclose(after.flow, before.flow, atol=1e-9)
    assert np.abs(before.flow - before.baseline_flow).max() > 0.05
    assert json.loads(json.dumps(loaded.to_dict(), allow_nan=False))["held_out"] == model.held_out
    assert str(loaded) == str(model)


@pytest.mark.parametrize("method", METHODS[:-1])
def test_a_bonus_draws_the_crowd(world, method):
    forecast = world.model(method).predict(bonus="action")
    assert forecast.policy[..., 1].mean() > forecast.baseline_policy[..., 1].mean() + 0.05
    assert (forecast.gains is None) == (method == "plirl")


def test_a_clone_keeps_its_policy_and_refuses_what_needs_a_reward(world):
    model = world.model("cloning")
    forecast = model.predict(game=world.make(world.other))
    np.testing.assert_allclose(forecast.policy, world.policy, atol=2e-3)
    assert forecast.gains is None
    asks = [lambda: model.predict(bonus="action"), lambda: model.predict(parameters={"discount": 0.5})]
    for ask in [*asks, model.reward_table, model.reward_function]:
        with pytest.raises(populace.InputError, match="no reward"):
            ask()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mfril"}, "Did you mean 'mfirl'"),
        ({"method": "formula"}, "needs one"),
        ({"method": "cloning", "reward": "action"}, "cannot honour --reward"),
        ({"errors": "bootstrap"}, "cannot honour --errors"),
        ({"crowd": "observed"}, "cannot honour --crowd observed"),
        ({"hidden_types": 2}, "cannot honour --hidden-types"),
        ({"discount": "estimate"}, "cannot honour --discount"),
        ({"reward": "action", "steps": 10}, "cannot honour --steps"),
        ({"method": "mf-airl", "lookahead": 3}, "use --method mfirl"),
        ({"method": "plirl", "samples": 5}, "cannot honour --samples"),
        ({"method": "mfirl", "rate": -1}, "above 0"),
        ({"method": "mfirl", "steps": 0}, "whole number"),
        ({"covariates": pl.DataFrame({"state": [0], "wage": [1]})}, "reads no covariates"),
        ({"method": "mfirl", "simulator": print}, "already given by the game"),
        ({"method": "mfirl", "game": None, "simulator": lambda t, s, a, m, rng: s + 1}, "whole number from 0 to 3"),
    ],
)
def test_what_a_method_cannot_honour_is_refused(world, options, message):
    with pytest.raises(populace.InputError, match=message):
        populace.fit(world.panel, **{"game": world.game} | options)


def test_the_command_line_from_a_file_to_a_what_if(cli, tmp_path):
    panel, model, page, table = (tmp_path / name for name in ("virus.csv", "virus.model", "page.html", "reward.csv"))
    populace.simulate("virus", 1000, seed=1).write_csv(panel)
    fitted = cli("fit", panel, "--game", "virus", "--out", model, "--report", page, "--table", table, "--json").json
    assert (fitted["converged"], fitted["choices"], fitted["coefficients"]) == (True, 50_000, [])
    assert fitted["held_out"]["model"] < fitted["held_out"]["uniform"]
    assert "each state" in page.read_text()
    assert pl.read_csv(table).height == 50 * 2 * 2

    truth = populace.solve(populace.load_game("virus", shifted=True), temperature=1.0)
    assert (
        populace.deviation(truth.policy, cli("predict", model, "--set", "shifted=true", "--json").json["policy"]) < 0.05
    )
    assert cli("fit", panel, "--method", "cloning", "--out", model).code == 0
    assert cli("predict", model, "--bonus", "1").code == 2
    assert cli("fit", panel, "--table", panel).code == 2


def test_the_experiment_scores_each_method_and_draws(monkeypatch, tmp_path):
    monkeypatch.setattr(mean_field, "GAMES", ("virus",))
    monkeypatch.setattr(mean_field, "METHODS", ("averaging", "cloning"))
    result = populace.reproduce("mean-field", quick=True, out=tmp_path)
    rows = [row for row in result.rows if row["task"] == "virus, soft-1 experts, 10 plays, shifted"]
    found = {row["method"]: row["mean"] for row in rows if row["measure"] == "policy_deviation"}
    assert found["averaging"] < 0.05 < found["cloning"] < found["uniform"] == pytest.approx(1.80, abs=0.01)
    assert (tmp_path / "mean-field-quick" / "figure-6.3.png").stat().st_size > 10_000
