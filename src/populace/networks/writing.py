"""Write a graph as an edge list or as GraphML."""

from collections.abc import Mapping

import numpy as np

from populace.networks.graph import Network
from populace.networks.reading import is_graphml
from populace.runtime.saving import PathLike, replacing


def write_network(network: Network, path: PathLike, **attributes: np.ndarray) -> None:
    """GraphML, with the nodes' names and `attributes`, if `path` ends so; otherwise a table of source and target."""
    if not is_graphml(path):
        write_by_name(network, path, {"source": network.edges[:, 0], "target": network.edges[:, 1]}, {})
        return
    graph = network.to_igraph()
    graph.vs["name"] = [str(name) for name in network.names]
    for name, values in attributes.items():
        graph.vs[name] = values.tolist()
    with replacing(path) as scratch:
        graph.write_graphml(str(scratch))


def write_by_name(
    network: Network, path: PathLike, nodes: Mapping[str, np.ndarray], values: Mapping[str, np.ndarray]
) -> None:
    """Write a table in which the columns of node numbers, `nodes`, show the nodes' names."""
    import polars as pl

    from populace.tables.writing import write_table

    names = pl.Series([str(name) for name in network.names])
    write_table(pl.DataFrame({column: names.gather(numbers) for column, numbers in nodes.items()} | dict(values)), path)
