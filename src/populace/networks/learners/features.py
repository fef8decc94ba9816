"""What the shared network reads of a link: counts within the mover's view, and none from node numbers."""

from typing import Any

import numpy as np

from populace.networks.graph import Network
from populace.networks.kernels import Array, kernel
from populace.networks.learners.views import views_of
from populace.networks.moves import Moves

# Saved policies depend on this order.
FEATURES = (
    "friends", "targets", "go_betweens", "links_to_targets", "weight",
    # Of the go-betweens, who are the friends that the agent and the target share:
    "via_inverse_degrees", "via_mean_friends", "via_mean_targets", "via_mean_weight", "via_fewest_friends",
    "via_most_targets", "via_fewest_walkers",
    # Summed over the other targets that this one is linked to:
    "near_go_betweens", "near_inverse_degrees", "near_links_to_targets",
    # Without passing through the agent:
    "walkers_met", "walkers_at_end", "friends_beyond_2", "friends_beyond_3", "friends_beyond_4",
)  # fmt: skip

_LINK = np.dtype([(name, np.float32) for name in FEATURES])
_SPREAD_STEPS = 4
_FRIENDS_AT_ONCE = 62


def describe_moves(network: Network, moves: Moves, weights: np.ndarray) -> np.ndarray:
    """[moves, FEATURES] logarithms for each link."""
    views = views_of(network, moves)
    graph, rows = (views.starts, views.neighbours), len(views.nodes)
    is_target, view_sizes = views.distances == 2, np.diff(views.offsets)
    friends = network.degrees[moves.agents]

    to_friends, to_targets, walkers, walkers_met, scratch = np.zeros((5, rows))
    _count_links(*graph, views.distances, to_friends, to_targets)
    walkers[:] = (views.distances == 1) / np.diff(views.starts)
    _diffuse(*graph, views.distances, walkers, scratch, walkers_met)
    beyond = np.repeat(np.repeat(friends, view_sizes)[None], _SPREAD_STEPS, axis=0)
    _discount_friends_within(*graph, views.offsets, friends, *np.empty((2, rows), np.int64), beyond)

    links: Any = np.zeros(len(moves.targets), _LINK)
    links["friends"], links["targets"] = moves.spread(friends), moves.spread(moves.counts)
    links["go_betweens"], links["links_to_targets"] = to_friends[is_target], to_targets[is_target]
    links["weight"] = weights[moves.targets]
    links["walkers_met"], links["walkers_at_end"] = walkers_met[is_target], 10 * walkers[is_target]
    links["friends_beyond_2"], links["friends_beyond_3"], links["friends_beyond_4"] = beyond[1:, is_target]
    links["via_fewest_friends"] = links["via_fewest_walkers"] = np.inf
    nodes = views.distances, weights[views.nodes], to_friends, to_targets, walkers_met
    _describe_neighbours(*graph, np.flatnonzero(is_target), *nodes, links)

    features = links.view(np.float32).reshape(-1, len(FEATURES))
    return np.log(features + np.float32(0.05), out=features)


@kernel
def _count_links(starts: Array, neighbours: Array, distances: Array, to_friends: Array, to_targets: Array) -> None:
    for row in range(len(distances)):
        friends = targets = 0
        for entry in range(starts[row], starts[row + 1]):
            friends += distances[neighbours[entry]] == 1
            targets += distances[neighbours[entry]] == 2
        to_friends[row], to_targets[row] = friends, targets


@kernel
def _diffuse(starts: Array, neighbours: Array, distances: Array, walkers: Array, moved: Array, met: Array) -> None:
    """Walkers set out from all the friends, and stop if they meet the agent. `walkers` counts them per link."""
    for _ in range(_SPREAD_STEPS):
        for row in range(len(distances)):
            arriving = 0.0
            for entry in range(starts[row], starts[row + 1]):
                arriving += walkers[neighbours[entry]]
            moved[row] = (distances[row] > 0) * arriving / float(starts[row + 1] - starts[row])
            met[row] += arriving
        for row in range(len(distances)):
            walkers[row] = moved[row]


@kernel
def _discount_friends_within(
    starts: Array, neighbours: Array, offsets: Array, friends: Array, reach: Array, wider: Array, beyond: Array
) -> None:
    """Take from `beyond[k]` the friends that a node reaches in k + 1 steps that avoid the agent. Each is a bit."""
    for view in range(len(friends)):
        agent, end = offsets[view], offsets[view + 1]
        for first in range(1, friends[view] + 1, _FRIENDS_AT_ONCE):
            for row in range(agent, end):
                bit = row - agent - first
                reach[row] = 1 << bit if 0 <= bit < _FRIENDS_AT_ONCE and row - agent <= friends[view] else 0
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
                    beyond[step, row] -= count


@kernel
def _describe_neighbours(
    starts: Array,
    neighbours: Array,
    targets: Array,
    distances: Array,
    weights: Array,
    to_friends: Array,
    to_targets: Array,
    walkers_met: Array,
    links: Array,
) -> None:
    """The `via_` and `near_` features, from each target's neighbours in the view."""
    for move in range(len(targets)):
        link, row = links[move], targets[move]
        for entry in range(starts[row], starts[row + 1]):
            other = neighbours[entry]
            friends, onward, met = to_friends[other], to_targets[other], walkers_met[other]
            if distances[other] == 1:
                link.via_inverse_degrees += 1 / (1 + friends + onward)
                link.via_mean_friends += friends / link.go_betweens
                link.via_mean_targets += onward / link.go_betweens
                link.via_mean_weight += weights[other] / link.go_betweens
                link.via_fewest_friends = friends if friends < link.via_fewest_friends else link.via_fewest_friends
                link.via_most_targets = onward if onward > link.via_most_targets else link.via_most_targets
                link.via_fewest_walkers = met if met < link.via_fewest_walkers else link.via_fewest_walkers
            else:
                link.near_go_betweens += friends
                link.near_inverse_degrees += 1 / (friends + onward)
                link.near_links_to_targets += onward
