"""The capitals of any graph, and the exact gain of each link that its members could make."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from populace.networks.graph import Network
from populace.networks.moves import legal_moves
from populace.networks.position import Position, Scales, check_size_for_gains
from populace.networks.reading import GraphSource, read_network
from populace.networks.writing import write_by_name
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.saving import PathLike

_ROWS_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Capitals(Result):
    """Each node's bonding and bridging capital, in the order of `network.names`."""

    network: Network
    bonding: np.ndarray
    bridging: np.ndarray

    def to_dict(self) -> dict[str, Any]:
        return plain({"names": plain_names(self.network), "bonding": self.bonding, "bridging": self.bridging})

    def summary(self) -> Sequence[Block]:
        def leaders(values: np.ndarray) -> list[list[Any]]:
            top = np.argsort(-values.round(12), kind="stable")[:_ROWS_SHOWN]
            return [[str(self.network.names[node]), values[node]] for node in top]

        rows = [one + other for one, other in zip(leaders(self.bonding), leaders(self.bridging), strict=True)]
        rows.append(["(mean of all)", self.bonding.mean(), "(mean of all)", self.bridging.mean()])
        return [Table(["top bonders", "bonding", "top bridgers", "bridging"], rows)]


@dataclass(frozen=True, repr=False)
class LinkGains(Result):
    """For each legal link, the node numbers of its agent and target, and how it changes the agent's capitals."""

    network: Network
    agent: np.ndarray
    target: np.ndarray
    bonding: np.ndarray
    bridging: np.ndarray

    def to_dict(self) -> dict[str, Any]:
        columns = {"agent": self.agent, "target": self.target, "bonding": self.bonding, "bridging": self.bridging}
        return plain({"names": plain_names(self.network), **columns})

    def summary(self) -> Sequence[Block]:
        names = self.network.names
        rows = [
            [str(names[self.agent[link]]), str(names[self.target[link]]), self.bonding[link], self.bridging[link]]
            for link in range(min(_ROWS_SHOWN, len(self.agent)))
        ]
        table = Table(["agent", "target", "bonding gain", "bridging gain"], rows)
        return [f"{len(rows)} of {len(self.agent):,} legal links:", table]

    def write(self, path: PathLike) -> None:
        """Write the gains as a table, with the nodes' names."""
        ends = {"agent": self.agent, "target": self.target}
        write_by_name(self.network, path, ends, {"bonding": self.bonding, "bridging": self.bridging})


def capitals(graph: GraphSource, *, restart: float = 0.15, normalised: bool = True) -> Capitals:
    """Bonding is a node's personalised PageRank summed over its neighbours. Bridging is its betweenness.

    Args:
        graph: Anything that `read_network` reads. Pairs in different components have no path and add nothing.
        restart: The chance at each step that the walk starts again; one less igraph's `damping`.
        normalised: Divide betweenness by the number of pairs of other nodes.
    """
    position = Position(read_network(graph), Scales(restart, normalised))
    return Capitals(position.network, position.bonding(), position.bridging())


def link_gains(
    graph: GraphSource, *, agents: Iterable[Any] | None = None, restart: float = 0.15, normalised: bool = True
) -> LinkGains:
    """What each of `agents` (names; by default all) would gain by each link to a node two steps away, made alone."""
    position = Position(read_network(graph), Scales(restart, normalised))
    network = position.network
    check_size_for_gains(network.size)
    moves = legal_moves(network, np.arange(network.size) if agents is None else network.numbers(agents))
    return LinkGains(
        network, moves.movers, moves.targets, position.bonding_gains(moves), position.bridging_gains(moves)
    )


def plain_names(network: Network) -> list[int | str]:
    return [int(name) if isinstance(name, int | np.integer) else str(name) for name in network.names]
