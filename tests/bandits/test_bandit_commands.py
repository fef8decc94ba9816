import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from populace import bandits
from populace.experiments import bandits as experiment


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    size, shop = rng.normal(size=600).round(4), rng.choice(["web", "app"], 600)
    offer = np.where((size > 0) == (shop == "web"), "tea", "coffee")
    gaps = [None if row % 5 == 0 else row for row in range(600)]
    pl.DataFrame({"size": size, "shop": shop, "visits": gaps, "offer": offer}).write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


def test_the_run_that_compiles_gives_the_same_numbers_as_later_ones(tmp_path):
    program = """
import numpy as np
from populace.bandits import Bandit
bandit, contexts = Bandit(26), np.random.default_rng(0).normal(size=(500, 26))
for context in contexts:
    decision = bandit.choose(context)
    bandit.update(decision, float(context[decision.arm] > 0))
print(bandit.expected_rewards(contexts[0]))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, later = (subprocess.check_output([sys.executable, "-c", program], env=environment) for _ in range(2))
    assert first == later


def test_run_gives_what_python_gives(cli, table):
    result = cli("bandit", "run", table, "--label", "offer", "--rounds", 500, "--seed", 2, "--json").json
    assert {**result, "seconds": 0} == {**bandits.run(table, "offer", rounds=500, seed=2).to_dict(), "seconds": 0}
    assert result["rounds"] == 500
    assert result["regret"] == result["curve"]["regret"][-1] < 80
    assert result["baselines"]["uniform"] == 250


def test_a_log_and_a_bandit_from_run_can_be_evaluated(cli, table, tmp_path):
    log, out = tmp_path / "log.csv", tmp_path / "saved.bandit"
    played = cli("bandit", "run", table, "--label", "offer", "--floor", 0.5, "--log", log, "--json").json
    assert "regret" in cli("bandit", "run", table, "--label", "offer", "--out", out, "--tune", "alpha=0.2").out
    judged = cli("bandit", "evaluate", log, "--policy", out, "--json").json
    assert judged["logged"]["estimate"] == pytest.approx(1 - played["regret"] / 600)
    assert judged["doubly_robust"]["low"] > 0.85
    assert cli("bandit", "evaluate", log, "--method", "exp3", "--json").json["doubly_robust"]["low"] < 0.55
    assert "inverse propensity" in cli("bandit", "evaluate", log).out


def test_a_log_explores_enough_to_judge_another_policy_unless_told_not_to(cli, table, tmp_path):
    def judged(*floor):
        played = cli("bandit", "run", table, "--label", "offer", "--log", tmp_path / "log.csv", *floor, "--json").json
        pl.read_csv(tmp_path / "log.csv").with_columns(new=pl.lit("tea")).write_csv(tmp_path / "log.csv")
        return played["floor"], cli("bandit", "evaluate", tmp_path / "log.csv", "--target", "new", "--json")

    floor, result = judged()
    assert floor == 0.05
    assert result.json["ips"]["low"] < (pl.read_csv(table)["offer"] == "tea").mean() < result.json["ips"]["high"]
    floor, result = judged("--floor", 0)
    assert (floor, result.code) == (0, 2)
    assert cli("bandit", "run", table, "--label", "offer", "--json").json["floor"] == 0


def test_a_bandit_is_not_judged_on_its_own_log(cli, table, tmp_path):
    cli("bandit", "run", table, "--label", "offer", "--log", tmp_path / "log.csv", "--out", tmp_path / "saved")
    result = cli("bandit", "evaluate", tmp_path / "log.csv", "--policy", tmp_path / "saved")
    assert result.code == 2
    assert "learned from this very log" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "ofer"], "Did you mean 'offer'"),
        (["--label", "visits"], "is empty in data row 1"),
        (["--label", "offer", "--rounds", 0], "`rounds` must be a whole number from 1 up"),
        (["--label", "offer", "--seed=-1"], "`seed` must be a whole number from 0 up"),
        (["--label", "offer", "--method", "ucb"], "no method 'ucb'"),
        (["--label", "offer", "--tune", "seed=1"], "no setting 'seed'"),
        (["--label", "offer", "--ignore", "shops"], "Did you mean 'shop'"),
    ],
)
def test_bad_options_exit_2(cli, table, options, message):
    result = cli("bandit", "run", table, *options)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize(
    ("cell", "message"),
    [("inf", "must be finite"), ("1.2x", "The rest are numbers"), ('"1,2"', "The rest are numbers")],
)
def test_a_bad_cell_is_named(cli, table, cell, message):
    table.write_text(table.read_text() + f"{cell},web,1,tea\n")
    result = cli("bandit", "run", table, "--label", "offer")
    assert result.code == 2
    assert message in result.err
    assert "'size'" in result.err
    assert "data row 601" in result.err


@pytest.mark.parametrize("form", ["({})", "{}-", "-${}", "-{} %"])
def test_dressed_up_numbers_do_not_become_categories(cli, table, form):
    table.write_text(re.sub(r"(?m)^-([\d.]+)", lambda found: form.format(found[1]), table.read_text()))
    result = cli("bandit", "run", table, "--label", "offer")
    assert result.code == 2
    assert "Write plain numbers" in result.err


def test_other_spellings_of_a_label_or_a_category_change_nothing(table):
    clean = bandits.run(table, "offer")
    table.write_text(table.read_text().replace("coffee", "Coffee.", 3).replace("web", "WEB", 5))
    assert bandits.run(table, "offer").log().equals(clean.log())


def test_the_table_is_never_overwritten(cli, table):
    before = table.read_bytes()
    assert cli("bandit", "run", table, "--label", "offer", "--log", table).code == 2
    assert table.read_bytes() == before


def test_the_experiment_draws_its_three_figures(cli, tmp_path, monkeypatch):
    few = [run for run in experiment.runs(quick=True) if run.arguments["method"] == "inlucb"]
    monkeypatch.setattr(experiment, "runs", lambda **_: few)
    result = cli("reproduce", "bandits", "--quick", "--out", tmp_path, "--json").json
    regret = {(row["task"], row["method"]): row["mean"] for row in result["rows"] if row["measure"] == "regret"}
    for task in ("COS", "SQU", "EXP", "digits"):
        assert regret[task, "inlucb"] < 0.7 * regret[task, "uniform"]
    assert sorted(Path(figure).name for figure in result["figures"]) == ["neuralucb.png", "regret.png", "time.png"]
