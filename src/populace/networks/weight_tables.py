"""A table of each node's weight on bonding."""

from typing import Any

import polars as pl

from populace.errors import DataError
from populace.networks.graph import Network
from populace.tables.labels import match_labels
from populace.tables.reading import read_table
from populace.tables.scan import find_column


def read_weight_table(table: Any, network: Network) -> dict[Any, float]:
    """The weights by the graph's own names, which the table may spell in another way."""
    frame = read_table(table, text=["node"])
    nodes, cells = (frame[find_column(frame.columns, name)] for name in ("node", "weight"))
    typed = nodes.fill_null("").to_list()
    places = match_labels(typed, [str(name) for name in network.names])
    weights = {}
    for text, place, weight in zip(typed, places, cells.cast(pl.Float64, strict=False), strict=True):
        name = text if place is None else network.names[place]
        if name in weights:
            raise DataError(f"Node {name!r} has more than one weight. Keep one row.")
        if weight is None:
            raise DataError(f"The weight of node {name!r} is not a number. Give 0 to 1.")
        weights[name] = weight
    return weights
