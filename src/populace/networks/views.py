"""What an agent sees: the subgraph induced on the nodes within two steps of it (thesis, Definition 4.7)."""

from typing import NamedTuple

import numpy as np

from populace.networks.graph import Network
from populace.networks.kernels import Array, kernel
from populace.networks.moves import Moves

FEATURES = (
    "friends", "targets", "go-betweens", "links to other targets", "weight",
    # Of the go-betweens, who are the friends that the agent and the target share:
    "sum of 1 / degree", "mean links to friends", "mean links to targets", "mean weight", "fewest links to friends",
    "most links to targets", "fewest walkers",
    # Of the other targets that this one is linked to:
    "sum of go-betweens", "sum of 1 / degree in view", "sum of links to targets",
    # Without passing through the agent:
    "walkers met", "walkers at the end", "friends beyond 2 steps", "friends beyond 3 steps", "friends beyond 4 steps",
)  # fmt: skip
_SPREAD_STEPS = 4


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


def describe_moves(network: Network, moves: Moves, weights: np.ndarray) -> np.ndarray:
    """[moves, FEATURES] logarithms for each link, all read from the mover's view and none from node numbers."""
    views = views_of(network, moves)
    rows = len(views.nodes)
    features = np.empty((len(moves.targets), len(FEATURES)), np.float32)
    space = (*np.zeros((5, rows)), *np.zeros((2, rows), np.int64), np.zeros((rows, _SPREAD_STEPS)))
    _describe(views.offsets, views.starts, views.neighbours, weights[views.nodes], *space, features)
    return np.log(features + np.float32(0.05), out=features)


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


@kernel
def _describe(
    offsets: Array,
    starts: Array,
    neighbours: Array,
    weights: Array,
    inner: Array,
    outer: Array,
    walk: Array,
    walked: Array,
    visits: Array,
    reach: Array,
    wider: Array,
    reached: Array,
    features: Array,
) -> None:
    move = 0
    for view in range(len(offsets) - 1):
        agent, end = offsets[view], offsets[view + 1]
        friends = np.int64(starts[agent + 1] - starts[agent])
        first_target = agent + 1 + friends
        for row in range(agent + 1, end):
            for entry in range(starts[row], starts[row + 1]):
                inner[row] += agent < neighbours[entry] < first_target
                outer[row] += neighbours[entry] >= first_target
            walk[row] = (row < first_target) / float(starts[row + 1] - starts[row])
        _diffuse(starts, neighbours, agent, end, walk, walked, visits)
        _count_friends_within(starts, neighbours, agent, first_target, end, reach, wider, reached)
        for row in range(first_target, end):
            f = features[move]
            f[0], f[1], f[2], f[3], f[4] = friends, end - first_target, inner[row], outer[row], weights[row]
            f[5], f[6], f[7], f[8], f[9], f[10], f[11], f[12], f[13], f[14] = 0, 0, 0, 0, np.inf, 0, np.inf, 0, 0, 0
            for entry in range(starts[row], starts[row + 1]):
                other = neighbours[entry]
                if other < first_target:
                    f[5] += 1 / (1 + inner[other] + outer[other])
                    f[6] += inner[other] / inner[row]
                    f[7] += outer[other] / inner[row]
                    f[8] += weights[other] / inner[row]
                    f[9] = min(f[9], np.float32(inner[other]))
                    f[10] = max(f[10], np.float32(outer[other]))
                    f[11] = min(f[11], np.float32(visits[other]))
                else:
                    f[12] += inner[other]
                    f[13] += 1 / (inner[other] + outer[other])
                    f[14] += outer[other]
            f[15], f[16] = visits[row], walk[row] * 10
            f[17], f[18], f[19] = friends - reached[row, 1], friends - reached[row, 2], friends - reached[row, 3]
            move += 1


@kernel
def _diffuse(starts: Array, neighbours: Array, agent: int, end: int, walk: Array, walked: Array, visits: Array) -> None:
    """Walkers set out from all the friends, and stop if they meet the agent. `walk` holds walkers per link."""
    for _ in range(_SPREAD_STEPS):
        for row in range(agent + 1, end):
            arriving = 0.0
            for entry in range(starts[row], starts[row + 1]):
                arriving += walk[neighbours[entry]]
            walked[row] = arriving / float(starts[row + 1] - starts[row])
            visits[row] += arriving
        for row in range(agent + 1, end):
            walk[row] = walked[row]


@kernel
def _count_friends_within(
    starts: Array,
    neighbours: Array,
    agent: int,
    first_target: int,
    end: int,
    reach: Array,
    wider: Array,
    reached: Array,
) -> None:
    """How many of the friends each node reaches in 1, 2, ... steps that avoid the agent. A friend is a bit."""
    for first in range(agent + 1, first_target, 62):
        for row in range(agent + 1, end):
            reach[row] = 1 << (row - first) if first <= row < min(first + 62, first_target) else 0
        for step in range(_SPREAD_STEPS):
            for row in range(agent + 1, end):
                bits = reach[row]
                for entry in range(starts[row], starts[row + 1]):
                    bits |= reach[neighbours[entry]]
                wider[row] = bits
            for row in range(agent + 1, end):
                reach[row] = bits = wider[row]
                count = 0
                while bits:
                    bits, count = bits & (bits - 1), count + 1
                reached[row, step] += count
