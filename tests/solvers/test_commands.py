import polars as pl
import pytest

import populace

SIDES = """
import numpy as np
import populace

print("This must not spoil the JSON.")

def sides(cost=2.0):
    reward = lambda t, crowd: -(crowd * np.array([1, cost]))[:, None]
    return populace.Game(initial=[0.5, 0.5], actions=2, horizon=3, transition=populace.Moves(), reward=reward)

ready = sides()
broken = lambda: 1 / 0
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SIDES)
    return tmp_path


def test_json_is_the_solutions_dictionary(cli):
    result = cli("solve", "malware", "--set", "shifted=true", "--json")
    assert result.code == 0
    assert result.json == populace.solve(populace.load_game("malware", shifted=True)).to_dict()
    assert [len(result.json[name]) for name in ("policy", "flow", "states", "actions")] == [50, 51, 10, 2]


def test_a_game_comes_from_a_file_with_its_parameters(cli):
    flow = cli("solve", "mine.py:sides", "--set", "cost=3.0", "--json").json["flow"]
    assert flow[1] == pytest.approx([0.75, 0.25], abs=1e-6)
    assert cli("solve", "mine.py:ready", "--set", "discount=0.5", "--json").json["discount"] == 0.5


def test_a_run_that_falls_short_exits_with_3(cli):
    arguments = "solve", "malware", "--max-steps", 2
    text, data = cli(*arguments), cli(*arguments, "--json")
    assert (text.code, data.code, text.out) == (3, 3, "")
    assert "No Nash equilibrium" in text.err
    assert data.json["converged"] is False
    assert data.json["exploitability"] > 1e-8


def test_several_starts_and_the_price_of_anarchy(cli):
    assert cli("solve", "malware", "--starts", 3, "--json").json["hits"] == [3]
    anarchy = cli("solve", "malware", "--anarchy", "--starts", 2, "--json").json
    assert anarchy["loss"] == pytest.approx(anarchy["optimum"]["expected_return"] + 21.55414, abs=1e-5)
    assert anarchy["price_of_anarchy"] > 1


def test_games_and_simulate(cli):
    assert "predator-prey" in cli("games").out
    result = cli("simulate", "malware", "--agents", 7, "--markets", 2, "--out", "panel.csv", "--json")
    panel = pl.read_csv("panel.csv")
    assert result.json["rows"] == len(panel) == 700
    assert panel.columns == ["agent", "time", "state", "action", "market"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve malwar", "Did you mean 'malware'"),
        ("solve malware --set shifted", "NAME=VALUE"),
        ("solve malware --set horizon=1000000000000", "GiB"),
        ("solve malware --starts 3 --social", "does not go with --social"),
        ("solve mine.py", "mine.py:name"),
        ("solve mine.py:side", "Did you mean 'sides'"),
        ("solve mine.py:sides --set costs=1", "Did you mean 'cost'"),
        ("solve mine.py:broken", "line 12: ZeroDivisionError"),
        ("solve absent.py:game", "no file"),
        ("simulate mine.py:sides --agents 5 --out mine.py", "name of a program"),
    ],
)
def test_bad_input_exits_with_2(cli, folder, command, message):
    result = cli(*command.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert (folder / "mine.py").read_text() == SIDES
