"""Crowds of choices, types, forbidden actions and stationary games, solved and then fitted."""

import jax.numpy as jnp
import numpy as np
import pytest
from oracles.mean_field import judge, random_game

import populace
from populace import Game

RANDOM = np.random.default_rng(3)
CHANCES = RANDOM.dirichlet(np.full(4, 0.5), (4, 3))
BASE = 0.5 * np.arange(4)[:, None] - 0.3 * np.arange(3)
COMMON = {"initial": [0.7, 0.1, 0.1, 0.1], "actions": 3, "horizon": 6, "discount": 0.9}
MEETS = np.array([[0.2, 0.8], [0.6, 0.4]])


def with_choices(xp):
    def transition(t, choices):
        weights = CHANCES * xp.exp(choices.sum(0)[:, None] * np.arange(4))
        return weights / weights.sum(-1, keepdims=True)

    return COMMON | {
        "crowd": "choices",
        "reward": lambda t, choices: np.where(np.eye(4, 3), -np.inf, BASE) - 2 * choices.sum(0),
        "transition": transition,
        "terminal": lambda crowd: -crowd,
    }


def typed_reward(t, met):
    return np.array([1, 2])[:, None, None] * BASE - 3 * met[..., None]


@pytest.mark.parametrize("method", ["auto", "newton"])
def test_a_crowd_of_choices_with_forbidden_actions_and_an_ending(method):
    solution = populace.solve(Game(**with_choices(jnp)), method=method)
    assert judge(solution.policy, **with_choices(np)).exploitability < 1.001e-8
    assert not solution.policy[:, range(3), range(3)].any()


@pytest.mark.parametrize("method", ["auto", "newton"])
def test_each_type_answers_the_mix_that_it_meets(method):
    game = Game(**COMMON, types={"a": 0.3, "b": 0.7}, meets=MEETS, reward=typed_reward, transition=CHANCES)
    solution = populace.solve(game, method=method)
    truth = judge(
        solution.policy,
        **COMMON | {"initial": game.initial},
        reward=lambda t, own: typed_reward(t, MEETS @ own),
        transition=CHANCES,
    )
    assert truth.exploitability.max() < 4e-8
    assert [row["expected_return"] for row in solution.by_type.values()] == pytest.approx(truth.expected_return)
    assert solution.expected_return == pytest.approx(truth.expected_return @ [0.3, 0.7])


@pytest.mark.parametrize(("seed", "strength"), [(0, 1.0), (2, 10.0), (0, 30.0)])
def test_a_stationary_crowd_stays_put_and_nobody_gains(seed, strength):
    solution = populace.solve(Game(**random_game(seed, 8, 3, None, strength, xp=jnp) | {"discount": 0.9}))
    rules, crowd = random_game(seed, 8, 3, None, strength), solution.flow[0]
    frozen = {name: rules[name](0, crowd) for name in ("reward", "transition")}
    truth = judge(solution.policy.repeat(300, 0), initial=crowd, discount=0.9, **frozen)
    np.testing.assert_allclose(truth.flow[1], crowd, rtol=0, atol=1e-8)
    assert truth.exploitability < 2e-8
    assert solution.expected_return == pytest.approx(truth.expected_return, abs=1e-6)


@pytest.mark.parametrize("out", [0.2, 0.375, 1.0])
def test_an_epidemic_settles_where_theory_says(out):
    """Also just above the threshold, where it creeps."""
    game = populace.load_game("virus", horizon=None)
    infected = populace.evaluate(game, [[out, 1 - out], [1, 0]]).flow[0, 1]
    assert infected == pytest.approx(max(0, 1 - 0.3 / (0.81 * out)), abs=1e-9)


def assert_recovers(game, formula, truth, **options):
    model = populace.fit(populace.read_panel(populace.simulate(game, 20_000, **options)), formula, game=game)
    rows = model.to_dict()["coefficients"]
    estimates, errors = (np.array([row[name] for row in rows]) for name in ("estimate", "std_error"))
    assert (np.abs(estimates - truth) < 4 * errors).all()
    assert (errors < np.abs(truth) / 2).all()


def test_fit_recovers_the_reward_of_a_crowd_of_choices():
    assert_recovers(Game(**with_choices(jnp)), "state + action + action_share", [0.5, -0.3, -2])


def test_fit_recovers_each_types_reward():
    game = Game(**COMMON, types={"a": 0.3, "b": 0.7}, meets=MEETS, reward=typed_reward, transition=CHANCES)
    assert_recovers(game, "state + action + share", [0.5, 1, -0.3, -0.6, -3, -3])


def test_fit_recovers_the_reward_of_a_stationary_crowd_on_a_grid():
    line = populace.Space(6)
    game = Game(
        initial=line.uniform,
        actions=3,
        horizon=None,
        discount=0.8,
        reward=lambda t, crowd: (0.3 * np.arange(6) - jnp.log(crowd))[:, None] - 0.4 * np.arange(3),
        transition=line.walk(noise=0.2),
    )
    assert_recovers(game, "state + action + log(share)", [0.3, -0.4, -1], steps=10)
