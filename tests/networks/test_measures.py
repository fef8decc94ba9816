import math

import networkx as nx
import numpy as np
import pytest

from populace import InputError
from populace.networks import baseline, measure

KARATE = nx.Graph(nx.karate_club_graph().edges)


def test_measures_match_networkx():
    core = [0, 1, 2, 32, 33]
    found, rest, betweenness = measure(KARATE, core=core), set(KARATE) - set(core), nx.betweenness_centrality(KARATE)
    groups = [np.flatnonzero(found.communities == group) for group in set(found.communities)]
    assert found.modularity == pytest.approx(nx.community.modularity(KARATE, groups))
    assert 0.39 < found.modularity < 0.4199  # The known maximum is 0.4198.
    assert found.clustering == pytest.approx(nx.average_clustering(KARATE))
    assert found.path_length == pytest.approx(nx.average_shortest_path_length(KARATE))
    densities = [nx.density(KARATE.subgraph(part)) for part in (core, rest)]
    assert found.core_density_ratio == pytest.approx(densities[0] / densities[1])
    means = [np.mean([betweenness[node] for node in part]) for part in (core, rest)]
    assert found.core_betweenness_ratio == pytest.approx(means[0] / means[1])


def relative_closeness(graph):
    far = {node: 1 / closeness for node, closeness in nx.closeness_centrality(graph).items()}
    cores = [nx.k_core(graph, k) for k in set(nx.core_number(graph).values())]
    return np.mean(list(far.values())) / min(np.mean([far[node] for node in core]) for core in cores)


def test_the_core_periphery_coefficient_is_holmes():
    graph = nx.Graph(baseline("onion", 50, size=8).edges.tolist())
    nulls = [graph.copy() for _ in range(20)]
    for seed, null in enumerate(nulls):
        nx.connected_double_edge_swap(null, 400, seed=seed)
    expected = relative_closeness(graph) - np.mean([relative_closeness(null) for null in nulls])
    assert expected > 0.04
    assert measure(graph).core_periphery == pytest.approx(expected, abs=0.02)


def test_several_components_are_measured_and_named():
    found = measure(nx.disjoint_union_all([nx.path_graph(3), nx.path_graph(2), nx.empty_graph(1)]))
    assert found.path_length == pytest.approx((1 + 1 + 2 + 1) / 4)
    assert "3 components" in str(found)


@pytest.mark.parametrize("graph", [nx.complete_graph(6), nx.star_graph(6), nx.path_graph(2), nx.cycle_graph(8)])
def test_a_graph_that_is_all_core_has_no_ratios(graph):
    found = measure(graph)
    assert math.isnan(found.core_density_ratio)
    assert found.to_dict()["core_betweenness_ratio"] is None


def test_the_caveman_graph_is_networkxs():
    assert nx.is_isomorphic(nx.Graph(baseline("caveman", 20, size=5).edges.tolist()), nx.connected_caveman_graph(4, 5))


def test_random_baselines_have_the_thesis_chances():
    partition, lattice = baseline("random-partition", 1000, size=100).edges, baseline("watts-strogatz", 9000, size=6)
    within = (partition[:, 0] // 100 == partition[:, 1] // 100).sum()
    assert within / (10 * 4950) == pytest.approx(0.25, rel=0.05)
    assert (len(partition) - within) / (45 * 100**2) == pytest.approx(0.01, rel=0.05)
    assert (abs((np.diff(lattice.edges) + 4500) % 9000 - 4500) > 3).mean() == pytest.approx(0.01, rel=0.2)


def test_a_rich_club_has_a_core():
    found = measure(baseline("rich-club", size=15))
    assert found.core.tolist() == list(range(15))
    assert found.core_density_ratio > 10


def test_an_unknown_baseline_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'caveman'"):
        baseline("cavemen")
