"""Bridging capital, which is betweenness (thesis, Definition 4.9), and its exact change when a link is added."""

from typing import NamedTuple

import numpy as np

from populace.networks.graph import Network
from populace.networks.kernels import Array, in_parts, inner_kernel, kernel
from populace.networks.moves import Moves

UNREACHED = 2**28  # Three of these still add up within 32 bits.


class PathSums(NamedTuple):
    """For each node, sums over the sources that reach it."""

    betweenness: np.ndarray
    distance: np.ndarray
    sources: np.ndarray


class PathTables(NamedTuple):
    """For each pair of nodes, the length and the number of the shortest paths."""

    distance: np.ndarray
    count: np.ndarray


def path_sums(network: Network, sources: np.ndarray | None = None) -> PathSums:
    """Brandes's algorithm from `sources`, by default all. Betweenness is raw and counts unordered pairs."""

    def from_sources(part: np.ndarray) -> np.ndarray:
        sums, reals = np.zeros((3, network.size)), np.zeros((3, network.size))
        distance = np.empty(network.size, np.int32)
        _accumulate(network.starts, network.neighbours, part, distance, *reals, *_search_space(network), sums)
        return sums

    sources = np.arange(network.size) if sources is None else sources
    return PathSums(*np.sum(in_parts(from_sources, sources, work=len(sources) * len(network.neighbours)), axis=0))


def pair_scale(size: int) -> float:
    """What turns raw betweenness into the share of all pairs of other nodes."""
    return 2 / max((size - 1) * (size - 2), 1)


def path_tables(network: Network) -> PathTables:
    shape = (network.size, network.size)
    tables = PathTables(np.empty(shape, np.int32), np.empty(shape))
    _fill_tables(network.starts, network.neighbours, *tables, *_search_space(network))
    return tables


def link_tables(tables: PathTables, first: int, second: int) -> None:
    """Bring `tables` up to date, in place, for a new link."""
    near_first = np.flatnonzero(tables.distance[first] < tables.distance[second])
    near_second = np.flatnonzero(tables.distance[second] < tables.distance[first])
    _route_over_link(*tables, first, second, near_first, near_second)


def bridging_gains(network: Network, tables: PathTables, moves: Moves) -> np.ndarray:
    """The change in each mover's raw betweenness if that link alone were added."""
    gains = np.zeros(len(moves.targets))

    def for_movers(part: np.ndarray) -> None:
        tree, ratios = np.empty((4, network.size + 1), np.uint32), np.empty((2, network.size + 1))
        options = moves.agents, moves.offsets, moves.targets
        _gains(network.starts, network.neighbours, *tables, *options, part, *tree, *ratios, gains)

    in_parts(for_movers, np.arange(len(moves.agents)), work=100 * len(moves.agents) * network.size)
    return gains


def _search_space(network: Network) -> np.ndarray:
    return np.empty((3, max(network.size, len(network.neighbours) // 2) + 1), np.uint32)


@inner_kernel
def _search(
    starts: Array,
    neighbours: Array,
    source: int,
    distance: Array,
    count: Array,
    queue: Array,
    tails: Array,
    heads: Array,
) -> tuple[int, int]:
    """Breadth-first search that lists the links on shortest paths. Returns how many nodes and links it found.

    Whether a link leads outwards is unpredictable, so each is written down and kept by moving a counter.
    """
    for node in range(len(distance)):
        distance[node], count[node] = UNREACHED, 0.0
    distance[source], count[source], queue[0] = 0, 1.0, source
    level, done, found, links = 0, 0, 1, 0
    unreached_entries = len(neighbours)
    while done < found < len(distance):
        earlier_links, frontier_entries = links, 0
        for place in range(done, found):
            frontier_entries += np.int64(starts[queue[place] + 1]) - np.int64(starts[queue[place]])
        unreached_entries -= frontier_entries
        if frontier_entries < unreached_entries + len(distance):
            for place in range(done, found):
                node = queue[place]
                for entry in range(starts[node], starts[node + 1]):
                    tails[links], heads[links] = node, neighbours[entry]
                    links += distance[neighbours[entry]] == UNREACHED
        else:  # Few nodes are left, so it is cheaper for them to look for the frontier.
            left = found
            for node in range(len(distance)):
                queue[left] = node
                left += distance[node] == UNREACHED
            for place in range(found, left):
                node = queue[place]
                for entry in range(starts[node], starts[node + 1]):
                    tails[links], heads[links] = neighbours[entry], node
                    links += distance[neighbours[entry]] == level
        level, done = level + 1, found
        for link in range(earlier_links, links):
            other = heads[link]
            queue[found] = other
            found += distance[other] == UNREACHED
            distance[other] = level
            count[other] += count[tails[link]]
    return found, links


@kernel
def _accumulate(
    starts: Array,
    neighbours: Array,
    sources: Array,
    distance: Array,
    count: Array,
    inverse: Array,
    beyond: Array,
    queue: Array,
    tails: Array,
    heads: Array,
    sums: Array,
) -> None:
    for source in sources:
        found, links = _search(starts, neighbours, source, distance, count, queue, tails, heads)
        for node in range(len(count)):
            inverse[node], beyond[node] = 1 / count[node], 0.0
        for link in range(links - 1, -1, -1):
            beyond[tails[link]] += inverse[heads[link]] + beyond[heads[link]]
        for place in range(1, found):
            node = queue[place]
            sums[0, node] += 0.5 * count[node] * beyond[node]
            sums[1, node] += distance[node]
            sums[2, node] += 1


@kernel
def _fill_tables(
    starts: Array, neighbours: Array, distance: Array, count: Array, queue: Array, tails: Array, heads: Array
) -> None:
    for source in range(len(distance)):
        _search(starts, neighbours, source, distance[source], count[source], queue, tails, heads)


@kernel
def _route_over_link(
    distance: Array, count: Array, first: int, second: int, near_first: Array, near_second: Array
) -> None:
    for s in near_first:
        for t in near_second:
            length = distance[first, s] + 1 + distance[second, t]
            if length <= distance[s, t]:
                kept = count[s, t] if length == distance[s, t] else 0.0
                count[s, t] = count[t, s] = kept + count[first, s] * count[second, t]
                distance[s, t] = distance[t, s] = length


@inner_kernel
def _grow_tree(starts: Array, neighbours: Array, root: int, order: Array, children: Array, seen: Array) -> int:
    """A breadth-first tree: the children of `order[k]` are `order[children[k]:children[k + 1]]`."""
    for node in range(len(seen)):
        seen[node] = node == root
    order[0], place, found = root, 0, 1
    while place < found:
        children[place] = found
        for entry in range(starts[order[place]], starts[order[place] + 1]):
            order[found] = neighbours[entry]
            found += seen[neighbours[entry]] == 0
            seen[neighbours[entry]] = 1
        place += 1
    children[found] = found
    return found


@kernel
def _gains(
    starts: Array,
    neighbours: Array,
    distance: Array,
    count: Array,
    agents: Array,
    offsets: Array,
    targets: Array,
    part: Array,
    order: Array,
    children: Array,
    seen: Array,
    queue: Array,
    through: Array,
    near: Array,
    gains: Array,
) -> None:
    """A link from i to j, two steps away, saves at most one step on the way from i to any t.

    So it matters only to the sources s whose way to t by i is already shortest (`through`) or one step too long
    (`near`). The detour by i never shrinks down i's tree, so a pruned walk finds those few sources, and the
    same two lists of count(s, t) / count(s, i) serve every j.
    """
    for mover in part:
        i = agents[mover]
        for place in range(1, _grow_tree(starts, neighbours, i, order, children, seen)):
            t = order[place]
            queue[0], done, queued, throughs, nears, held = 0, 0, 1, 0, 0, 0.0
            while done < queued:
                for child in range(children[queue[done]], children[queue[done] + 1]):
                    s = order[child]
                    detour = distance[i, s] + distance[i, t] - distance[t, s]
                    queue[queued], through[throughs] = child, count[t, s] / count[i, s]
                    near[nears] = through[throughs]
                    queued, throughs, nears = queued + (detour <= 1), throughs + (detour == 0), nears + (detour == 1)
                done += 1
            for k in range(throughs):
                held += count[i, t] / through[k]
            for move in range(offsets[mover], offsets[mover + 1]):
                closer, added, share = distance[i, t] - distance[t, targets[move]], count[t, targets[move]], 0.0
                if closer == 2:
                    for k in range(nears):
                        share += added / (near[k] + added)
                    gains[move] += share + throughs - held
                elif closer == 1:
                    for k in range(throughs):
                        share += (count[i, t] + added) / (through[k] + added)
                    gains[move] += share - held
