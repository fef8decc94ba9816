import jax.numpy as jnp
import numpy as np
import pytest
from oracles.mean_field import judge, random_game
from scipy.optimize import minimize
from scipy.special import softmax

import populace


def test_pigous_roads_have_a_price_of_anarchy_of_four_thirds():
    game = populace.Game(
        initial=[1.0],
        actions=("wide", "narrow"),
        horizon=1,
        crowd="choices",
        reward=lambda t, choices: -jnp.array([[1, choices[0, 1]]]),
        transition=np.ones((1, 2, 1)),
    )
    anarchy = populace.price_of_anarchy(game)
    assert anarchy.optimum.policy.ravel() == pytest.approx([0.5, 0.5], abs=1e-6)
    assert anarchy.optimum.exploitability == pytest.approx(0.25, abs=1e-6)
    assert [anarchy.ratio, anarchy.loss] == pytest.approx([4 / 3, 0.25], abs=1e-3)


def test_no_general_optimiser_beats_the_social_optimum():
    arguments = random_game(2, 2, 2, 3, 4.0)

    def loss(logits):
        return -judge(softmax(logits.reshape(3, 2, 2), -1), **arguments).expected_return

    best = -min(minimize(loss, start).fun for start in np.random.default_rng(0).normal(size=(3, 12)))
    optimum = populace.solve(populace.Game(**random_game(2, 2, 2, 3, 4.0, xp=jnp)), social=True)
    assert judge(optimum.policy, **arguments).expected_return == pytest.approx(optimum.expected_return, abs=1e-10)
    assert best - 1e-7 < optimum.expected_return < best + 1e-2


@pytest.mark.parametrize(
    ("name", "best_known"),
    [("invest", -30.217), ("malware", -21.312), ("virus", -11.447), ("rps", 36.748), ("left-right", -19.750)],
)
def test_the_shifted_classics_reach_the_best_known_returns(name, best_known):
    assert populace.solve(populace.load_game(name, shifted=True), social=True).expected_return > best_known - 5e-4


def test_a_stationary_game_has_no_social_optimum():
    with pytest.raises(populace.GameError, match="over a horizon"):
        populace.solve(populace.load_game("malware", horizon=None), social=True)
