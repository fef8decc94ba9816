import math
import threading
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest

from populace import DataError, InputError
from populace.bandits import METHODS, Bandit, Decision

CONTEXT_FREE = ("exp3", "epsilon-greedy")
SMALL = {"kernelucb": {"points": 100}, "neuralucb": {"hidden": 16, "steps": 2}}
SMALL |= {name: {"block": 50} for name in ("inlucb-thesis", "base-inlucb", "sup-inlucb", "neural-linear")}


def play(bandit, rounds, seed=0, width=3):
    """The best arm is the one with the largest of the context's first three values."""
    decisions, hits = [], []
    for context in np.random.default_rng(seed).normal(size=(rounds, width)):
        decision = bandit.choose(context)
        hits.append(decision.arm == context[:3].argmax())
        bandit.update(decision, hits[-1])
        decisions.append(decision)
    return decisions, np.array(hits)


def play_with_features(bandit, rounds, seed=0):
    """The best arm is the one whose first feature is largest."""
    decisions, hits = [], []
    for features in np.random.default_rng(seed).normal(size=(rounds, 3, 2)):
        decision = bandit.choose(features=features)
        bandit.update(decision, features[decision.arm, 0])
        hits.append(decision.arm == features[:, 0].argmax())
        decisions.append(decision)
    return decisions, np.array(hits)


def saved(bandit, path):
    bandit.save(path)
    with np.load(path) as archive:
        return {name: archive[name].tobytes() for name in archive}


@pytest.mark.parametrize("method", [name for name in METHODS if name not in (*CONTEXT_FREE, "sup-inlucb")])
@pytest.mark.parametrize("player", [play, play_with_features])
def test_contextual_methods_learn_from_the_context(method, player):
    _, hits = player(Bandit(3, method, **SMALL.get(method, {})), 500)
    assert hits[-200:].mean() > 0.7


@pytest.mark.parametrize("method", CONTEXT_FREE)
def test_context_free_methods_find_the_best_arm(method):
    bandit, rng = Bandit(["a", "b", "c"], method), np.random.default_rng(0)
    for _ in range(1000):
        decision = bandit.choose()
        bandit.update(decision, rng.random() < {"a": 0.2, "b": 0.8, "c": 0.4}[decision.arm])
    assert bandit.probabilities()["b"] == pytest.approx(0.9 + 0.1 / 3, abs=0.01)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("player", [play, play_with_features])
def test_a_loaded_bandit_goes_on_exactly(method, player, tmp_path):
    bandit = Bandit(3, method, floor=0.02, seed=3, **SMALL.get(method, {}))
    player(bandit, 130)
    late = bandit.choose([0.0, 1, 2]) if player is play else bandit.choose(features=np.eye(3, 2))
    bandit.save(tmp_path / "bandit")
    loaded = Bandit.load(tmp_path / "bandit")
    for each in (bandit, loaded):
        each.update(late.id, 1)
    assert player(loaded, 80, seed=1)[0] == player(bandit, 80, seed=1)[0]
    assert saved(loaded, tmp_path / "one") == saved(bandit, tmp_path / "other")


def test_saving_at_any_slice_of_a_retraining_changes_nothing(tmp_path):
    """The memory is small, so that the ring wraps while retrainings are under way."""
    steady, reloaded, midway = Bandit(3, memory=256, replays=300), Bandit(3, memory=256, replays=300), 0
    for seed in range(90):
        assert play(steady, 7, seed)[0] == play(reloaded, 7, seed)[0]
        midway += reloaded.retraining_due
        reloaded.save(tmp_path / "bandit")
        reloaded = Bandit.load(tmp_path / "bandit")
    assert midway > 10
    assert saved(steady, tmp_path / "one") == saved(reloaded, tmp_path / "other")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda bandit: bandit.choose([1.0, 2.0]), "has 2 values, but the first had 3"),
        (lambda bandit: bandit.choose(np.zeros(4)), "has 4 values"),
        (lambda bandit: bandit.choose(), "has 0 values"),
        (lambda bandit: bandit.choose(np.zeros((3, 3))), "must be one row"),
        (lambda bandit: bandit.choose(np.array([0, math.inf, 0])), "inf at position 1"),
        (lambda bandit: bandit.choose([None, 0, -math.inf]), "must be finite"),
        (lambda bandit: bandit.choose([0, 10**400, 0]), "must be finite"),
        (lambda bandit: bandit.choose([0, "1.5", 0]), "has held numbers"),
        (lambda bandit: bandit.choose([0, [1], 0]), "only numbers, text and None"),
        (lambda bandit: bandit.choose({"a": 0, "b": 0, "c": 0}), "has names"),
        (lambda bandit: bandit.choose([0, 0, 0], among=[0, 7]), "no arm 7"),
        (lambda bandit: bandit.choose([0, 0, 0], among=[]), "No arm is on offer"),
        (lambda bandit: bandit.choose([0, 0, 0], among=[1, 1]), "offered twice"),
        (lambda bandit: bandit.choose([0, 0, 0], features=np.eye(3)), "had no features"),
        (lambda bandit: bandit.update(5, 1), "already had its reward"),
        (lambda bandit: bandit.update(999, 1), "did not make"),
        (lambda bandit: bandit.update(Decision("other", 1.0, 60), 1), "did not make"),
        (lambda bandit: bandit.update(60, math.nan), "finite number"),
        (lambda bandit: bandit.update(60, math.inf), "finite number"),
        (lambda bandit: bandit.update(60, "1"), "finite number"),
        (lambda bandit: bandit.update_many([60, 60], [1, 1]), "in the batch twice"),
        (lambda bandit: bandit.update_many([60, 5], [1, 1]), "already had its reward"),
        (lambda bandit: bandit.update_many([60], [1, 1]), "1 decisions but 2 rewards"),
        (lambda bandit: bandit.observe([0, 0, 0], 7, 1), "no arm 7"),
        (lambda bandit: bandit.observe([0, 0, 0], 1, 1, probability=0), "probability"),
        (lambda bandit: bandit.warm_start({"arm": [0, 1], "reward": [1, 1], "x": [1, 2]}), "has 1 values"),
        (lambda bandit: bandit.warm_start({"arm": [0, 7], "reward": [1, 1]}), "no such arm"),
        (lambda bandit: bandit.add_arm(1), "already an arm"),
        (lambda bandit: bandit.add_arm(3, [1.0]), "without features"),
        (lambda bandit: bandit.retire_arm(7), "no arm 7"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message, tmp_path):
    bandit = Bandit(3)
    play(bandit, 60)
    bandit.choose([0, 0, 0])
    before = saved(bandit, tmp_path / "before")
    with pytest.raises(InputError, match=message):
        call(bandit)
    assert saved(bandit, tmp_path / "after") == before


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((0,), {}, "from 1 to"),
        ((10**12,), {}, "from 1 to"),
        (("abc",), {}, "as a count"),
        ((["a", "a"],), {}, "given twice"),
        (({"a": [1], "b": [1, 2]},), {}, "has 2 values"),
        ((3, "linucbb"), {}, "Did you mean 'linucb'"),
        ((3,), {"alhpa": 1}, "Did you mean 'alpha'"),
        ((3,), {"alpha": math.nan}, "`alpha` must be"),
        ((3,), {"hidden": 2.5}, "whole number"),
        ((3,), {"floor": 0.5}, "cannot each have"),
    ],
)
def test_bad_settings_are_refused(arguments, options, message):
    with pytest.raises(InputError, match=message):
        Bandit(*arguments, **options)


def test_a_refused_first_context_does_not_settle_the_columns():
    bandit = Bandit(200, "linucb")
    with pytest.raises(InputError, match="limit of 1 GiB"):
        bandit.choose(np.zeros(4000))
    with pytest.raises(InputError, match="no arm"):
        bandit.choose({"a": "text"}, among=["other"])
    bandit.choose({"b": 1, "c": None})
    assert bandit.columns == {"b": "number", "c": "missing"}


@pytest.mark.parametrize("method", ["inlucb", "lints", "exp3"])
def test_the_probability_is_the_chance_of_the_choice(method):
    """Inverse probabilities then count each arm once a round."""
    bandit = Bandit(3, method, floor=0.1)
    play(bandit, 30)
    decisions = [bandit.choose([0.1, 0.0, 0.05]) for _ in range(4000)]
    for arm in range(3):
        assert sum(1 / each.probability for each in decisions if each.arm == arm) / 4000 == pytest.approx(1, abs=0.15)
    assert min(each.probability for each in decisions) >= 0.1


def test_asking_for_probabilities_and_rewards_changes_nothing(tmp_path):
    bandit = Bandit(3, "lints")
    play(bandit, 300)
    before = saved(bandit, tmp_path / "before")
    assert sum(bandit.probabilities([2, 0, 0]).values()) == pytest.approx(1)
    expected = bandit.expected_rewards([2, 0, 0], among=[2, 0])
    assert expected[0] > 0.7 > expected[2]
    assert saved(bandit, tmp_path / "after") == before


def test_late_shuffled_batches_of_rewards_are_learned():
    bandit, rng = Bandit(3), np.random.default_rng(0)
    for _ in range(8):
        contexts = rng.normal(size=(100, 3))
        decisions = [bandit.choose(context) for context in contexts]
        hits = np.array([decision.arm for decision in decisions]) == contexts.argmax(axis=1)
        contexts[:] = 0  # The bandit must have kept its own copy.
        order = rng.permutation(100)
        bandit.update_many([decisions[index].id for index in order], hits[order])
    assert hits.mean() > 0.85


@pytest.mark.parametrize("method", METHODS)
def test_an_added_arm_is_tried_and_a_retired_one_is_not(method, tmp_path):
    bandit = Bandit([0, 1], method, **SMALL.get(method, {}))
    play(bandit, 100)
    owed = bandit.choose([0, 0, 0], among=[0])
    bandit.add_arm(2)
    bandit.retire_arm(0)
    bandit.update(owed, 0)
    bandit.save(tmp_path / "bandit")
    played = Counter(decision.arm for decision in play(Bandit.load(tmp_path / "bandit"), 200)[0])
    assert played[0] == 0
    assert played[2] > 10


def test_an_added_arm_comes_to_be_played_where_it_is_best():
    bandit = Bandit([0, 1])
    play(bandit, 1500)
    bandit.add_arm(2)
    assert play(bandit, 600, seed=1)[1][-200:].mean() > 0.88


def test_an_added_arm_is_found_when_the_others_seemed_perfect():
    bandit, rng, played = Bandit(["old", "useless"]), np.random.default_rng(0), []
    for step in range(1200):
        if step == 1000:
            bandit.add_arm("new")
        decision = bandit.choose(rng.normal(size=3))
        bandit.update(decision, {"useless": 0, "old": 1, "new": 2}[decision.arm])
        played.append(decision.arm)
    assert played[-100:].count("new") > 90


def test_decisions_go_on_while_a_new_arm_waits_for_a_retraining(monkeypatch):
    bandit, decisions = Bandit([0, 1]), []
    play(bandit, 1500)
    while not bandit.retraining_due:
        play(bandit, 1)
    monkeypatch.setattr("populace.bandits.bandit._let_others_run", lambda: decisions.extend(play(bandit, 1)[0]))
    bandit.add_arm(2)
    assert len(decisions) > 2
    assert 2 in {decision.arm for decision in play(bandit, 100)[0]}


def test_a_retired_arm_comes_back_with_what_it_knew():
    bandit = Bandit(3)
    play(bandit, 300)
    known = bandit.expected_rewards([2, 0, 0])
    bandit.retire_arm(0)
    bandit.add_arm(0)
    assert bandit.expected_rewards([2, 0, 0]) == known


def test_a_new_arm_with_features_is_judged_by_them():
    """Each user likes the genre of their own name."""
    genres, rng = ["jazz", "rock", "folk"], np.random.default_rng(0)
    bandit = Bandit({genre: {"genre": genre, "length": length} for length, genre in enumerate(genres)})
    for taste in rng.choice(genres, 400):
        decision = bandit.choose({"taste": taste})
        bandit.update(decision, decision.arm == taste)
    bandit.add_arm("new", {"length": 1, "genre": "rock"})
    bandit.retire_arm("rock")
    assert [bandit.choose({"taste": taste}).arm for taste in genres] == ["jazz", "new", "folk"]
    offered = {"jazz": {"genre": "folk", "length": 2}, "new": {"genre": "jazz", "length": 0}}
    assert bandit.choose({"taste": "jazz"}, features=offered).arm == "new"


def test_categories_gaps_and_late_arrivals_all_carry_information():
    bandit, rng, hits = Bandit(["a", "b", "c"]), np.random.default_rng(0), []
    for step in range(1900):
        city = rng.choice(["Oslo", "Lima"] if step < 1100 else ["Oslo", "Lima", "Pune"])
        age = [None, math.nan, pd.NA][step % 3] if rng.random() < 0.3 else rng.normal(40, 9)
        best = "c" if city == "Pune" else "a" if (city == "Oslo") == (isinstance(age, float) and age == age) else "b"
        decision = bandit.choose({"age": age, "city": city, "visitor": f"id{step}"})
        hits.append(decision.arm == best)
        bandit.update(decision, hits[-1])
    assert np.mean(hits[900:1100]) > 0.95
    assert np.mean(hits[-300:]) > 0.95


def test_a_warm_start_is_good_from_the_first_decision():
    rng = np.random.default_rng(0)
    contexts, arms = rng.normal(size=(1500, 3)), rng.integers(3, size=1500)
    bandit = Bandit(3)
    bandit.warm_start(
        pl.DataFrame(contexts).with_columns(action=arms, click=arms == contexts.argmax(1)), reward="click"
    )
    assert play(bandit, 100, seed=1)[1].mean() > 0.88


def test_memory_is_bounded_on_an_endless_stream(tmp_path):
    """Rewards go missing, arms come and go, and no category comes twice."""
    bandit, sizes = Bandit(["kept", 0], memory=256, patience=50), []
    for step in range(3000):
        decision = bandit.choose([step % 7, f"visitor {step}"])
        if step % 3:
            bandit.update(decision, step % 2)
        if step % 100 == 99:
            bandit.add_arm(step // 100 + 1)
            bandit.retire_arm(step // 100)
        if step % 1000 == 999:
            sizes.append(sum(map(len, saved(bandit, tmp_path / "bandit").values())))
    assert sizes[2] < 1.15 * sizes[0]
    with pytest.raises(InputError, match="raise `patience`"):
        bandit.update(0, 1)


def test_manual_retraining_can_run_in_another_thread():
    bandit, done = Bandit(3, retraining="manual"), threading.Event()
    play(bandit, 1000)
    assert bandit.retraining_due
    worker = threading.Thread(target=lambda: (bandit.retrain(), done.set()))
    worker.start()
    decided = 0
    while worker.is_alive():
        decided += len(play(bandit, 1, seed=decided)[0])
    assert done.is_set()
    assert decided > 3
    assert play(bandit, 200, seed=1)[1].mean() > 0.85


@pytest.mark.parametrize("indices", ["encoder/columns", "notes/neighbours/columns", "notes/neighbours/heads"])
def test_a_damaged_file_is_refused(indices, tmp_path):
    bandit = Bandit(3)
    play(bandit, 60)
    bandit.save(tmp_path / "bandit")
    with np.load(tmp_path / "bandit") as archive:
        arrays = dict(archive)
    arrays[f"array/policy/model/{indices}"] += 100
    np.savez(tmp_path / "damaged.npz", **arrays)
    with pytest.raises(DataError, match="damaged"):
        Bandit.load(tmp_path / "damaged.npz")
