"""The thesis's measures of structure (section 4.2): communities, small worlds, and a core with a periphery."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import igraph
import numpy as np

from populace.networks.bonding import bonding_capital
from populace.networks.bridging import PathSums, path_sums
from populace.networks.capital import Capitals
from populace.networks.graph import Network, seeded_igraph
from populace.networks.position import Scales
from populace.networks.reading import GraphSource, read_network
from populace.networks.writing import write_by_name
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.saving import PathLike

_NULL_GRAPHS = 20
_NULL_LINKS = 60_000
_NULL_SOURCES = 300
_MEANINGS = {
    "modularity": "of the communities that Louvain finds",
    "clustering": "mean share of a node's friends who are linked",
    "path_length": "mean over pairs that a path joins",
    "core_periphery": "Holme's coefficient; 0 is chance for these degrees",
    "core_density_ratio": "density among the core, over that among the rest",
    "core_betweenness_ratio": "the core's mean betweenness, over the rest's",
}


@dataclass(frozen=True, repr=False)
class Measures(Result):
    """A graph's structure. A ratio that would divide by zero is NaN, and null in JSON.

    Attributes:
        core: The node numbers that the two ratios compare with the rest.
        communities: The number of each node's community.
    """

    modularity: float
    clustering: float
    path_length: float
    core_periphery: float
    core_density_ratio: float
    core_betweenness_ratio: float
    core: np.ndarray
    communities: np.ndarray
    components: int
    capitals: Capitals
    notes: tuple[str, ...]

    @property
    def figures(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in _MEANINGS}

    def to_dict(self) -> dict[str, Any]:
        network = self.capitals.network
        sizes = {"nodes": network.size, "links": len(network.edges), "components": self.components}
        nodes = {"core": self.core, "communities": self.communities, **self.capitals.to_dict()}
        return plain({**sizes, **self.figures, **nodes, "notes": self.notes})

    def summary(self) -> Sequence[Block]:
        network = self.capitals.network
        shown = [name for name in _MEANINGS if len(self.core) or not name.endswith("ratio")]
        rows = [[name.replace("_", " "), getattr(self, name), _MEANINGS[name]] for name in shown]
        core = f", {len(self.core):,} nodes in the core" if len(self.core) else ""
        size = f"{network.size:,} nodes, {len(network.edges):,} links, {self.communities.max() + 1} communities{core}."
        return [size, Table(["measure", "value", ""], rows), *self.capitals.summary(), *self.notes]

    def write(self, path: PathLike) -> None:
        """Write a table of each node's degree, capitals, community and place in the core."""
        network = self.capitals.network
        nodes = np.arange(network.size)
        columns = {"degree": network.degrees, "bonding": self.capitals.bonding, "bridging": self.capitals.bridging}
        columns |= {"community": self.communities, "core": np.isin(nodes, self.core)}
        write_by_name(network, path, {"node": nodes}, columns)


def measure(
    graph: GraphSource,
    *,
    core: Iterable[Any] | None = None,
    restart: float = 0.15,
    normalised: bool = True,
    seed: int = 0,
) -> Measures:
    """Measure a graph's structure and its nodes' capitals.

    Args:
        graph: Anything that `read_network` reads.
        core: The names of the core's nodes. By default, the k-core that is closest to all nodes.
        restart: As in `capitals`.
        normalised: As in `capitals`.
        seed: For Louvain and for the random graphs behind the core-periphery coefficient.
    """
    network, scales = read_network(graph), Scales(restart, normalised)
    members = None if core is None else np.unique(network.numbers(core))
    whole, paths = network.to_igraph(), path_sums(network)
    components = whole.connected_components()
    largest = np.flatnonzero(np.array(components.membership) == np.argmax(components.sizes()))
    with seeded_igraph(seed):
        communities = whole.community_multilevel()
        own = PathSums(*(values[largest] for values in paths))
        coefficient, closest = _core_periphery(network.among(largest), own, np.random.default_rng(seed))
    members = largest[closest] if members is None else members
    bridging = paths.betweenness * scales.bridging_unit(network.size)
    notes = network.notes
    if len(components) > 1:
        notes += (
            f"The graph has {len(components):,} components. Path length leaves out pairs that no path joins, and the "
            f"core-periphery coefficient is that of the largest ({len(largest):,} nodes).",
        )
    return Measures(
        communities.modularity,
        whole.transitivity_avglocal_undirected(mode="zero"),
        _ratio(paths.distance.sum(), paths.sources.sum()),
        coefficient,
        *_core_ratios(network, members, bridging),
        members,
        np.array(communities.membership),
        len(components),
        Capitals(network, bonding_capital(network, restart), bridging),
        notes,
    )


def _core_periphery(network: Network, paths: PathSums, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """Holme's coefficient (2005) of a connected graph, and its core. The thesis's equation 4.4 lacks the reciprocal.

    The null graphs are connected and have the same degrees. A large graph gets fewer, and distances from a sample
    of their nodes, since one large graph averages over much.
    """
    if network.size < 4:
        return math.nan, np.arange(network.size)
    closeness, core = _closest_core(network.to_igraph(), paths)
    by_chance = []
    for _ in range(np.clip(_NULL_LINKS // len(network.edges), 2, _NULL_GRAPHS)):
        with warnings.catch_warnings(action="ignore"):  # igraph warns if only one graph has these degrees.
            null = igraph.Graph.Degree_Sequence(network.degrees.tolist(), method="vl")
        sources = rng.permutation(network.size)[:_NULL_SOURCES]
        distances = path_sums(Network.from_pairs(network.names, null.get_edgelist()), sources)
        by_chance.append(_closest_core(null, distances)[0])
    return closeness - float(np.mean(by_chance)), core


def _closest_core(graph: igraph.Graph, paths: PathSums) -> tuple[float, np.ndarray]:
    """The greatest closeness of any k-core, relative to that of the whole graph, and that k-core."""
    coreness = np.array(graph.coreness())
    distance, pairs = (np.bincount(coreness, values)[::-1].cumsum()[::-1] for values in (paths.distance, paths.sources))
    closeness = pairs / distance
    return float(closeness.max() / closeness[0]), np.flatnonzero(coreness >= closeness.argmax())


def _core_ratios(network: Network, core: np.ndarray, bridging: np.ndarray) -> tuple[float, float]:
    inside = np.isin(np.arange(network.size), core)
    ends_inside = np.bincount(inside[network.edges].sum(axis=1), minlength=3)
    sizes = len(core), network.size - len(core)
    density = _ratio(ends_inside[2], math.comb(sizes[0], 2)), _ratio(ends_inside[0], math.comb(sizes[1], 2))
    betweenness = _ratio(bridging[inside].sum(), sizes[0]), _ratio(bridging[~inside].sum(), sizes[1])
    return _ratio(*density), _ratio(*betweenness)


def _ratio(top: float, bottom: float) -> float:
    return float(top / bottom) if bottom else math.nan
