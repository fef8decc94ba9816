import networkx as nx
import numpy as np
import pytest
from oracles import social_capital as oracle
from pettingzoo.test import parallel_api_test

from populace import InputError, networks
from populace.networks import NetworkGame, grow, moves

KARATE = nx.karate_club_graph()


def choices(growth):
    """Each choice, with the graph that it was made in."""
    for time in np.unique(growth.history[:, 2])[1:]:
        before = nx.Graph(growth.history[growth.history[:, 2] < time, :2].tolist())
        for agent, target, _ in growth.history[growth.history[:, 2] == time]:
            yield before, agent, target


@pytest.mark.parametrize("sequential", [False, True])
@pytest.mark.parametrize("policy", ["random", "greedy", "untrained"])
def test_every_agent_makes_one_legal_link_a_round(policy, sequential):
    growth = grow(NetworkGame(30, steps=3, bonding=0.5, sequential=sequential), policy)
    assert all(target in oracle.two_steps_away(graph, agent) for graph, agent, target in choices(growth))
    assert np.bincount(growth.history[30:, 0]).tolist() == [3] * 30
    assert {frozenset(link) for link in growth.history[:, :2].tolist()} == set(map(frozenset, growth.edges.tolist()))
    assert (len(growth.edges) == 120) == sequential


def test_greedy_takes_the_best_gain_for_each_agents_own_weight():
    weights, gains = np.random.default_rng(0).random(34).round(), oracle.gains(KARATE)
    weights[:10] = 0.6
    for graph, agent, target in choices(grow(NetworkGame(KARATE, steps=1, bonding=weights), "greedy")):
        worth = {j: gains[agent, j] @ [weights[agent], 1 - weights[agent]] for j in oracle.two_steps_away(graph, agent)}
        assert worth[target] == pytest.approx(max(worth.values()), abs=1e-12)


@pytest.mark.parametrize("policy", ["greedy", "untrained"])
@pytest.mark.parametrize("bonding", [0, 1])
def test_ties_on_the_ring_fall_either_way(policy, bonding):
    first_round = grow(NetworkGame(200, steps=1, bonding=bonding), policy).history[200:]
    assert 70 < ((first_round[:, 1] - first_round[:, 0]) % 200 == 2).sum() < 130


def test_greedy_agents_pass_only_when_allowed_and_every_link_would_cost():
    graph = nx.barbell_graph(5, 0)
    gains = oracle.gains(graph)
    willing = {agent for (agent, _), gain in gains.items() if gain[0] > 0}
    made = grow(NetworkGame(graph, steps=1, passing=True), "greedy").history[21:, 0]
    assert set(made) == willing != set(graph)


def test_play_stops_at_complete_components():
    graph = nx.disjoint_union_all([nx.cycle_graph(5), nx.path_graph(4), nx.empty_graph(1)])
    growth = grow(NetworkGame(graph, steps=8), episodes=3)
    assert len(growth.edges) == 10 + 6
    assert growth.measures.components == 3


def test_the_seed_fixes_the_game():
    def edges(seed):
        return grow(NetworkGame(30, core=4, seed=seed), episodes=3, seed=seed).edges.tolist()

    assert edges(1) == edges(1) != edges(2)


def test_batches_cover_every_move(monkeypatch):
    monkeypatch.setattr(moves, "_MOVES_AT_ONCE", 100)
    batches = list(moves.moves_in_batches(networks.read_network(KARATE), np.arange(34)))
    found = sorted(link for batch in batches for link in zip(batch.movers, batch.targets, strict=True))
    assert len(batches) > 3
    assert found == sorted((i, j) for i in KARATE for j in oracle.two_steps_away(KARATE, i))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"graph": 2}, "from 3 up"),
        ({"graph": 10**9}, "limit is 50,000"),
        ({"steps": -1}, "steps"),
        ({"bonding": 1.5}, "between 0"),
        ({"bonding": float("nan")}, "between 0"),
        ({"bonding": [0.5, 0.5]}, "each of the 100"),
        ({"bonding": {0: 1}}, "no weight for node 1"),
        ({"core": 101}, "does not fit"),
        ({"core": ["ann"]}, "no node 'ann'"),
        ({"restart": 0}, "restart"),
    ],
)
def test_a_bad_game_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        NetworkGame(**settings)


def test_the_environment_keeps_to_pettingzoo():
    parallel_api_test(networks.NetworkEnv(NetworkGame(8, steps=6)), num_cycles=10)


def test_the_environment_shows_two_hops_and_pays_the_change_in_capital():
    weights, graph = np.linspace(0, 1, 34), nx.Graph(KARATE.edges)
    graph = nx.Graph(nx.to_numpy_array(graph, nodelist=range(34)))
    env = networks.NetworkEnv(NetworkGame(graph, steps=1, bonding=weights))
    observations, _ = env.reset()
    seen = observations["agent_16"]
    assert env.observation_space("agent_16").contains(seen)
    assert nx.utils.edges_equal(nx.Graph(seen["adjacency"]).edges, nx.ego_graph(graph, 16, radius=2).edges)
    assert set(np.flatnonzero(seen["action_mask"])) == oracle.two_steps_away(graph, 16)

    actions = {agent: observation["action_mask"].argmax() for agent, observation in observations.items()}
    with pytest.raises(InputError, match="agent_3 cannot take the action 3"):
        env.step(actions | {"agent_3": 3})
    _, rewards, ended, _, _ = env.step(actions)
    after = nx.compose(graph, nx.Graph(list(enumerate(actions.values()))))
    before, now = (weights * oracle.bonding(g) + (1 - weights) * oracle.bridging(g) for g in (graph, after))
    np.testing.assert_allclose(list(rewards.values()), now - before, 0, 1e-12)
    assert all(ended.values())
    assert env.agents == []
