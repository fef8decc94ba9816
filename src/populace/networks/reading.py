"""Users' graphs: edge lists, GraphML, NetworkX and igraph objects, and weights for their nodes."""

import os
import re
import warnings
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from populace.errors import DataError, GameError, listing
from populace.networks.graph import Network, check_size

GraphSource = Any
"""A `Network`, a NetworkX or igraph graph, pairs of names, a GraphML file, or an edge list as a file or a frame."""

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,19})(\.0)?")


def read_network(graph: GraphSource, *, source: str | None = None, target: str | None = None) -> Network:
    """Read a graph and make it simple and undirected; the result's `notes` say what that changed.

    Nodes named 0 to n - 1 keep those numbers. Otherwise a graph object keeps its order of nodes, and an edge list's
    names are sorted. Self-links are dropped, repeated links count once, and directions and link weights are ignored.

    Args:
        graph: See `GraphSource`.
        source: The column of an edge list that holds each link's first end, if its name does not say so.
        target: Likewise, the other end.
    """
    if isinstance(graph, Network):
        return graph
    if isinstance(graph, str | os.PathLike) and is_graphml(graph):
        graph = _read_graphml(graph)
    if hasattr(graph, "get_edgelist"):
        names = graph.vs["name"] if "name" in graph.vs.attributes() else range(graph.vcount())
        return _simplified(names, np.array(graph.get_edgelist()), directed=graph.is_directed())
    if hasattr(graph, "is_multigraph"):
        number = {name: place for place, name in enumerate(graph.nodes)}
        pairs = np.array([(number[first], number[second]) for first, second in graph.edges()])
        return _simplified(list(number), pairs, directed=graph.is_directed())

    from populace.networks.edge_lists import read_links  # Polars loads only when there is a table to read.

    links = read_links(graph, source=source, target=target)
    return _simplified(links.names, links.pairs, notes=links.notes)


def is_graphml(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".graphml", ".xml")


def read_weights(weights: Any, network: Network) -> np.ndarray:
    """A new array of each node's weight on bonding, from a number, a sequence, a mapping or a table."""
    if isinstance(weights, str | os.PathLike) or hasattr(weights, "columns"):
        from populace.networks.weight_tables import read_weight_table

        weights = read_weight_table(weights, network)
    if isinstance(weights, Mapping) or hasattr(weights, "iloc"):
        by_number = dict(zip(network.numbers(weights.keys()), (value for _, value in weights.items()), strict=True))
        if lacking := [name for number, name in enumerate(network.names) if number not in by_number]:
            raise GameError(f"There is no weight for node {listing(lacking)}. Give every node one, from 0 to 1.")
        weights = [by_number[number] for number in range(network.size)]
    try:
        values = np.full(network.size, np.asarray(weights, dtype=np.float64), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise GameError(f"Give one weight on bonding, or a number for each of the {network.size} nodes.") from error
    for node in np.flatnonzero(~((values >= 0) & (values <= 1))):
        whose = f" (node {network.names[node]!r})" if np.ndim(weights) else ""
        raise GameError(f"A weight on bonding lies between 0 (a bridger) and 1 (a bonder), not {values[node]}{whose}.")
    return values


def _read_graphml(path: str | os.PathLike[str]) -> Any:
    import igraph

    try:
        with Path(path).expanduser().open("rb") as file, warnings.catch_warnings(action="ignore"):
            graph = igraph.Graph.Read_GraphML(file)
    except OSError as error:
        raise DataError(f"Could not open {str(path)!r}: {error.strerror}. Check the path.") from error
    except igraph.InternalError as error:
        cause = " ".join(str(error).split(": ", 1)[-1].split())
        raise DataError(f"{str(path)!r} is not readable GraphML ({cause}). Export it again.") from error
    names = graph.vs["name"] if "name" in graph.vs.attributes() else []
    if graph.vcount():
        distinct = len(set(names) - {""}) == graph.vcount()
        ids = [name.replace("&#38;", "&") for name in graph.vs["id"]]  # igraph leaves this one entity in ids.
        texts = [str(name) for name in names] if distinct else ids
        numbers = [int(found[1]) for text in texts if (found := _WHOLE_NUMBER.fullmatch(text))]
        graph.vs["name"] = numbers if len(numbers) == len(texts) else texts
    return graph


def _simplified(
    names: Sequence[Hashable], pairs: np.ndarray, *, directed: bool = False, notes: tuple[str, ...] = ()
) -> Network:
    check_size(len(names))
    if len(set(names)) < len(names):
        raise DataError("Several nodes have the same name. Give each its own, or remove the names.")
    pairs = pairs.astype(np.int64).reshape(-1, 2)
    loops = pairs[:, 0] == pairs[:, 1]
    if loops.all():
        raise DataError("The graph has no link between two different nodes. Give at least one.")
    if loops.any():
        notes += (f"Self-links dropped: {loops.sum():,} (the first at node {names[pairs[loops][0, 0]]!r}).",)
    if set(names) == set(range(len(names))):
        names, pairs = range(len(names)), np.array(names, np.int64)[pairs]
    network = Network.from_pairs(names, pairs[~loops])
    if repeats := (~loops).sum() - len(network.edges):
        notes += (f"Repeated links, in either direction, counted once: {repeats:,}.",)
    if directed:
        notes += ("The directions of links are ignored.",)
    return Network(names, network.starts, network.neighbours, notes)
