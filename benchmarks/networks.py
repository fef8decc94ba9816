"""One round's capitals against igraph and NetworkX, the exact gains, training, and a graph of 10,000 nodes.

Run: python benchmarks/networks.py. Every library gets one thread.
"""

import os

os.environ.update(POLARS_MAX_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import random
import sys
import tempfile
from functools import partial
from pathlib import Path

import igraph
import networkx
import numpy as np
from timing import process, warm

from populace import networks

POPULACE = Path(sys.executable).with_name("populace")


def by_igraph(graph):
    size = graph.vcount()
    ranks = (graph.personalized_pagerank(damping=0.85, reset_vertices=node) for node in range(size))
    bonding = [sum(rank[friend] for friend in graph.neighbors(node)) for node, rank in enumerate(ranks)]
    return np.array([bonding, np.array(graph.betweenness()) * 2 / ((size - 1) * (size - 2))])


def by_networkx(graph):
    """At its default tolerance, which is far looser than the others'."""
    ranks = ((node, networkx.pagerank(graph, personalization={node: 1})) for node in graph)
    return [sum(rank[friend] for friend in graph[node]) for node, rank in ranks], networkx.betweenness_centrality(graph)


def by_populace(edges, size):
    """From the bare list of links, so that nothing is kept between repeats."""
    found = networks.capitals(networks.Network.from_pairs(range(size), edges))
    return np.array([found.bonding, found.bridging])


def graphs():
    for size in (100, 1000):
        yield f"grown ring, {size}", networks.grow(networks.NetworkGame(size), "random").network
        yield f"scale-free, {size}", networks.read_network(igraph.Graph.Barabasi(size, 5))


def compare_capitals():
    print(
        f"{'graph':18}{'ours ms':>9}{'igraph':>9}{'ratio':>7}{'NetworkX':>10}{'ratio':>7}{'error':>9}{'gains ms':>10}"
    )
    for name, network in graphs():
        small = network.size <= 100
        as_igraph, as_networkx = network.to_igraph(), networkx.Graph(network.edges.tolist())
        ours, theirs = partial(by_populace, network.edges, network.size), partial(by_igraph, as_igraph)
        own, fast = warm(ours, 101 if small else 7), warm(theirs, 9 if small else 1)
        slow = warm(partial(by_networkx, as_networkx), 3 if small else 1)
        gains = warm(partial(networks.link_gains, network), 9 if small else 1)
        print(
            f"{name:18}{1e3 * own:9.2f}{1e3 * fast:9.1f}{fast / own:7.1f}{1e3 * slow:10.0f}{slow / own:7.0f}"
            f"{np.abs(ours() - theirs()).max():9.0e}{1e3 * gains:10.1f}"
        )


def measure_large():
    for name, network in (
        ("grown ring", networks.grow(networks.NetworkGame(10_000), "random").network),
        ("scale-free", networks.read_network(igraph.Graph.Barabasi(10_000, 3))),
    ):
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(f"{folder}/links.txt", network.edges, "%d")
            seconds, peak, _ = process(POPULACE, "network", "measure", f"{folder}/links.txt")
        print(f"`populace network measure` on a {name} graph of 10,000 nodes: {seconds:.1f} s, {peak:.2f} GiB")


if __name__ == "__main__":
    random.seed(0)
    compare_capitals()
    print(
        f"\nTraining the shared network, 100 agents: {warm(partial(networks.train, networks.NetworkGame()), 3):.2f} s"
    )
    measure_large()
