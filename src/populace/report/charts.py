"""The few kinds of chart that the pages share. Each stays readable however many states there are."""

import io
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from populace.runtime.display import printable

BLUE, ORANGE, GREY = "#0b62a4", "#d55e00", "#7b8591"
WIDTH = 8.4
MAX_PANELS = 12


class Chart(Figure):
    """A figure with a caption. It needs no pyplot, and shows itself in a notebook."""

    def __init__(self, caption: str, height: float) -> None:
        super().__init__(figsize=(WIDTH, height), layout="constrained")
        self.caption = caption

    def svg(self) -> str:
        """An element for an HTML page. Text stays text, so the browser's fonts draw any script."""
        file = io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "populace"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            self.savefig(file, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        opening, _, rest = file.getvalue().partition("<svg")[2].partition(">")
        return "<svg" + re.sub(r' xmlns(:xlink)?="[^"]*"', "", opening) + ">" + rest

    def _repr_html_(self) -> str:
        return self.svg()

    def panels(self, rows: int = 1, columns: int = 1) -> list[Axes]:
        """Axes in the pages' style."""
        grid = self.subplots(rows, columns, squeeze=False, gridspec_kw={"hspace": 0.1, "wspace": 0.05}).ravel().tolist()
        for axes in grid:
            axes.spines[["top", "right"]].set_visible(False)
            axes.spines[["left", "bottom"]].set_color("#c5ccd4")
            axes.tick_params(color="#c5ccd4", labelsize=9)
        return grid


def caption_of(label: object, most: int = 32) -> str:
    """A user's label, short enough for a chart, and safe from being read as mathematics."""
    text = printable(str(label))
    if len(text) > most:
        text = text[: most - most // 3 - 1] + "\u2026" + text[-(most // 3) :]
    return text.replace("$", r"\$")


def percent(share: float, _place: object = None) -> str:
    """A share as a percentage with three significant digits."""
    return f"{100 * share:.3g}%" if abs(share) < 9.99 else f"{100 * share:,.0f}%"


def label_axis(axis: Any, labels: Sequence[object], most: int, length: int = 12) -> None:
    """Name at most `most` of the positions 0, 1, 2, ... on `axis`."""
    if all(isinstance(label, int) for label in labels) and list(labels) == list(range(len(labels))):
        step = max(1, round(np.diff(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(0, len(labels)))[0]))
    else:
        step = math.ceil(len(labels) / most)
    axis.set_ticks(range(0, len(labels), step), [caption_of(label, length) for label in labels[::step]])


def largest(sizes: np.ndarray, most: int) -> np.ndarray:
    """The positions of the `most` largest `sizes`, in their own order."""
    return np.sort(np.argsort(-np.nan_to_num(sizes), kind="stable")[:most])


def scatter_chart(
    caption: str, labels: Sequence[object], across: np.ndarray, up: np.ndarray, names: tuple[str, str]
) -> Chart:
    """A dot for each label against the line of equality. The one furthest from it is named, and those at the ends."""
    chart = Chart(caption, 3.8)
    (axes,) = chart.panels()
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    axes.plot(across, up, "o", color=BLUE, alpha=0.6, markersize=4, rasterized=len(labels) > 1000)
    worst, spread = int(np.abs(up - across).argmax()), np.array([np.ptp(across), np.ptp(up)])
    ends = {int(across.argmin()), int(across.argmax())}
    apart = [end for end in ends if (np.abs([across[end] - across[worst], up[end] - up[worst]]) > 0.2 * spread).any()]
    for place in (worst, *apart):
        axes.annotate(
            caption_of(labels[place], 20),
            (across[place], up[place]),
            (0, 5),
            textcoords="offset points",
            ha="center",
            size=8,
        )
    axes.margins(0.08)
    axes.set(xlabel=names[0], ylabel=names[1])
    return chart


def bar_chart(caption: str, labels: Sequence[object], values: Sequence[float], colours: Sequence[str]) -> Chart:
    """Horizontal bars, each with its value."""
    chart = Chart(caption, 0.6 + 0.32 * len(labels))
    (axes,) = chart.panels()
    axes.bar_label(axes.barh(range(len(labels)), values, 0.65, color=colours), fmt="{:.4g}", padding=4, fontsize=9)
    axes.set_yticks(range(len(labels)), [caption_of(label) for label in labels])
    axes.invert_yaxis()
    axes.margins(x=0.1)
    return chart


def path_chart(
    caption: str,
    times: Sequence[object],
    titles: Sequence[object],
    paths: Mapping[str, np.ndarray],
    band: np.ndarray | None = None,
) -> Chart:
    """A small panel of shares over time for each title.

    `paths` are [T, N] by name: the last is drawn in blue over the others, with its `band` [2, T, N].
    """
    columns = len(titles) if len(titles) <= 3 else 2 if len(titles) == 4 else 3
    rows = math.ceil(len(titles) / columns)
    chart = Chart(caption, 0.5 + (2.3 if rows == 1 else 1.6) * rows)
    grid = chart.panels(rows, columns)
    for place, (axes, title) in enumerate(zip(grid, titles, strict=False)):
        for order, (name, path) in enumerate(paths.items(), start=1):
            style: dict[str, Any] = {"color": BLUE} if order == len(paths) else {"color": GREY, "linestyle": "--"}
            axes.plot(path[:, place], label=name, marker="o" if len(times) <= 15 else None, markersize=3, **style)
        if band is not None:
            axes.fill_between(range(len(times)), *band[:, :, place], color=BLUE, alpha=0.18, linewidth=0)
        axes.set_title(
            caption_of(title if isinstance(title, str) else f"state {title}", 84 // columns), fontsize=10, loc="left"
        )
        low, high = axes.get_ylim()
        if high - low < (least := 0.02 * max(high, 1e-4)):  # Rounding should not look like a trend.
            axes.set_ylim((low + high - least) / 2, (low + high + least) / 2)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 8):g}%"))
        label_axis(axes.xaxis, times, _fitting(times, columns))
    for axes in grid[len(titles) :]:
        axes.set_visible(False)
    if len(paths) > 1:
        chart.legend(*grid[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    return chart


def heat_chart(
    caption: str, values: np.ndarray, columns: Sequence[object], rows: Sequence[object], names: tuple[str, str]
) -> Chart:
    """Shares [columns, rows] as shades, with the two axes' `names`."""
    chart = Chart(caption, min(5.0, 1.3 + 0.24 * len(rows)))
    (axes,) = chart.panels()
    image = axes.imshow(
        values.T, aspect="auto", cmap="Blues", vmin=0, interpolation="nearest" if max(values.shape) <= 600 else "auto"
    )
    for (column, row), share in np.ndenumerate(values if max(values.shape) <= MAX_PANELS else []):
        colour = "white" if share > 0.6 * np.nanmax(values) else "black"
        axes.text(
            column, row, "" if np.isnan(share) else f"{share:.0%}", color=colour, ha="center", va="center", size=9
        )
    label_axis(axes.xaxis, columns, _fitting(columns))
    label_axis(axes.yaxis, rows, 20, 24)
    axes.set(xlabel=names[0], ylabel=names[1])
    chart.colorbar(image, format=FuncFormatter(percent), aspect=12).ax.tick_params(labelsize=9)
    return chart


def map_chart(caption: str, places: np.ndarray, shares: Mapping[str, np.ndarray]) -> Chart:
    """The crowd on a grid, one map for each title. `places` [S, 2] holds each state's row and column."""
    chart = Chart(caption, 3.0)
    cells = tuple(np.unique(axis, return_inverse=True)[1] for axis in places.T)
    for axes, (title, share) in zip(chart.panels(1, len(shares)), shares.items(), strict=True):
        grid = np.full([axis.max() + 1 for axis in cells], np.nan)
        grid[cells] = share
        image = axes.imshow(grid, cmap=matplotlib.colormaps["Blues"].with_extremes(bad="#56616e"), vmin=0)
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, fontsize=10, loc="left")
        chart.colorbar(image, format=FuncFormatter(percent), shrink=0.7).ax.tick_params(labelsize=8)
    return chart


def share_chart(caption: str, states: Sequence[object], shares: np.ndarray) -> Chart:
    """One bar a state, in the states' order."""
    chart = Chart(caption, 2.8)
    (axes,) = chart.panels()
    if len(states) <= 100:
        axes.bar(range(len(states)), shares, color=BLUE)
    else:
        axes.stairs(shares, np.arange(len(states) + 1) - 0.5, fill=True, color=BLUE)
    label_axis(axes.xaxis, states, _fitting(states))
    axes.yaxis.set_major_formatter(FuncFormatter(percent))
    axes.set_xlabel("state")
    return chart


def _fitting(labels: Sequence[object], panels: int = 1) -> int:
    """How many of `labels` fit side by side under one of so many `panels`."""
    return max(2, 64 // panels // (3 + min(12, max(len(str(label)) for label in labels))))
