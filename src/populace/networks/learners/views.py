"""What an agent sees: the subgraph induced on the nodes within two steps of it (thesis, Definition 4.7)."""

from typing import NamedTuple

import numpy as np

from populace.networks.graph import Network
from populace.networks.kernels import Array, kernel
from populace.networks.moves import Moves


class Views(NamedTuple):
    """Several agents' views as one graph with a component for each.

    View k has the rows `offsets[k]:offsets[k + 1]`: the agent, its friends, then its legal targets in their order.
    """

    offsets: np.ndarray
    nodes: np.ndarray
    distances: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray


def views_of(network: Network, moves: Moves) -> Views:
    sizes = 1 + network.degrees[moves.agents] + moves.counts
    offsets = np.append(0, sizes.cumsum())
    within = np.arange(offsets[-1]) - np.repeat(offsets[:-1], sizes)
    distances = (within > 0).astype(np.int8) + (within > np.repeat(sizes - moves.counts - 1, sizes))
    nodes = np.repeat(moves.agents, sizes)
    nodes[distances == 1] = network.neighbours[(network.starts[nodes] + within - 1)[distances == 1]]
    nodes[distances == 2] = moves.targets
    starts, neighbours = np.zeros(len(nodes) + 1, np.uint32), np.empty(network.degrees[nodes].sum() + 1, np.uint32)
    _induce(network.starts, network.neighbours, offsets, nodes, np.full(network.size, -1), starts, neighbours)
    return Views(offsets, nodes, distances, starts, neighbours[: starts[-1]])


@kernel
def _induce(
    starts: Array,
    neighbours: Array,
    offsets: Array,
    nodes: Array,
    row_of: Array,
    view_starts: Array,
    view_neighbours: Array,
) -> None:
    found = 0
    for view in range(len(offsets) - 1):
        for row in range(offsets[view], offsets[view + 1]):
            row_of[nodes[row]] = row
        for row in range(offsets[view], offsets[view + 1]):
            for entry in range(starts[nodes[row]], starts[nodes[row] + 1]):
                view_neighbours[found] = row_of[neighbours[entry]]
                found += row_of[neighbours[entry]] >= offsets[view]
            view_starts[row + 1] = found
