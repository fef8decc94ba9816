import networkx as nx
import numpy as np
import polars as pl
import pytest
from oracles import social_capital as oracle
from scipy import optimize, special

from populace import DataError, networks
from populace.networks import Greedy, NetworkGame, fit, grow
from populace.networks.motives import link_choices


def simulated(weights, *, nodes=100, steps=5, seed=0):
    return grow(NetworkGame(nodes, steps=steps, bonding=weights), Greedy(temperature=0.004), seed=seed).history


@pytest.mark.parametrize("weight", [0.0, 0.4, 0.8, 1.0])
def test_the_simulated_weight_is_recovered(weight):
    found = fit(simulated(weight))
    alone = found.models["capitals"]
    assert abs(alone.weight.estimate - weight) < 3 * alone.weight.std_error < 0.15
    assert sum(term.estimate for term in alone.coefficients) == pytest.approx(1 / 0.004, rel=0.25)
    assert abs(found.weight.estimate - weight) < 3 * found.weight.std_error
    assert found.held_out["capitals"] < found.held_out["rivals"] < found.held_out["uniform"]


def test_each_persons_weight_is_recovered():
    weights = np.random.default_rng(0).random(100)
    people = fit(simulated(weights)).people
    assert np.corrcoef([person.weight for person in people], weights)[0, 1] > 0.7
    assert np.mean([abs(person.weight - weights[person.name]) < 2 * person.sd for person in people]) > 0.88


class FanOfHubs(networks.Player):
    """Cares for no capital, and prefers targets with many links."""

    def scores(self, turn, moves, rng):
        return 10 * np.log(turn.position.network.degrees[moves.targets]) + rng.gumbel(size=len(moves.targets))


def test_people_who_follow_a_rival_motive_keep_the_prior():
    people = fit(grow(NetworkGame(), FanOfHubs()).history).people
    assert min(person.sd for person in people) > 0.25  # The prior's is 0.30.


def test_the_estimates_match_a_likelihood_built_from_scratch():
    history = grow(NetworkGame(14, steps=3, sequential=True), "random").history
    situations = []
    for agent, target, time in history[14:]:
        graph = nx.Graph(history[history[:, 2] < time, :2].tolist())
        options = [target, *(oracle.two_steps_away(graph, agent) - {target})]
        after = [nx.compose(graph, nx.Graph([(agent, option)])) for option in options]
        common = [len(nx.common_neighbors(graph, agent, option)) for option in options]
        capitals = [[oracle.bonding(g)[agent], oracle.bridging(g)[agent]] for g in after]
        situations.append(np.c_[capitals, np.log(common), np.log([graph.degree[option] for option in options])])
    best = optimize.minimize(lambda b: -sum(special.log_softmax(x @ b)[0] for x in situations), np.zeros(4), tol=1e-9)
    both = fit(history).models["both"]
    assert both.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    assert [term.estimate for term in both.coefficients] == pytest.approx(best.x, rel=1e-2)


def test_random_links_get_no_weight():
    found = fit(grow(NetworkGame(), "random").history)
    assert found.weight.estimate is None
    assert "do not clearly seek capital" in str(found)


def test_choices_without_noise_get_no_number():
    found = fit(grow(NetworkGame(40, steps=3), "greedy").history)
    assert found.models["capitals"].coefficients[0].estimate is None
    assert found.weight.estimate is None


def test_names_dates_order_and_repeats_change_nothing():
    history = simulated(0.5, nodes=40, steps=4)
    rows = [(f"p{i:02}", f"p{j:02}", f"{12 + time} Mar 2020") for i, j, time in history]
    noise = [(j, i, "1 Apr 2020") for i, j, _ in rows] + [("p01", "p01", "13 Mar 2020")]
    frame = pl.DataFrame(rows + noise, ["Sender", "Recipient", "Date"], orient="row").sample(fraction=1, shuffle=True)
    assert fit(frame).weight.estimate == pytest.approx(fit(history).weight.estimate, abs=1e-9)


def test_sampled_options_keep_the_estimate(monkeypatch):
    monkeypatch.setattr(link_choices, "_MOST_CELLS", 0)
    monkeypatch.setattr(link_choices, "_FEWEST_OPTIONS", 4)
    found = fit(simulated(0.4))
    assert abs(found.weight.estimate - 0.4) < 3 * found.weight.std_error
    assert "a random 4 of the options" in found.notes[-1]


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ([(0, 1), (1, 2)], "column of times"),
        ([(0, 1, 5), (1, 2, 5), (0, 2, 5)], "no choice to learn from"),
        ([(0, 1, "01/02/2020"), (1, 2, "03/02/2020")], "ambiguous"),
        ([(0, 1, "2020-01-02"), (1, 2, "2020-01-03"), (2, 3, "soon")], "'soon'"),
    ],
)
def test_unusable_links_name_the_cause(links, message):
    with pytest.raises(DataError, match=message):
        networks.fit(links)


def test_on_enron_the_rivals_predict_better_than_the_capitals(real_data):
    losses = fit(real_data / "enron.csv.gz").held_out
    assert losses["rivals"] < losses["capitals"] < losses["uniform"]
