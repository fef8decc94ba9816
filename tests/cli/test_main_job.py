import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import populace

GAME = """
import jax.numpy as jnp, populace
def walk(slip=0.2):
    def transition(t, crowd):
        return (1 - slip * crowd[0]) * jnp.broadcast_to(jnp.eye(2), (2, 2, 2)) + slip * crowd[0] / 2
    return populace.Game(initial=[0.5, 0.5], actions=2, horizon=4, reward=jnp.eye(2), transition=transition)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(agent, time, "ab"[(agent * time + agent // 3) % 2]) for agent in range(12) for time in range(4)]
    pl.DataFrame(rows, ["agent", "time", "state"], orient="row").write_csv("moves.csv")
    return tmp_path


def test_help_loads_nothing_heavy():
    code = "import sys; from populace.cli.app import run; run(['--help']); run(['fit', '--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "cyclopts" in loaded and not {"jax", "numpy", "polars", "numba", "matplotlib"} & set(loaded)


def test_simulate_fit_and_predict_give_what_python_gives(folder, cli):
    formula = "state + action"
    assert cli("simulate", "virus", "--agents", 2000, "--out", "virus.csv").code == 0
    fitted = cli("fit", "virus.csv", "--game", "virus", "--reward", formula, "--out", "virus.model", "--json").json
    model = populace.fit(populace.read_panel("virus.csv"), formula, game=populace.load_game("virus"))
    assert fitted == model.to_dict()
    assert {"term", "estimate", "std_error", "identified", "robust"} <= fitted["coefficients"][0].keys()
    forecast = cli("predict", "virus.model", "--set", "shifted=true", "--json").json
    assert np.shape(forecast["policy"]) == (50, 2, 2) and np.shape(forecast["baseline_flow"]) == (51, 2)
    np.testing.assert_allclose(forecast["flow"], model.predict(game=populace.load_game("virus", shifted=True)).flow)
    taxed = cli("predict", "virus.model", "--bonus", "-2*(action == 'out')", "--json").json
    assert taxed["flow"][-1][1] < taxed["baseline_flow"][-1][1]


def test_a_game_of_ones_own_is_given_again_and_never_loaded_from_the_model(folder, cli):
    (folder / "own.py").write_text(GAME)
    game = ["--game", "own.py:walk"]
    cli("simulate", "own.py:walk", "--set", "slip=0.5", "--agents", 500, "--out", "own.csv")
    assert cli("fit", "own.csv", *game, "--set", "slip=0.5", "--reward", "move", "--out", "m", "--no-checks").code == 0
    refused = cli("predict", "m")
    assert refused.code == 2 and "--game" in refused.err
    same, changed = (
        cli("predict", "m", *game, "--json").json,
        cli("predict", "m", *game, "--set", "slip=0", "--json").json,
    )
    assert same["flow"] == same["baseline_flow"] == changed["baseline_flow"] != changed["flow"]


@pytest.mark.parametrize(
    ("files", "arguments", "said"),
    [
        ({}, ["--state", "stat"], ["'stat'", "'state'"]),
        ({}, ["--reward", "mov"], ["'mov'", "'move'"]),
        ({}, ["--reward", "__import__('os').getcwd()"], ["not allowed"]),
        ({}, ["--reward", "state"], ["not numbers", "C("]),
        ({}, ["--reward", "state == 'c'"], ["no label 'c'"]),
        ({}, ["--reward", "log(time)"], ["-inf", "time 0"]),
        ({}, ["--discount", "1.5"], ["below 1"]),
        ({}, ["--errors", "textbok"], ["'textbook'"]),
        ({}, ["--cluster-by", "agnt"], ["'agent'"]),
        ({}, ["--horizon", "2"], ["--horizon"]),
        ({}, ["--out", "moves.csv"], ["inputs"]),
        ({}, ["--out", "nowhere/m"], ["folder"]),
        ({}, ["--game", "virus"], ["state 'a'", "'healthy'"]),
        ({"c.csv": "time,state,pay\n0,a,1\n1,a,2\n2,a,1\n0,b,1\n2,b,3"},
         ["--covariates", "c.csv", "--reward", "pay"], ["'pay'", "c.csv", "time 1, state 'b'"]),
        ({"moves.csv": "agent,time,state\n1,0,a\n1,0,b\n1,1,a"}, [], ["'1'", "2 rows", "time 0"]),
        ({"moves.csv": "time,state,next,count\n0,a,b,-3"}, [], ["-3"]),
        ({"moves.csv": "agent,time,state,action\n1,0,0,wait\n1,1,1,scrub"},
         ["--game", "malware"], ["'scrub'", "time 1", "'clean'"]),
        ({"moves.csv": "agent,time,state,action\n1,0,5,wait\n1,1,2,wait"},
         ["--game", "malware"], ["from state 5 to 2", "forbids"]),
        ({"moves.csv": "agent,time,state\n1,0,left\n1,1,centre"}, ["--game", "left-right"], ["'centre'", "forbids"]),
        ({"moves.csv": "time,state,action,count\n0,a,x,3\n0,b,y,1"}, [], ["--next", "--game"]),
    ],
)  # fmt: skip
def test_bad_input_gets_exit_2_with_the_cause_and_the_place(folder, cli, files, arguments, said):
    for name, text in files.items():
        (folder / name).write_text(text)
    result = cli("fit", "moves.csv", *arguments, *([] if "--reward" in arguments else ["--reward", "move"]))
    assert (result.code, result.out) == (2, "")
    assert all(words in result.err for words in said), result.err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["moves.csv"], "not a saved model"),
        (["absent"], "Check the path"),
        (["m", "--from", "9"], "0 to 3"),
        (["m", "--steps", "0"], "`steps`"),
        (["m", "--set", "shifted=true"], "built-in"),
        (["m", "--covariates", "c.csv"], "No column"),
        (["m", "--money", "pay"], "no term 'pay'"),
    ],
)
def test_a_bad_what_if_gets_exit_2(folder, cli, arguments, said):
    (folder / "c.csv").write_text("state,pay\na,1")
    cli("fit", "moves.csv", "--reward", "move", "--out", "m", "--no-checks")
    result = cli("predict", *arguments)
    assert result.code == 2 and said in result.err


def test_a_fit_that_stops_short_exits_3_and_saves_nothing(folder, cli, monkeypatch):
    monkeypatch.setattr("populace.stats.scoring._MAX_STEPS", 0)
    result = cli("fit", "moves.csv", "--reward", "C(state) + move", "--out", "m", "--json")
    assert result.code == 3 and result.json["converged"] is False and not (folder / "m").exists()
    assert all(item["std_error"] is None for item in result.json["coefficients"])


def test_what_a_game_prints_does_not_spoil_the_json_of_a_fit(cli, tmp_path):
    (tmp_path / "loud.py").write_text(
        "import populace\nprint('hello')\ngame = populace.load_game('virus', horizon=4)\n"
    )
    game, panel = f"{tmp_path / 'loud.py'}:game", tmp_path / "loud.csv"
    cli("simulate", game, "--agents", 300, "--out", panel)
    run = cli("fit", panel, "--game", game, "--reward", "state + action", "--no-checks", "--json")
    assert run.json["converged"] and "hello" in run.err
