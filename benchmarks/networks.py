"""One round's capitals against igraph and NetworkX, the exact gains, training, and a graph of 10,000 nodes.

Run: python benchmarks/networks.py. Every library gets one thread, and times are CPU time.
"""

import os

os.environ.update(NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import random
import resource
import time

import igraph
import networkx
import numpy as np

from populace import networks


def timed(function, repeats=1):
    """The result, and the median time in seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        seconds.append(time.process_time() - start)
    return result, float(np.median(seconds))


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
        ours, own = timed(lambda n=network: by_populace(n.edges, n.size), 101 if small else 7)
        theirs, fast = timed(lambda graph=as_igraph: by_igraph(graph), 9 if small else 1)
        _, slow = timed(lambda graph=as_networkx: by_networkx(graph), 3 if small else 1)
        _, gains = timed(lambda n=network: networks.link_gains(n), 9 if small else 1)
        print(
            f"{name:18}{1e3 * own:9.2f}{1e3 * fast:9.1f}{fast / own:7.1f}{1e3 * slow:10.0f}{slow / own:7.0f}"
            f"{np.abs(ours - theirs).max():9.0e}{1e3 * gains:10.1f}"
        )


def measure_large():
    for name, graph in (
        ("grown ring", networks.grow(networks.NetworkGame(10_000), "random").network),
        ("scale-free", igraph.Graph.Barabasi(10_000, 3)),
    ):
        _, seconds = timed(lambda graph=graph: networks.measure(graph))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"Every measure of a {name} graph of 10,000 nodes: {seconds:.1f} s; the process's peak is {peak:.2f} GiB")


if __name__ == "__main__":
    random.seed(0)
    compare_capitals()
    networks.train(networks.NetworkGame(), episodes=1)
    print(
        f"\nTraining the shared network, 100 agents: {timed(lambda: networks.train(networks.NetworkGame()))[1]:.1f} s"
    )
    measure_large()
