"""The built-in games against figures from independent NumPy programs and from MFGLib 0.3.0's scorer."""

import numpy as np
import pytest

import populace
from populace.games.loading import BUILTINS

# For the original and the shifted game: the uniform policy's return and exploitability, and the returns of the soft
# equilibrium at temperature 1 and of the Nash equilibrium (`virus` has many).
CLASSIC = {
    "invest": [(-54.046584, 3.265328, -53.757218, -53.21867), (-55.348384, 3.705418, -55.563891, -54.85057)],
    "malware": [(-49.269986, 27.710848, -27.851693, -21.55414), (-75.437204, 53.878066, -31.408801, -21.55914)],
    "virus": [(-21.594332, 4.176068, -20.588192, None), (-16.895267, 5.960527, -16.938391, None)],
    "rps": [(26.332929, 12.833131, 23.866657, 21.66634), (26.332929, 10.266505, 24.757192, 21.66634)],
    "left-right": [(-19.749697, 0, -19.749697, -19.74970)] * 2,
}
# The exploitability and return of the uniform policy, and of one whose chances grow with the action's position.
PEERS = {
    "beach-bar": [1.22126226, 0.55622163, 1.00757811, 0.68142134],
    "building-evacuation": [0.32126509, 32.85950834, 0.49906771, 32.85075872],
    "crowd-motion": [1.46748295, 53.90876697, 1.49643102, 53.89536660],
    "equilibrium-price": [22.21518569, -26.96518569, 29.19000034, -34.06500034],
    "linear-quadratic": [2.13812263, -4.53812291, 1.69934767, -4.48311740],
    "susceptible-infected": [5.46687391, -27.96981912, 11.54396945, -22.97491330],
    "crowd-modelling": [2.78668242, 27.42585093, None, None],
    "crowd-modelling-2d": [5.35477725, 55.33170186, None, None],
    "conservative-treasure-hunting": [None, None, 1.86766783, None],
    "mfglib-left-right": [None, None, 2 / 3, None],
    "random-linear": [None, None, 35.97713174, None],
    "rock-paper-scissors": [None, None, 0.75, None],
}


@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize("name", CLASSIC)
def test_classic_games_give_the_reference_figures(name, shifted):
    game = populace.load_game(name, shifted=shifted)
    *exact, nash_return = CLASSIC[name][shifted]
    uniform, soft, nash = populace.evaluate(game, "uniform"), populace.solve(game, temperature=1), populace.solve(game)
    assert [uniform.expected_return, uniform.exploitability, soft.expected_return] == pytest.approx(exact, abs=1e-6)
    assert nash.exploitability <= 1e-8
    assert nash_return is None or nash.expected_return == pytest.approx(nash_return, abs=1e-5)


@pytest.mark.parametrize("name", PEERS)
def test_the_peers_games_give_the_reference_figures_and_are_solved(name):
    game = populace.load_game(name)
    ramp = np.arange(1, len(game.actions) + 1) * np.ones((len(game.states), 1))
    scores = [populace.evaluate(game, policy) for policy in ("uniform", ramp / ramp.sum(-1, keepdims=True))]
    figures = [figure for score in scores for figure in (score.exploitability, score.expected_return)]
    for figure, expected in zip(figures, PEERS[name], strict=True):
        assert expected is None or figure == pytest.approx(expected, abs=1e-8)
    tolerance = 1e-8 if len(game.states) <= 100 else 1e-6
    assert populace.solve(game, tolerance=tolerance).exploitability <= tolerance


def test_bus_engine_meets_bellmans_equation():
    """By Hotz and Miller's inversion, the log odds of keeping depend only on costs and later chances of replacing."""
    keep, replace = populace.solve("bus-engine", temperature=1).policy[0].T
    later = np.log(replace)[np.minimum(np.arange(90)[:, None] + np.arange(3), 89)] @ [1682, 2555, 55] / 4292
    expected = 10.075 - 0.002293 * np.arange(90) - 0.9999 * (later - later[0])
    np.testing.assert_allclose(np.log(keep / replace), expected, atol=1e-7)


def test_predator_prey_is_an_equilibrium_for_each_type():
    solution = populace.solve("predator-prey")
    assert solution.policy.shape == (10, 3, 25, 5)
    assert [row["exploitability"] < 3e-8 for row in solution.by_type.values()] == [True] * 3


def test_the_catalogue_describes_every_game():
    games = populace.list_games().to_dict()["games"]
    assert [game["name"] for game in games] == list(BUILTINS)
    assert all(game["description"] and "discount" in game["parameters"] for game in games)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("malwar", {}, "Did you mean 'malware'"),
        ("malware", {"shift": True}, "Did you mean 'shifted'"),
        ("malware", {"shifted": "maybe"}, "true or false"),
        ("malware", {"discount": 1.5}, "from 0 to 1"),
        ("beach-bar", {"bar": 9}, "0 to 3"),
        ("random-linear", {"r1": np.eye(2), "r2": np.eye(3)}, r"`r2` needs shape \[2, 2\]"),
        ("crowd-motion", {"length": 10**6, "width": 10**6}, "needs about .* GiB"),
        ("bus-engine", {"bins": 10**12}, "needs about .* GiB"),
        ("malware", {"horizon": 10**12}, "needs about .* GiB"),
    ],
)
def test_bad_parameters_are_named(name, parameters, message):
    with pytest.raises(populace.GameError, match=message):
        populace.load_game(name, **parameters)
