import itertools
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import fsolve
from scipy.special import log_softmax, logsumexp

from populace.core import stationary
from populace.core.blocks import rewritten, summed
from populace.core.choice import average, soft_policy
from populace.core.fixed_point import feedback, fixed_point
from populace.core.passes import respond
from populace.core.transitions import Dense, Moves, Sparse


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def random_sparse(rng, states, actions):
    successors, chances = rng.integers(states, size=(states, actions, 3)), rng.dirichlet(np.ones(3), (states, actions))
    table = np.zeros((states, actions, states))
    np.add.at(table, (*np.indices(successors.shape)[:2], successors), chances)
    return Sparse(jnp.asarray(successors), jnp.asarray(chances)), table


def test_operators_agree_with_their_full_tables():
    rng = np.random.default_rng(0)
    sparse, table = random_sparse(rng, 4, 4)
    value, mass = rng.normal(size=4), rng.random((4, 4))
    for operator, full in ((sparse, table), (Dense(table), table), (Moves(), np.broadcast_to(np.eye(4), (4, 4, 4)))):
        np.testing.assert_allclose(np.broadcast_to(operator.expect(jnp.asarray(value)), (4, 4)), full @ value)
        np.testing.assert_allclose(operator.push(mass), np.tensordot(mass, full, 2))
        np.testing.assert_allclose(operator.chain(mass), np.einsum("sa,sat->st", mass, full))


@pytest.mark.parametrize("kind", ["same chances", "own chances", "no pattern"])
def test_a_prepared_sparse_operator_is_its_table(kind):
    rng, states = np.random.default_rng(0), 300
    successors = np.clip(np.arange(states)[:, None, None] + np.array([[-17, 0, 1], [0, 2, 40]]), 0, states - 1)
    chances = rng.dirichlet(np.ones(3), (1 if kind == "same chances" else states, 2)) * np.ones((states, 1, 1))
    odd = rng.random((states, 2)) < (0.9 if kind == "no pattern" else 0.1)
    successors[odd], chances[odd] = rng.integers(states, size=(odd.sum(), 3)), [0.7, 0, 0.3]
    table = np.zeros((states, 2, states))
    np.add.at(table, (*np.indices(successors.shape)[:2], successors), chances)
    value, mass = rng.normal(size=(2, states)), rng.random((2, states, 2))

    operator = Sparse(successors, chances).prepared()

    assert (operator.stencil is None) == (kind == "no pattern")
    np.testing.assert_allclose(jax.jit(Sparse.expect)(operator, value), np.einsum("sat,gt->gsa", table, value))
    np.testing.assert_allclose(jax.jit(Sparse.push)(operator, mass), np.tensordot(mass, table, 2))


def test_a_table_of_mostly_zeros_is_thinned_and_no_other():
    rng = np.random.default_rng(0)
    table, value = random_sparse(rng, 60, 2)[1], rng.normal(size=60)
    by_type = np.stack([table, table[..., ::-1]])
    thin = Dense(table).thinned()
    assert thin.successors.shape == (60, 2, 3)
    np.testing.assert_allclose(thin.expect(value), table @ value)
    assert isinstance(Dense(by_type).thinned(), Dense)


def test_work_in_blocks_meets_every_row_once():
    table, scale = (np.random.default_rng(0).random((3, 12_007, width)) for width in (3, 1))
    changed = jax.jit(partial(rewritten, lambda rows, by: by * rows.cumsum(-1)))(table, scale)
    (total,) = jax.jit(partial(summed, lambda rows: (rows.max(-1),)))(table)
    np.testing.assert_allclose(changed, scale * table.cumsum(-1))
    assert total == pytest.approx(table.max(-1).sum(), rel=1e-12)


def test_soft_response_is_a_softmax_over_whole_plans():
    periods, places, temperature = 4, 3, 0.7
    reward = np.random.default_rng(0).normal(size=(periods, places, places))
    plans = np.array(list(itertools.product(range(places), repeat=periods)))
    visits = (np.arange(periods), np.insert(plans[:, :-1], 0, 0, axis=1), plans)
    arena = SimpleNamespace(discount=1.0, reward=lambda t, _: jnp.asarray(reward)[t], transition=lambda *_: Moves())

    policy = soft_policy(respond(arena, None, jnp.zeros(places), temperature, periods).q, temperature)

    expected = log_softmax(reward[visits].sum(1) / temperature)
    np.testing.assert_allclose(np.log(policy)[visits].sum(1), expected, atol=1e-12)


def test_a_forbidden_action_is_never_taken_and_leaves_gradients_finite():
    def earned(reward):
        q = reward + jnp.array([0, -jnp.inf, 0])
        return average(soft_policy(q, 1.0), q)

    assert earned(jnp.array([1.0, 5.0, 1.0])) == 1
    np.testing.assert_allclose(jax.grad(earned)(jnp.array([1.0, 5.0, 1.0])), [0.5, 0, 0.5])


@pytest.mark.parametrize("most_factored", [1500, 0])
def test_agents_who_never_stop_solve_bellmans_equation_at_a_discount_near_one(most_factored, monkeypatch):
    monkeypatch.setattr(stationary, "MAX_FACTORED_STATES", most_factored)
    rng, discount = np.random.default_rng(1), 0.9999
    (operator, table), reward = random_sparse(rng, 12, 3), rng.normal(size=(12, 3))

    def value_of(reward):
        return stationary.stationary_value(reward, operator, jnp.array(discount), 1.0, jnp.zeros(12))

    def by_scipy(reward):
        return fsolve(lambda v: logsumexp(reward + discount * table @ v, axis=1) - v, np.full(12, 1e4), xtol=1e-13)

    found, nudge = value_of(reward), rng.normal(size=reward.shape)
    assert found.converged
    np.testing.assert_allclose(found.value, by_scipy(reward), rtol=1e-9)
    slope = jax.jvp(lambda reward: value_of(reward).value, (reward,), (nudge,))[1]
    np.testing.assert_allclose(
        slope, (by_scipy(reward + 1e-4 * nudge) - by_scipy(reward - 1e-4 * nudge)) / 2e-4, rtol=1e-5
    )


def test_a_fixed_point_is_found_where_plain_iteration_flies_apart():
    appeal = np.array([3.0, 0.0, -2.0, 1.0])

    def step(shares):
        return np.exp(log_softmax(appeal - 200 * shares))

    found = fixed_point(step, np.array([1.0, 0, 0, 0]), tolerance=1e-11)
    assert found.converged
    np.testing.assert_allclose(found.point, fsolve(lambda x: step(x) - x, 0.25 + (appeal - 0.5) / 200), atol=1e-9)


def test_a_map_with_no_fixed_point_is_reported():
    assert not fixed_point(lambda x: np.where(x > 0.5, 0.0, 1.0), np.zeros(1), tolerance=1e-9, patience=5).converged


def test_feedback_is_the_rightmost_eigenvalue():
    assert feedback(lambda x: np.array([-30, 0.2, 1.4]) * x, np.ones(3)) == pytest.approx(1.4, abs=1e-4)
