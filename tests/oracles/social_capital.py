"""Social capital from its definitions, by NetworkX and plain linear algebra."""

import networkx as nx
import numpy as np


def bonding(graph, restart=0.15):
    """Solve pi = restart * e + (1 - restart) * A D^-1 pi for every start, and sum over the start's neighbours."""
    adjacency = nx.to_numpy_array(graph, nodelist=sorted(graph), weight=None)
    walk = adjacency / np.maximum(adjacency.sum(axis=0), 1)
    ranks = restart * np.linalg.inv(np.eye(len(graph)) - (1 - restart) * walk)
    return (adjacency * ranks).sum(axis=0)


def bridging(graph):
    found = nx.betweenness_centrality(graph)
    return np.array([found[node] for node in sorted(graph)])


def two_steps_away(graph, node):
    return {other for other, steps in nx.single_source_shortest_path_length(graph, node, 2).items() if steps == 2}


def gains(graph, restart=0.15):
    """{(agent, target): (bonding gain, bridging gain)}, by adding each link and starting afresh."""
    before, found = np.array([bonding(graph, restart), bridging(graph)]), {}
    for agent in graph:
        for target in two_steps_away(graph, agent):
            if (agent, target) not in found:
                linked = nx.Graph(graph)
                linked.add_edge(agent, target)
                change = np.array([bonding(linked, restart), bridging(linked)]) - before
                found[agent, target], found[target, agent] = change[:, agent], change[:, target]
    return found
