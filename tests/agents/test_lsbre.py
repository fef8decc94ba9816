import json

import numpy as np
import pytest
from oracles import markov
from scipy.special import softmax

from populace import GameError, agents

PENNIES = np.array([[[1.0, -1], [-1, 1]], [[-1, 1], [1, -1]]])


def random_game(counts, seed=0):
    rng = np.random.default_rng(seed)
    rewards = rng.normal(size=(len(counts), 3, *counts))
    return rewards, rng.dirichlet(np.ones(3), size=(3, *counts))


def test_the_equilibrium_matches_the_eigenvector_of_the_sweep():
    rewards, transition = random_game((2, 3, 2))
    found = agents.solve_lsbre(agents.MarkovGame(rewards, transition, horizon=4, discount=0.9), rationality=1.5)
    np.testing.assert_allclose(found.joint, markov.joint_policies(1.5 * rewards, transition, 4, 0.9), atol=1e-10)


@pytest.mark.parametrize("rationality", [1, 1000])
def test_a_potential_game_gives_the_gibbs_distribution_even_when_the_chain_hardly_moves(rationality):
    common = np.array([[2.0, 0], [0, 2.001]])
    found = agents.solve_lsbre(agents.MarkovGame([common, common]), rationality=rationality)
    np.testing.assert_allclose(found.joint[0, 0], softmax(rationality * common), atol=1e-9)
    assert found.returns == pytest.approx((softmax(rationality * common) * common).sum())


def test_both_likelihoods_recover_a_game_of_common_interest_and_name_what_they_cannot():
    (first, second), transition = random_game((2, 2))
    features = {"first": [first, first], "second": [second, second], "constant": np.ones((2, 3, 2, 2))}
    truth = 0.8 * first - 0.5 * second
    game = agents.MarkovGame([truth, truth], transition, features=features)
    shown = agents.solve_lsbre(game).sample(20_000)
    for likelihood in ("exact", "pseudo"):
        one, other, constant = agents.fit_lsbre(game, shown, likelihood=likelihood).coefficients
        assert abs(one.estimate - 0.8) < 3 * one.std_error < 0.1
        assert abs(other.estimate + 0.5) < 3 * other.std_error < 0.1
        assert not constant.identified


def test_only_the_exact_likelihood_recovers_a_contest_over_time():
    (contest, _), transition = random_game((2, 2), seed=1)
    rewards = np.stack([contest + PENNIES[0], -contest + PENNIES[1]])
    game = agents.MarkovGame(rewards, transition, horizon=3, discount=0.9, features={"stakes": rewards})
    shown = agents.solve_lsbre(game).sample(20_000)
    (exact,), (pseudo,) = (agents.fit_lsbre(game, shown, likelihood=kind).coefficients for kind in ("exact", "pseudo"))
    assert abs(exact.estimate - 1) < 3 * exact.std_error < 0.1
    assert pseudo.estimate < 0.8


def test_the_commands_sample_a_game_and_fit_a_free_table_that_plays_alike(cli, tmp_path):
    plays = tmp_path / "plays.csv"
    solved = cli("agents", "lsbre", "stag-hunt", "--out", plays, "--episodes", 20_000, "--json")
    fitted = cli("agents", "lsbre-fit", "stag-hunt", plays, "--json")
    (tmp_path / "learned.json").write_text(json.dumps({"rewards": np.squeeze(fitted.json["rewards"]).tolist()}))
    again = cli("agents", "lsbre", tmp_path / "learned.json", "--json")
    np.testing.assert_allclose(again.json["joint"], solved.json["joint"], atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rewards": np.zeros((3, 2, 2))}, "each agent's actions"),
        ({"rewards": np.zeros((2, 20, 20))}, "too many"),
        ({"rewards": np.zeros((1, 2, 3)), "transition": np.full((2, 2, 2), 0.5)}, r"calls for \(2, 3, 2\)"),
        ({"rewards": PENNIES, "features": {"win": [1, 2]}}, "`win` has the shape"),
    ],
)
def test_a_game_that_is_not_well_defined_is_refused(arguments, message):
    with pytest.raises(GameError, match=message):
        agents.MarkovGame(**arguments)
