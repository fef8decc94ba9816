"""A graph during play, with the tables from which the exact gain of any link follows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from populace.errors import InputError
from populace.networks.bonding import bonding_capital, bonding_gains, green_matrix, link_green
from populace.networks.bridging import PathTables, bridging_gains, link_tables, pair_scale, path_sums, path_tables
from populace.networks.graph import Network
from populace.networks.moves import Moves
from populace.runtime.arguments import number
from populace.runtime.blas import one_blas_thread

MOST_NODES_FOR_GAINS = 5_000
_MOST_LINKS_TO_PATCH = 4


@dataclass(frozen=True)
class Scales:
    """How the two capitals are defined.

    Attributes:
        restart: The chance at each step that bonding's random walk starts again. The thesis gives no value.
        normalised: Whether bridging is a share of all pairs of other nodes, or a count of them.
    """

    restart: float = 0.15
    normalised: bool = True

    def __post_init__(self) -> None:
        number("restart", self.restart, 0.001, 0.999)

    def bridging_unit(self, size: int) -> float:
        return pair_scale(size) if self.normalised else 1.0


class Position:
    """The present graph. Each table is computed when first needed."""

    def __init__(self, network: Network, scales: Scales) -> None:
        self.network = network
        self.scales = scales

    def bonding(self) -> np.ndarray:
        return bonding_capital(self.network, self.scales.restart)

    def bridging(self) -> np.ndarray:
        return path_sums(self.network).betweenness * self.scales.bridging_unit(self.network.size)

    def capital(self, weights: np.ndarray) -> np.ndarray:
        """Each agent's mix of the two capitals (thesis, Definition 4.10)."""
        bonds = weights * self.bonding() if weights.any() else 0.0
        return bonds + ((1 - weights) * self.bridging() if (weights < 1).any() else np.zeros(len(weights)))

    def bonding_gains(self, moves: Moves) -> np.ndarray:
        return bonding_gains(self.network, self._green, moves, self.scales.restart)

    def bridging_gains(self, moves: Moves) -> np.ndarray:
        return bridging_gains(self.network, self._paths, moves) * self.scales.bridging_unit(self.network.size)

    def gains(self, moves: Moves, weights: np.ndarray) -> np.ndarray:
        """The change in each mover's capital if that link alone were added."""
        gains, weight = np.zeros(len(moves.targets)), weights[moves.movers]
        if weight.any():
            gains += weight * self.bonding_gains(moves)
        if (weight < 1).any():
            bridgers = weights[moves.agents] < 1
            gains[weight < 1] += (1 - weight[weight < 1]) * self.bridging_gains(moves.of(bridgers))
        return gains

    def add(self, links: np.ndarray) -> None:
        """Add `links` [links, 2], none of which the graph has yet. For a few, patching the tables beats new ones."""
        tables = vars(self)
        if len(links) > _MOST_LINKS_TO_PATCH:
            tables.pop("_green", None)
            tables.pop("_paths", None)
        elif len(links):
            degrees = self.network.degrees.copy()
            for first, second in {(min(link), max(link)) for link in links.tolist()}:
                if "_green" in tables:
                    link_green(self._green, first, second, degrees[[first, second]], self.scales.restart)
                if "_paths" in tables:
                    link_tables(self._paths, first, second)
                degrees[[first, second]] += 1
        self.network = self.network.with_links(links)

    @cached_property
    def _green(self) -> np.ndarray:
        check_size_for_gains(self.network.size)
        with one_blas_thread():
            return green_matrix(self.network, self.scales.restart)

    @cached_property
    def _paths(self) -> PathTables:
        check_size_for_gains(self.network.size)
        return path_tables(self.network)


def check_size_for_gains(size: int) -> None:
    if size > MOST_NODES_FOR_GAINS:
        raise InputError(
            f"Exact gains need tables over all pairs of nodes, which limits them to {MOST_NODES_FOR_GAINS:,} nodes; "
            f"this graph has {size:,}. Take a part of it. Measures, and learned or random play, go further."
        )
