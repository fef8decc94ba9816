"""Charts of estimates with their intervals. `bounds` are [2, N]; a `doubtful` estimate shows its bounds alone."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from populace.report.charts import BLUE, GREY, ORANGE, Chart, caption_of
from populace.runtime.display import span

_MOST_NAMED = 60


def term_chart(
    caption: str, labels: Sequence[object], middle: np.ndarray, bounds: np.ndarray, doubtful: np.ndarray
) -> Chart:
    """A row for each term. Their units differ, so each row is scaled by itself, with its figures at the side."""
    chart, axes, rows = _rows(caption, labels)
    scale = np.nanmax(np.abs([middle, *bounds]), axis=0) + 1e-300
    _draw(axes, rows, middle / scale, bounds / scale, doubtful, upright=False)
    axes.set(xlim=(-1.05, 1.05), xticks=[-0.5, 0, 0.5], xticklabels=["lowers the reward", "0", "raises the reward"])
    axes.tick_params(length=0)
    for row in rows:
        figure = span(bounds[:, row].tolist(), 3) if doubtful[row] else f"{middle[row]:.4g}"
        axes.annotate(figure or "", (1.02, row), xycoords=("axes fraction", "data"), va="center", size=9)
    return chart


def level_chart(
    caption: str, labels: Sequence[object], middle: np.ndarray, bounds: np.ndarray, doubtful: np.ndarray
) -> Chart:
    """Estimates in one unit: a row each, or if they are many, side by side."""
    if len(labels) <= 12:
        chart, axes, rows = _rows(caption, labels)
        _draw(axes, rows, middle, bounds, doubtful, upright=False)
        return chart
    chart = Chart(caption, 3.4)
    (axes,) = chart.panels()
    places = np.arange(len(labels))
    axes.axhline(0, color=GREY, linewidth=0.8)
    _draw(axes, places, middle, bounds, doubtful, upright=True)
    named = np.unique(
        np.linspace(0, len(labels) - 1, len(labels) if len(labels) <= _MOST_NAMED else 25).round().astype(int)
    )
    axes.set_xticks(named, [caption_of(labels[place], 16) for place in named], rotation=90, size=8)
    axes.margins(x=0.015)
    return chart


def change_chart(
    caption: str, labels: Sequence[object], middle: np.ndarray, interval: np.ndarray | None, extent: np.ndarray | None
) -> Chart:
    """A row each, with an `interval` drawn over a wider `extent`."""
    chart, axes, rows = _rows(caption, labels)
    if extent is not None:
        axes.hlines(rows, *extent, color=ORANGE, alpha=0.35, linewidth=9)
    bounds = np.full((2, len(rows)), np.nan) if interval is None else interval
    _draw(axes, rows, middle, bounds, np.zeros(len(rows), bool), upright=False)
    return chart


def _rows(caption: str, labels: Sequence[object]) -> tuple[Chart, Axes, np.ndarray]:
    chart = Chart(caption, 0.55 + 0.25 * len(labels))
    (axes,) = chart.panels()
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(range(len(labels)), [caption_of(label) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.grid(axis="y", color="#eef1f4")
    axes.set_axisbelow(True)
    return chart, axes, np.arange(len(labels))


def _draw(
    axes: Axes, places: np.ndarray, middle: np.ndarray, bounds: np.ndarray, doubtful: np.ndarray, *, upright: bool
) -> None:
    lines, size = axes.vlines if upright else axes.hlines, 1.0 if len(places) <= _MOST_NAMED else 0.35
    dense = len(places) > 1000
    lines(
        places[doubtful], *bounds[:, doubtful], color=ORANGE, linewidth=4.5 * size, capstyle="round", rasterized=dense
    )
    lines(places[~doubtful], *bounds[:, ~doubtful], color=BLUE, linewidth=1.4 * size, rasterized=dense)
    dots = (places[~doubtful], middle[~doubtful])
    axes.plot(*(dots if upright else dots[::-1]), "o", color=BLUE, markersize=4.5 * size, rasterized=dense)
