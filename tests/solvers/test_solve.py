"""Equilibria, judged by an independent NumPy program or known in closed form."""

import jax.numpy as jnp
import numpy as np
import pytest
from oracles.mean_field import judge, random_game

import populace
from populace import Game, InputError, Moves, NotConverged


def both(*draw):
    return Game(**random_game(*draw, xp=jnp)), random_game(*draw)


def sides(right_cost):
    """One choice of a side, which costs its share times 1 or `right_cost`."""
    return populace.load_game("mfglib-left-right", right_cost=right_cost)


@pytest.mark.parametrize("strength", [1.0, 3.0, 10.0])
@pytest.mark.parametrize("seed", range(4))
def test_random_games_are_solved_by_default(seed, strength):
    game, arguments = both(seed, 5, 3, 8, strength)
    solution = populace.solve(game)
    truth = judge(solution.policy, **arguments)
    assert truth.exploitability < 1.001e-8
    assert [solution.exploitability, solution.expected_return] == pytest.approx(
        [truth.exploitability, truth.expected_return], rel=0, abs=1e-11
    )
    np.testing.assert_allclose(solution.flow, truth.flow, atol=1e-11)


@pytest.mark.parametrize("method", ["auto", "newton"])
@pytest.mark.parametrize("temperature", [1.0, 0.02])
def test_a_soft_equilibrium_is_the_response_to_its_own_flow(temperature, method):
    game, arguments = both(1, 5, 3, 8, 10.0)
    solution = populace.solve(game, temperature=temperature, method=method)
    truth = judge(solution.policy, **arguments, temperature=temperature)
    np.testing.assert_allclose(solution.policy, truth.response, rtol=0, atol=1.1e-8)
    assert solution.expected_return == pytest.approx(truth.expected_return, abs=1e-10)
    gap = judge(np.full((8, 5, 3), 1 / 3), **arguments, temperature=temperature).exploitability
    assert populace.evaluate(game, "uniform", temperature=temperature).exploitability == pytest.approx(gap)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("fictitious-play", {}),
        ("mirror-descent", {}),
        ("prior-descent", {}),
        ("fixed-point", {"rate": 0.001}),
        ("optimistic", {}),
        ("newton", {}),
    ],
)
def test_each_named_method_finds_the_closed_form(method, options):
    solution = populace.solve(sides(3.0), method=method, tolerance=1e-3, **options)
    assert solution.method == method
    assert solution.flow[1] == pytest.approx([0, 0.75, 0.25], abs=2e-3)
    assert solution.history[0] == pytest.approx(0.5)
    assert solution.history[-1] == pytest.approx(solution.exploitability)


def test_mirror_descent_takes_the_published_step():
    solution = populace.solve(sides(3.0), method="mirror-descent", rate=0.7, max_steps=1, strict=False)
    assert solution.policy[0, 0, 0] == pytest.approx(1 / (1 + np.exp(-0.7 * (1.5 - 0.5))))


def test_a_warm_start_saves_steps():
    cold = populace.solve("malware")
    assert populace.solve("malware", start=cold).steps == 0
    shifted = populace.load_game("malware", shifted=True)
    warm = populace.solve(shifted, start=cold)
    assert warm.expected_return == pytest.approx(-21.55914, abs=1e-5)
    assert warm.steps < populace.solve(shifted).steps


def test_a_batch_gives_each_games_own_answer():
    costs = np.linspace(0.5, 4, 5)
    solutions = populace.solve_many([*map(sides, costs), "malware"])
    assert [one.flow[1, 1] for one in solutions[:-1]] == pytest.approx(costs / (1 + costs), abs=1e-6)
    assert solutions[-1].expected_return == pytest.approx(-21.55414, abs=1e-5)


def test_a_large_game_is_swept_as_a_small_one_is():
    """A ring that repeats a small ring's pattern has the same equilibrium on each copy."""

    def solved(copies):
        ring, appeal = populace.Space(5 * copies, wrap=True), np.tile([0, 1, 0.5, 0, 0.2], copies)
        reward = lambda t, crowd: (appeal - copies * crowd)[:, None]  # noqa: E731
        game = Game(initial=ring.uniform, actions=3, horizon=4, reward=reward, transition=ring.walk(noise=0.2))
        return populace.solve(game, temperature=0.3)

    np.testing.assert_allclose(solved(1700).policy, np.tile(solved(1).policy, (1, 1700, 1)), atol=1e-7)


def test_a_nash_equilibrium_beyond_newtons_reach_is_exact():
    game = populace.load_game("crowd-modelling-2d", size=24)
    solution = populace.solve(game)
    walk, cells = game.arena().transition(0, None), np.arange(24**2)
    table = np.zeros((24**2, 5, 24**2))
    for slip, chance in enumerate(np.full(5, 0.2)):
        table[cells[:, None], np.arange(5), walk.lead(cells[:, None], np.arange(5), slip)] += chance
    appeal = 2 - np.abs(game.coordinates - 12).sum(-1) / 12
    effort = np.array([1, 1, 0, 1, 1]) / 24

    def reward(t, crowd):
        return (appeal - np.log(crowd))[:, None] - effort * (t < 9)

    truth = judge(solution.policy, initial=game.initial, actions=5, horizon=10, reward=reward, transition=table)
    assert solution.method == "projected"
    assert truth.exploitability < 1.001e-8


def test_a_game_with_no_equilibrium_never_looks_solved():
    def flee(t, crowd):
        return jnp.where(crowd[0] > 0.3, np.array([[0], [1.0]]), np.array([[1.0], [0]]))

    game = Game(initial=[0.5, 0.5], actions=2, horizon=2, transition=Moves(), reward=flee)
    with pytest.raises(NotConverged, match="No Nash equilibrium") as failure:
        populace.solve(game, max_steps=600)
    for best in (failure.value.result, populace.solve(game, max_steps=600, strict=False)):
        assert not best.converged
        assert "NOT CONVERGED" in str(best)
        assert 0.3 <= best.exploitability < 0.31


def test_several_equilibria_are_told_apart():
    herd = Game(
        initial=[0.5, 0.5],
        actions=2,
        horizon=2,
        transition=Moves(),
        reward=lambda t, m: (m * np.array([1, 2]))[:, None],
    )
    found = populace.find_equilibria(herd)
    np.testing.assert_allclose([one.flow[1] for one in found], [[0, 1], [1, 0]], atol=1e-6)
    assert len(populace.find_equilibria(sides(2.0))) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": -1}, "from 0 up"),
        ({"tolerance": 0}, "above 0"),
        ({"method": "newtn"}, "Did you mean 'newton'"),
        ({"rate": 0.5}, "finds its own step size"),
        ({"start": np.full((3, 2), 0.5)}, r"needs \[50, 10, 2\]"),
        ({"start": np.ones((10, 2))}, "sums to 2"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        populace.solve("malware", **options)
