"""What a page is made of, and how it becomes HTML."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from populace import __version__
from populace.report.charts import Chart
from populace.runtime.display import Table, format_cell, printable
from populace.runtime.saving import PathLike, replacing

MAX_ROWS = 2_000
"""A longer table is cut short, and says so."""


@dataclass(frozen=True)
class Caution:
    """A paragraph that a reader must not miss."""

    text: str


@dataclass(frozen=True)
class Folded:
    """A long table that opens on a click."""

    title: str
    table: Table


Part = str | Caution | Table | Folded | Chart | None


@dataclass(frozen=True)
class Page:
    """A title, the finding in plain words, and sections by heading. Empty parts and sections are left out."""

    title: str
    finding: Sequence[Part]
    sections: dict[str, Sequence[Part]]


def write(page: Page, path: PathLike, command: str | None) -> None:
    """Write `page` as one file with no scripts and no links. Every text is escaped."""
    templates = Environment(
        loader=PackageLoader("populace.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"cell": format_cell, "printable": printable, "svg": lambda chart: Markup(chart.svg())}
    templates.filters |= {"kind": lambda part: type(part).__name__, "text_columns": _text_columns}
    html = templates.get_template("page.html").render(page=page, command=command, version=__version__, most=MAX_ROWS)
    with replacing(path) as scratch:
        scratch.write_text(html, encoding="utf-8")


def _text_columns(table: Table) -> list[bool]:
    """Which columns hold words, and so align left. Numbers may come already written out, as in `+3.1%`."""
    cells = zip(*table.rows[:MAX_ROWS], strict=True) if table.rows else [()] * len(table.header)
    words = [any(isinstance(cell, str) and cell.lstrip("+-<>")[:1].isalpha() for cell in column) for column in cells]
    return [True, *words[1:]]
