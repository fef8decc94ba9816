"""Plots and a self-contained page, from results as plain dictionaries. Matplotlib loads only when one is asked for."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from populace.errors import InputError, listing
from populace.runtime.arguments import one_of
from populace.runtime.display import Result
from populace.runtime.saving import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Reportable", "plot", "plots", "write_page"]

# Each is a module of this package with `PLOTS`, functions by name that give a figure or None, and `page(result)`.
KINDS = ("fit", "predict", "solve")


class Reportable(Result):
    """A result that has plots and a page."""

    report_kind: ClassVar[str]

    def report_data(self) -> Mapping[str, Any]:
        """What the page is made from."""
        return self.to_dict()

    def plot(self, name: str | None = None) -> "Figure":
        """One of the page's plots, by default the first."""
        return plot(self.report_kind, self.to_dict(), name)

    def report(self, path: PathLike, *, command: str | None = None) -> None:
        """Write one HTML page that opens offline. `command` is shown as what made it."""
        write_page(self.report_kind, self.report_data(), path, command=command)


def plots(kind: str, result: Mapping[str, Any]) -> dict[str, "Figure"]:
    """Every plot that `result`, the JSON of a `fit`, `predict` or `solve`, has the data for."""
    return {name: figure for name, draw in _module(kind).PLOTS.items() if (figure := draw(result)) is not None}


def plot(kind: str, result: Mapping[str, Any], name: str | None = None) -> "Figure":
    """One of `plots`, by default the first."""
    for title, draw in _module(kind).PLOTS.items():
        if name in (None, title) and (figure := draw(result)) is not None:
            return figure
    raise InputError(f"This result has no plot {name!r}. It has {listing(plots(kind, result)) or 'none'}.")


def write_page(kind: str, result: Mapping[str, Any], path: PathLike, *, command: str | None = None) -> None:
    """Write the page of `result`, the JSON of a `fit`, `predict` or `solve`; all of it or nothing."""
    from populace.report.page import write

    write(_module(kind).page(result), path, command)


def _module(kind: str) -> Any:
    return import_module(f"populace.report.{one_of('report for', kind, KINDS)}")
