"""Games as users write them: every form of each rule, and what is refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO
from oracles.mean_field import judge

import populace
from populace import Game, GameError, Moves, Space, Sparse

RANDOM = np.random.default_rng(0)
REWARD, CHANCES = RANDOM.normal(size=(4, 3)), RANDOM.dirichlet(np.ones(4), (4, 3))
POLICY, EVERYWHERE = RANDOM.dirichlet(np.ones(3), (5, 4)), np.tile(np.arange(4), (4, 3, 1))
PLAIN = {
    "initial": [0.1, 0.2, 0.3, 0.4],
    "actions": 3,
    "horizon": 5,
    "discount": 0.9,
    "reward": lambda t, crowd: REWARD - 2.0 * crowd[:, None],
    "transition": CHANCES,
}


def assert_scores_as(game, arguments, policy=POLICY, tolerance=1e-12):
    score, expected = populace.evaluate(game, policy), judge(policy, **arguments)
    for name in ("flow", "expected_return", "exploitability"):
        np.testing.assert_allclose(getattr(score, name), getattr(expected, name), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "form",
    [
        CHANCES.tolist(),
        lambda t, crowd: CHANCES,
        Sparse(EVERYWHERE, CHANCES),
        lambda t, crowd: Sparse(EVERYWHERE, CHANCES),
        scipy.sparse.csr_matrix(CHANCES.reshape(12, 4)),
        scipy.sparse.coo_array(CHANCES),
        [scipy.sparse.csr_array(CHANCES[:, action]) for action in range(3)],
    ],
)
def test_every_form_of_a_transition_means_the_same(form):
    assert_scores_as(Game(**PLAIN | {"transition": form}), PLAIN)


def test_single_precision_tables_lose_nobody():
    table = jnp.asarray(CHANCES)
    assert table.dtype == np.float32
    for form in (lambda t, crowd: table, BCOO.fromdense(table, nse=60)):
        game = Game(**PLAIN | {"transition": form})
        assert_scores_as(game, PLAIN, tolerance=1e-6)
        np.testing.assert_allclose(populace.evaluate(game, POLICY).flow.sum(-1), 1, rtol=0, atol=1e-14)


def test_a_function_may_use_time_as_a_python_number():
    arguments = PLAIN | {"reward": lambda t, crowd: (REWARD if t < 2 else t * REWARD) - crowd[:, None]}
    assert_scores_as(Game(**arguments), arguments)


def test_new_numbers_are_used_and_compile_nothing():
    def crowded(cost):
        return PLAIN | {"reward": lambda t, crowd: REWARD - cost * crowd[:, None], "discount": cost / 10}

    populace.solve(Game(**crowded(2.0)))
    game = Game(**crowded(3.0))
    with jax.no_tracing(True):
        solution = populace.solve(game, tolerance=1e-9)
    assert judge(solution.policy, **crowded(3.0)).exploitability < 1e-9


@pytest.mark.parametrize(("shape", "wrap"), [((2, 3), True), ((15, 14), False)])
def test_a_walk_on_a_grid_is_its_table_of_moves(shape, wrap):
    space, steps, slips = Space(*shape, wrap=wrap), [(0, 0), (2, -1), (-1, 0)], [(0, 0), (1, 1), (0, -1)]
    table = np.zeros((space.size, 3, space.size))
    for state, action, slip in np.ndindex(space.size, 3, 3):
        aim = np.add(np.unravel_index(state, shape), steps[action]) + slips[slip]
        table[state, action, np.ravel_multi_index(aim, shape, "wrap" if wrap else "clip")] += (0.5, 0.3, 0.2)[slip]
    generator = np.random.default_rng(1)
    arguments = {"initial": generator.dirichlet(np.ones(space.size)), "actions": 3, "horizon": 3, "transition": table}
    arguments["reward"] = generator.normal(size=(space.size, 3))
    policy = generator.dirichlet(np.ones(3), (3, space.size))
    for form in (space.walk(steps, slips=slips, chances=[0.5, 0.3, 0.2]), scipy.sparse.coo_array(table), table):
        assert_scores_as(Game(**arguments | {"transition": form}), arguments, policy)


@pytest.mark.parametrize("shape", [(7,), (4, 1), (3, 4, 5)])
def test_a_grid_of_any_dimension_moves_several_types_as_its_table_does(shape):
    space, generator = Space(*shape), np.random.default_rng(0)
    walk, moves = space.walk(noise=0.2), np.arange(len(space.neighbours))
    successors = walk.lead(np.arange(space.size)[:, None, None], moves[:, None], moves)
    table = np.einsum("sabt,b->sat", np.eye(space.size)[successors], walk.chances)
    value, mass = generator.random((2, space.size)), generator.random((2, space.size, len(moves)))
    with jax.enable_x64(True):
        expected, pushed = jax.jit(walk.expect)(value), jax.jit(walk.push)(mass)
    np.testing.assert_allclose(expected, np.einsum("sat,yt->ysa", table, value))
    np.testing.assert_allclose(pushed, np.tensordot(mass, table, 2))


def test_landing_between_points_keeps_the_mean():
    space = Space([0, 0.3, 1.0], np.linspace(-1, 1, 5))
    targets = np.random.default_rng(0).uniform([0, -1], [1, 1], (15, 2, 3, 2))
    moves = space.land(targets)
    mean = (moves.probabilities[..., None] * space.coordinates[moves.successors]).sum(-2)
    np.testing.assert_allclose(mean, targets.mean(2), atol=1e-14)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initial": [1, 2, 3, 4]}, "sums to 10, not 1"),
        ({"initial": [1.5, -0.5, 0, 0]}, "cannot be negative"),
        ({"initial": [np.nan, 1, 0, 0]}, r"nan at index \[0\]"),
        ({"actions": ["a", "a", "b"]}, "'a' more than once"),
        ({"states": ["a", "b"]}, "gives 2 states, but `initial` has 4"),
        ({"horizon": 0}, "whole number from 1 up"),
        ({"horizon": None, "discount": 1}, "`discount` below 1"),
        ({"horizon": None, "reward": lambda t, crowd: t * REWARD}, "reads `t`"),
        ({"crowd": "choice"}, "Did you mean 'choices'"),
        ({"reward": lambda t, crowd: -crowd}, r"shape \[4\], but the game needs \[4, 3\]"),
        ({"reward": lambda t, crowd: REWARD - np.log(crowd)[:, None]}, "Write it with jax.numpy"),
        ({"reward": lambda t, crowd: REWARD - crowd[:, 0]}, 'crowd="choices"'),
        ({"reward": lambda t, crowd: REWARD * jnp.sqrt(2.0 - t)}, "NaN at t = 3, state 0, action 0"),
        ({"reward": lambda t, crowd: -jnp.log(crowd)[:, None], "initial": [1, 0, 0, 0]}, "add a floor"),
        ({"transition": 0.9 * CHANCES}, "do not sum to 1 at t = 0, state 0, action 0"),
        ({"transition": 9 * CHANCES - 2}, "negative chance"),
        ({"transition": CHANCES.swapaxes(0, 1)}, r"needs \[4, 3, 4\]"),
        ({"transition": Sparse(EVERYWHERE + 1, CHANCES)}, "successor 4"),
        ({"transition": Moves()}, "4 states and 3 actions"),
        ({"allowed": np.arange(12).reshape(4, 3) > 2}, "Every action is forbidden in state 0"),
        ({"meets": [[1]]}, "need `types=`"),
        ({"horizon": 10**12}, "needs about .* GiB"),
    ],
)
def test_a_bad_game_is_refused_with_its_cause(change, message):
    with pytest.raises(GameError, match=message):
        Game(**PLAIN | change)


def test_a_fault_that_shows_only_along_the_flow_is_reported():
    game = Game(
        initial=[0.5, 0.5], actions=2, horizon=2, transition=Moves(), reward=lambda t, m: jnp.sqrt(m - 0.2)[:, None]
    )
    with pytest.raises(GameError, match="NaN at t = 1, state 1"):
        populace.evaluate(game, [[1, 0], [1, 0]])
