"""The paper's communication task from end to end, through the command line."""

import numpy as np
import pytest

from populace import agents


def test_a_team_trained_afresh_on_the_learned_reward_plays_as_well_as_the_expert(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("agents", "record", "communication", "scripted", "--out", "shown.csv", "--episodes", 128).code == 0
    fitted = cli("agents", "fit", "communication", "shown.csv", "--out", "learned", "--rounds", 50, "--json")
    assert fitted.json["converged"]
    assert cli("agents", "train", "communication", "--reward", "learned", "--out", "new", "--rounds", 100).code == 0
    options = "--expert", "scripted", "--reward", "learned", "--episodes", 256, "--json"
    scores = cli("agents", "evaluate", "communication", "new", *options)
    for role in scores.json["roles"]:
        assert role["normalised_return"] > 0.98
        assert role["pearson"] > 0.85

    mismatch = cli("agents", "evaluate", "navigation", "new")
    assert (mismatch.code, "'speaker', 'listener'" in mismatch.err) == (2, True)

    # The reward carries over to mpe2's own environment.
    peer = pytest.importorskip("mpe2.simple_speaker_listener.simple_speaker_listener")
    env, team, paid = agents.load_reward("learned").wrap(peer.parallel_env()), agents.load_team("new"), []
    seen, _ = env.reset(seed=1)
    while env.agents:
        seen, rewards, _, _, infos = env.step(team.act(seen))
        paid.append((rewards["listener_0"], infos["listener_0"]["true_reward"]))
    assert np.corrcoef(np.transpose(paid))[0, 1] > 0.8
    assert paid[-1][1] > -0.05


def test_a_command_refuses_to_overwrite_its_input_or_to_train_for_nothing(cli, tmp_path):
    shown = tmp_path / "shown.csv"
    shown.write_text("episode,step,obs_0,action\n0,0,0,0\n")
    assert "overwritten" in cli("agents", "fit", "navigation", shown, "--out", shown).err
    assert "folder that exists" in cli("agents", "train", "navigation", "--out", tmp_path / "no" / "team").err
    assert "no reward" in cli("agents", "fit", "navigation", shown, "--method", "cloning", "--out", tmp_path / "r").err
