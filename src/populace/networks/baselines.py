"""The graphs that the thesis compares grown networks with (section 4.6). It gives few settings; the rest are ours."""

import itertools
from collections.abc import Callable

import igraph
import numpy as np

from populace.errors import InputError
from populace.networks.graph import Network, seeded_igraph
from populace.runtime.arguments import one_of, whole

Pairs = list[tuple[int, int]]


def baseline(name: str, nodes: int = 100, *, size: int = 10, seed: int = 0) -> Network:
    """Draw a baseline graph.

    Args:
        name: caveman, random-partition, watts-strogatz, rich-club or onion.
        nodes: How many nodes it has.
        size: The nodes in each clique or group; each node's neighbours, for Watts-Strogatz; or the nodes in the
            core, which are numbered first.
        seed: The same seed gives the same graph.
    """
    name = one_of("baseline", name, BASELINES)
    whole("size", size, 3)
    whole("nodes", nodes, size + 1)
    with seeded_igraph(seed):
        return Network.from_pairs(range(nodes), BASELINES[name](nodes, size, np.random.default_rng(seed)))


def _caveman(nodes: int, size: int, rng: np.random.Generator) -> Pairs:
    """Cliques on a loop: in each, one link is moved to reach the clique before (Watts, 1999)."""
    pairs = []
    for clique in np.array_split(np.arange(nodes), nodes // size):
        first = int(clique[0])
        pairs += [*list(itertools.combinations(clique.tolist(), 2))[1:], (first, (first - 1) % nodes)]
    return pairs


def _random_partition(nodes: int, size: int, rng: np.random.Generator) -> Pairs:
    """Links within a group have the chance 0.25, and between groups 0.01."""
    sizes = [len(group) for group in np.array_split(np.arange(nodes), nodes // size)]
    return _blocks(np.where(np.eye(len(sizes)), 0.25, 0.01), sizes)


def _watts_strogatz(nodes: int, size: int, rng: np.random.Generator) -> Pairs:
    """A ring lattice, rewired with the chance 0.01. igraph moves each end apart, so each gets half of that."""
    if size % 2:
        raise InputError(f"In a Watts-Strogatz graph each node has an even number of neighbours, not {size}.")
    return igraph.Graph.Watts_Strogatz(1, nodes, size // 2, 1 - 0.99**0.5).get_edgelist()


def _rich_club(nodes: int, size: int, rng: np.random.Generator) -> Pairs:
    """A clique, and a sparse periphery whose nodes each link to two earlier nodes."""
    periphery = [(node, int(other)) for node in range(size, nodes) for other in rng.choice(node, 2, replace=False)]
    return [*itertools.combinations(range(size), 2), *periphery]


def _onion(nodes: int, size: int, rng: np.random.Generator) -> Pairs:
    """A clique inside three layers. A node has 3, 2 or 1 links to the layers within its own, and on average 2 in it."""
    layers = [layer for layer in np.array_split(np.arange(size, nodes), 3) if len(layer)]
    chances = np.diag([1, *(min(2 / max(len(layer) - 1, 1), 1) for layer in layers)])
    inwards = [
        (int(node), int(inner))
        for layer, links in zip(layers, (3, 2, 1), strict=False)
        for node in layer
        for inner in rng.choice(layer[0], links, replace=False)
    ]
    return [*_blocks(chances, [size, *map(len, layers)]), *inwards]


def _blocks(chances: np.ndarray, sizes: list[int]) -> Pairs:
    return igraph.Graph.SBM(chances.tolist(), sizes).get_edgelist()


BASELINES: dict[str, Callable[[int, int, np.random.Generator], Pairs]] = {
    "caveman": _caveman,
    "random-partition": _random_partition,
    "watts-strogatz": _watts_strogatz,
    "rich-club": _rich_club,
    "onion": _onion,
}
