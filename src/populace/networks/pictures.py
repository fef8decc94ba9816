"""Pictures of a growing network."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from populace.errors import InputError
from populace.networks.graph import Network, seeded_igraph
from populace.runtime.saving import PathLike, save_figure

_FORMATS = (".png", ".svg", ".pdf")
_COLUMNS = 3
_MOST_PANELS = 30


def check_picture_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot draw to {str(path)!r}. End the name with {', '.join(_FORMATS)}.")


def draw_rounds(rounds: Sequence[Network], communities: np.ndarray, core: np.ndarray, path: PathLike) -> None:
    """One panel a round, or for evenly spaced rounds of a long game. Nodes stay put, and new links are dark."""
    check_picture_name(path)
    shown = np.unique(np.linspace(0, len(rounds) - 1, min(len(rounds), _MOST_PANELS)).round().astype(int))
    columns = min(_COLUMNS, len(shown))
    rows = -(-len(shown) // columns)
    figure, places = Figure(figsize=(4 * columns, 4 * rows + 0.4), layout="constrained"), layout(rounds[-1])
    for panel, step in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, columns, panel)
        draw_network(axes, rounds[step], places, communities, core, before=rounds[max(step - 1, 0)])
        axes.set_title(f"{f'Round {step}' if step else 'Start'}: {len(rounds[step].edges):,} links")
    key = "Dark links are new. Colours are the final communities." + " Ringed nodes are the core." * bool(len(core))
    figure.supxlabel(key, fontsize="medium")
    save_figure(figure, path)


def layout(network: Network) -> np.ndarray:
    """Coordinates for the nodes, from a start on a circle so that a ring stays untangled."""
    graph = network.to_igraph()
    with seeded_igraph(0):
        if network.size <= 500:
            return np.array(graph.layout_kamada_kawai().coords)
        circle = np.array(graph.layout_circle().coords) * network.size**0.5
        return np.array(graph.layout_fruchterman_reingold(seed=circle.tolist(), niter=200).coords)


def draw_network(
    axes: Axes, network: Network, places: np.ndarray, communities: np.ndarray, core: np.ndarray, *, before: Network
) -> None:
    old = np.isin(network.edges @ [network.size, 1], before.edges @ [network.size, 1])
    for links, colour in ((network.edges[old], "#c4c4c4"), (network.edges[~old], "#303030")):
        axes.add_collection(LineCollection(list(places[links]), colors=colour, linewidths=0.6, zorder=1))
    size = np.clip(3000 / network.size, 1, 60)
    axes.scatter(*places.T, s=size, c=colormaps["tab10"](communities % 10), linewidths=0, zorder=2)
    axes.scatter(*places[core].T, s=2.5 * size, facecolors="none", edgecolors="black", zorder=3)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()
