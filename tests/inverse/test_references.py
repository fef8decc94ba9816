"""Fits of public data, against values from independent programs and from Rust (1987)."""

import numpy as np
import polars as pl
import pytest

import populace


@pytest.fixture(scope="module")
def migration(real_data):
    columns = {"time": "year", "state": "origin", "next": "destination", "count": "households"}
    return populace.read_panel(real_data / "us_migration.csv", **columns)


def test_rusts_table_nine(real_data, cli):
    columns = ["--agent", "bus", "--time", "period", "--state", "mileage_bin", "--action", "replace"]
    model = ["--game", "bus-engine", "--reward", "action + state*(1 - action)", "--errors", "outer-product", "--json"]
    found = cli("fit", real_data / "bus_engines.csv", *columns, *model).json
    assert found["choices"] == 4292 and found["log_likelihood"] == pytest.approx(-163.584, abs=5e-4)
    np.testing.assert_allclose([item["estimate"] for item in found["coefficients"]], [-10.075, -0.002293], rtol=1e-4)
    np.testing.assert_allclose([item["std_error"] for item in found["coefficients"]], [1.582, 0.000638], rtol=1e-3)


def test_the_costs_of_moving_and_of_distance(migration, real_data):
    plain = populace.fit(migration, "C(state) + move", errors="textbook", checks=False).coefficient("move")
    assert plain.estimate == pytest.approx(-7.1788, abs=1e-4) and plain.std_error == pytest.approx(0.00016, abs=1e-5)
    model = populace.fit(
        migration, "C(state) + move + log(1 + km)", covariates=real_data / "us_distance.csv", checks=False
    )
    np.testing.assert_allclose([item.estimate for item in model.coefficients[-2:]], [-2.6343, -0.6411], atol=1e-4)
    assert 0.053 < model.coefficients[-1].std_error < 0.1


def test_the_full_migration_model_replays_the_crowd_and_answers_a_what_if(migration, real_data):
    tables = [real_data / "us_distance.csv", real_data / "us_income.csv"]
    model = populace.fit(migration, "C(state) + move + log(1 + km) + log(income) + log(share)", covariates=tables)
    assert model.coefficient("move").robust and not model.coefficient("log(share)").robust
    assert "log(share)" in model.details["other_crowd"]["disagree"]
    observed = np.array(model.to_dict()["observed_flow"])
    np.testing.assert_allclose(model.replay[11], observed[11], rtol=0.05)

    richer = pl.read_csv(tables[1]).filter(state="TX", year=2022).with_columns(pl.col("income") * 1.1)
    forecast, texas = model.predict(covariates=richer), model.setting.places.index("TX")
    assert 0 < forecast.change_range[0, -1, texas] < forecast.change_range[1, -1, texas] < 0.1
    np.testing.assert_allclose(forecast.baseline_flow[-1], observed[11], rtol=0.5)  # No rush to one state.
