import igraph
import networkx as nx
import numpy as np
import pytest
from oracles import social_capital as oracle

from populace import InputError, networks
from populace.networks import bonding, bridging, kernels
from populace.networks.moves import legal_moves
from populace.networks.position import Position, Scales

SMALL = {
    "karate": nx.karate_club_graph(),
    "grid": nx.convert_node_labels_to_integers(nx.grid_2d_graph(4, 5)),
    "odd ring": nx.cycle_graph(9),
    "star": nx.star_graph(5),
    "pieces": nx.disjoint_union_all([nx.gnm_random_graph(14, 22, seed=1), nx.path_graph(4), nx.empty_graph(2)]),
}
LARGE = {
    "small world": nx.watts_strogatz_graph(400, 6, 0.02, seed=0),
    "scale-free": nx.barabasi_albert_graph(300, 3, seed=0),
    "many pieces": nx.gnm_random_graph(400, 300, seed=0),
}


@pytest.mark.parametrize("name", [*SMALL, *LARGE])
def test_capitals_match_igraph(name):
    graph = (SMALL | LARGE)[name]
    peer, size = igraph.Graph(len(graph), list(graph.edges)), len(graph)
    ranks = [np.array(peer.personalized_pagerank(reset_vertices=node)) for node in range(size)]
    found = networks.capitals(graph)
    np.testing.assert_allclose(found.bonding, [ranks[v][peer.neighbors(v)].sum() for v in range(size)], 0, 1e-10)
    np.testing.assert_allclose(found.bridging * (size - 1) * (size - 2) / 2, peer.betweenness(), 1e-12, 1e-10)


@pytest.mark.parametrize("restart", [0.01, 0.15, 0.9])
@pytest.mark.parametrize("name", LARGE)
def test_both_methods_for_large_graphs_solve_the_walk(name, restart):
    network, expected = networks.read_network(LARGE[name]), oracle.bonding(LARGE[name], restart)
    np.testing.assert_allclose(bonding.bonding_capital(network, restart), expected, 0, 1e-12)
    np.testing.assert_allclose(bonding.capital_by_series(network, restart), expected, 0, 1e-11)


def test_a_long_ring_has_the_bonding_of_a_short_one():
    """Across 3,000 nodes the walk's chances underflow to zero, which elimination must survive."""
    expected = oracle.bonding(nx.cycle_graph(200))[0]
    np.testing.assert_allclose(bonding.bonding_capital(networks.ring(3000), 0.15), expected, 0, 1e-12)


def test_raw_bridging_counts_pairs():
    assert networks.capitals(nx.star_graph(5), normalised=False).bridging.tolist() == [10, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("name", SMALL)
def test_gains_equal_adding_each_link_and_starting_afresh(name):
    expected, found = oracle.gains(SMALL[name], restart=0.3), networks.link_gains(SMALL[name], restart=0.3)
    links = list(zip(found.agent, found.target, strict=True))
    assert sorted(links) == sorted(expected)
    np.testing.assert_allclose(np.c_[found.bonding, found.bridging], [expected[link] for link in links], 0, 1e-12)


def test_patched_tables_give_the_gains_of_the_finished_graph():
    graph, everyone = SMALL["pieces"], np.arange(20)
    position = Position(networks.Network.from_pairs(range(20), []), Scales())
    for links in np.array_split(np.random.default_rng(0).permutation(list(graph.edges)), 12):
        position.gains(legal_moves(position.network, everyone), np.full(20, 0.5))
        position.bonding_gains(legal_moves(position.network, everyone))
        position.bridging_gains(legal_moves(position.network, everyone))
        position.add(np.vstack([links, links[:1, ::-1]]))
    moves, expected, weights = legal_moves(position.network, everyone), oracle.gains(graph), np.linspace(0, 1, 20)
    mixed = [expected[i, j] @ [weights[i], 1 - weights[i]] for i, j in zip(moves.movers, moves.targets, strict=True)]
    np.testing.assert_allclose(position.gains(moves, weights), mixed, 0, 1e-11)


def test_threads_change_nothing(monkeypatch):
    network = networks.read_network(LARGE["scale-free"])

    def everything():
        series, gains = bonding.capital_by_series(network, 0.15), networks.link_gains(network, agents=range(40))
        return np.concatenate([bridging.path_sums(network).betweenness, series, gains.bridging])

    alone = everything()
    monkeypatch.setattr(kernels, "_WORTH_THREADS", 0)
    np.testing.assert_allclose(everything(), alone, 1e-12)


def test_a_complete_graph_has_no_legal_links():
    assert networks.link_gains(nx.complete_graph(4)).to_dict()["agent"] == []


def test_gains_refuse_a_graph_past_their_limit():
    with pytest.raises(InputError, match="5,000 nodes"):
        networks.link_gains(networks.ring(5001))
