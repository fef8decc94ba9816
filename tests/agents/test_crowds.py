import numpy as np
import pytest
from oracles.worlds import Commuters

from populace import DataError, agents

EFFORT, CENTRE, CONFORMITY, DISCOUNT = 2.0, 0.2, 0.8, 0.9


@pytest.fixture(scope="module")
def line():
    return agents.load_world("linear-quadratic-continuous")


def fixed_point():
    """Gains on x and on m and the policy's spread, by value iteration on V = -p x^2 / 2 + s x m."""
    p = s = own = crowd = 0.0
    for _ in range(1000):
        drift, stiffness = 1 - own - crowd, EFFORT + DISCOUNT * p
        own, crowd = DISCOUNT * p / stiffness, -DISCOUNT * s * drift / stiffness
        p, s = CENTRE + CONFORMITY + EFFORT * own, CONFORMITY - EFFORT * crowd
    return own, crowd, stiffness**-0.5


def test_the_closed_form_is_the_fixed_point_of_best_responses(line):
    gains = line.equilibrium()
    assert (gains.own, gains.crowd, gains.spread) == pytest.approx(fixed_point(), rel=1e-5)


def test_training_finds_the_equilibrium_and_carries_over_to_another_crowd(line):
    team, (own, crowd, _) = agents.train(line), fixed_point()
    places = np.linspace(0, 3, 256)
    steps = team.act({f"agent_{i}": [x] for i, x in enumerate(places)})
    truth = -own * places - crowd * places.mean()
    assert np.linalg.norm(np.ravel(list(steps.values())) - truth) < 0.02 * np.linalg.norm(truth)
    smaller = agents.load_world("linear-quadratic-continuous", agents=20)
    assert len(agents.record(smaller, team, 2).tracks) == 20


def test_mf_airl_recovers_the_coefficients(line):
    found = agents.fit(line, agents.record(line, "equilibrium"), "mf-airl").reward.coefficients()
    truth = {"a^2": -EFFORT / 2, "(x-m)^2": -(CENTRE + CONFORMITY) / 2, "(x-m)*m": -CENTRE}
    assert {term: found[term] for term in truth} == pytest.approx(truth, rel=0.05)


def test_an_interrupted_run_resumes_to_the_same_team(line, tmp_path):
    file, rounds = tmp_path / "checkpoint", iter(range(99))
    whole = agents.train(line, rounds=8)
    agents.train(line, rounds=8, checkpoint=file, watch=lambda team: next(rounds) == 2)
    resumed = agents.train(line, rounds=8, checkpoint=file, watch=lambda team: next(rounds) < 0)
    assert next(rounds) == 8
    np.testing.assert_array_equal(resumed.curve, whole.curve)
    with pytest.raises(DataError, match="another world, data, seed or settings"):
        agents.train(line, rounds=8, checkpoint=file, seed=1)


@pytest.mark.parametrize("method", ["mf-airl", "mfirl", "plirl"])
def test_each_method_learns_from_a_pettingzoo_crowd_whose_members_leave(method):
    rng, names = np.random.default_rng(0), Commuters().possible_agents
    roads = {name: rng.random((40, min(12 - seat, 6))) < 0.9 for seat, name in enumerate(names)}
    shown = agents.Demonstrations.from_arrays(
        {name: np.pad(taken, [(0, 0), (1, 0)]) for name, taken in roads.items()},
        roads,
        terminated={name: seat >= 6 for seat, name in enumerate(names)},
    )
    small = {"hidden": (), "critic_hidden": (), "reward_hidden": (), "rate": 0.03, "reward_rate": 0.02, "copies": 4}
    fit = agents.fit(Commuters, shown, method, rounds=60, **small)
    seen = {name: [1.0] for name in names[:9]}
    first, second = (fit.reward(seen, dict.fromkeys(seen, road))["commuter_0"] for road in (0, 1))
    assert second > first + 0.5
    assert set(fit.team.act(seen).values()) == {1}
