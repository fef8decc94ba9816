import numpy as np
import polars as pl
import pytest

import populace


def shares(panel, shape):
    counts = np.zeros(shape)
    np.add.at(counts, tuple(panel[name].to_physical().to_numpy() for name in ("time", "state", "action")), 1)
    return counts / counts[0].sum()


@pytest.mark.parametrize("name", ["malware", "virus", "crowd-modelling"])
def test_a_large_crowd_follows_the_soft_equilibrium(name):
    solution, panel = populace.solve(name, temperature=1), populace.simulate(name, 40_000)
    expected = solution.flow[:-1, :, None] * solution.policy
    np.testing.assert_allclose(shares(panel, expected.shape), expected, atol=0.015)


def test_each_market_is_moved_by_the_crowd_that_formed_in_it():
    """Alone, an agent who recovers has nobody to catch the virus from."""
    panel = populace.simulate("virus", 1, markets=200)
    assert panel["market"].n_unique() == panel["agent"].n_unique() == 200
    infected = (panel["state"] == "infected").to_numpy().reshape(200, 50)
    assert infected[:, 0].any()
    assert not (infected[:, 1:] & ~infected[:, :-1]).any()


def test_the_seed_decides_the_panel():
    first, again, other = (populace.simulate("malware", 50, seed=seed) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_types_come_in_their_proportions():
    panel = populace.simulate("predator-prey", 30, policy="uniform")
    assert panel.group_by("type").agg(pl.col("agent").n_unique())["agent"].to_list() == [10, 10, 10]


@pytest.mark.parametrize("agents", [2, 10])
def test_a_deviator_gains_by_counting_itself(agents):
    """The sides cost 1 and 2 times their share, and two thirds go left. Going left for sure gains 1 / (3 N)."""
    found = populace.evaluate_finite("mfglib-left-right", populace.solve("mfglib-left-right"), agents)
    assert found.deviation_gain == pytest.approx(1 / (3 * agents), abs=4 * found.gain_error)
    assert found.expected_return == pytest.approx(-2 / 3 * (1 + 1 / agents), abs=4 * found.return_error)
    assert found.gain_error < found.deviation_gain / 5


def test_in_a_large_crowd_a_deviator_gains_the_exploitability():
    found = populace.evaluate_finite("malware", "uniform", 2000, runs=30)
    assert [found.deviation_gain, found.expected_return] == pytest.approx([27.710848, -49.269986], abs=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"agents": 0}, "from 1 up"), ({"agents": 10**12}, "GiB"), ({"agents": 5, "steps": 51}, "ends after 50")],
)
def test_a_bad_simulation_is_refused(options, message):
    with pytest.raises(populace.InputError, match=message):
        populace.simulate("malware", **options)
