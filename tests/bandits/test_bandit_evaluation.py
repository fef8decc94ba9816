import numpy as np
import polars as pl
import pytest

from populace import DataError, InputError
from populace.bandits import Bandit, evaluate

ARMS = np.array(["left", "right"])
BEST_VALUE = 0.8


def simulated_log(rows, floor, seed=0):
    """The arm on the side of x earns 1 with chance 0.8, the other with 0.2. The log mostly plays left."""
    rng = np.random.default_rng(seed)
    x, played = rng.normal(size=rows), 1 * (rng.random(rows) < floor)
    return pl.DataFrame({
        "x": x, "arm": ARMS[played], "probability": np.where(played, floor, 1 - floor),
        "reward": 1 * (rng.random(rows) < np.where(played == (x > 0), 0.8, 0.2)),
    })  # fmt: skip


def best(context):
    return "right" if context["x"] > 0 else "left"


def estimates(result):
    return result.replay, result.ips, result.doubly_robust


def test_intervals_hold_the_true_value():
    results = [evaluate(simulated_log(150, 0.1, seed), best, seed=seed) for seed in range(100)]
    held = np.mean([[each.low <= BEST_VALUE <= each.high for each in estimates(result)] for result in results], axis=0)
    assert (held >= 0.9).all()


def test_estimates_are_close_and_the_reward_model_narrows_the_interval():
    log = simulated_log(4000, 0.2)
    result = evaluate(log, best)
    matches = log.filter((pl.col("arm") == "right") == (pl.col("x") > 0))
    assert result.ips.estimate == pytest.approx((matches["reward"] / matches["probability"]).sum() / 4000)
    assert [each.estimate for each in estimates(result)] == pytest.approx([BEST_VALUE] * 3, abs=0.05)
    assert result.doubly_robust.high - result.doubly_robust.low < 0.6 * (result.ips.high - result.ips.low)
    assert result.logged.estimate == pytest.approx(0.5, abs=0.03)


def test_a_column_a_function_and_probabilities_are_the_same_policy():
    log = simulated_log(200, 0.3)
    with_target = log.with_columns(new=ARMS[1 * (log["x"].to_numpy() > 0)])
    assert evaluate(with_target, target="new") == evaluate(log, best) == evaluate(log, lambda row: {best(row): 1.0})


def test_a_trained_bandit_is_judged_and_left_as_it_was():
    bandit = Bandit(ARMS)
    bandit.warm_start(simulated_log(1500, 0.5, seed=1))
    before = bandit.to_dict()
    result = evaluate(simulated_log(2000, 0.5).with_columns(unused=1), bandit)
    assert result.doubly_robust.estimate == pytest.approx(BEST_VALUE, abs=0.05)
    assert bandit.to_dict() == before


def test_a_log_that_the_bandit_learned_in_part_is_refused():
    log, bandit = simulated_log(1000, 0.5), Bandit(ARMS)
    bandit.warm_start(log[:500])
    with pytest.raises(DataError, match="learned from this very log"):
        evaluate(log, bandit)
    assert evaluate(log[500:], bandit).rows == 500


def test_rounds_that_merely_repeat_are_not_taken_for_the_same_log():
    log = pl.DataFrame({"x": [0.0, 0, 1, 1] * 100, "arm": [0, 1] * 200, "reward": [1, 0, 0, 1] * 100})
    bandit = Bandit(2)
    bandit.warm_start(log)
    assert evaluate(log.with_columns(probability=0.5), bandit).ips.estimate == 1


def test_the_default_method_may_be_its_own_reward_model():
    log = simulated_log(400, 0.5)
    assert evaluate(log) == evaluate(log, floor=0.0)


def test_rewards_may_be_true_and_false():
    log = simulated_log(100, 0.5)
    in_words = log.with_columns(pl.col("reward").replace_strict({0: "FALSE", 1: "True"}))
    assert evaluate(in_words, best) == evaluate(log, best)


@pytest.mark.parametrize("online", [False, True])
def test_a_method_learns_only_from_earlier_rows(online):
    """Where rewards are pure noise, a learner that saw them first would seem to earn more than a half."""
    rng = np.random.default_rng(0)
    log = simulated_log(1500, 0.5)
    assert evaluate(log, online=online).doubly_robust.estimate > 0.72
    noise = log.with_columns(reward=rng.integers(2, size=1500), other=rng.normal(size=1500))
    assert evaluate(noise, "kernelucb", online=online, gamma=1e4, points=50).ips.estimate < 0.6


@pytest.mark.parametrize(
    ("change", "policy", "message"),
    [
        (lambda log: log.with_columns(probability=0.0), best, "'probability' has 0.0 in data row 1"),
        (lambda log: log.with_columns(probability=50), best, "at most 1"),
        (lambda log: log.drop("probability"), best, "no column 'probability'"),
        (lambda log: log.with_columns(reward=pl.lit(None, pl.Int8)), best, "Write 0 where nothing was earned"),
        (lambda log: log.with_columns(probability=1.0), best, "never tried"),
        (lambda log: log.with_columns(probability=0.1), best, "do not fit its arms"),
        (lambda log: log, lambda _: "rihgt", "Did you mean 'right'"),
        (lambda log: log.head(1), best, "one row"),
    ],
)
def test_a_log_that_cannot_judge_is_refused(change, policy, message):
    with pytest.raises(DataError, match=message):
        evaluate(change(simulated_log(300, 0.5)), policy)


def test_probabilities_that_do_not_sum_to_one_are_refused():
    with pytest.raises(InputError, match="sum to 1"):
        evaluate(simulated_log(10, 0.5), lambda _: {"left": 0.4})
