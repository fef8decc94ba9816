"""How results show themselves: as a dictionary, as text and in a notebook."""

import html
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Table:
    """A header and rows of labels and numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


Block = str | Table


class Result(ABC):
    """Anything a command prints. Dataclasses that derive from it pass `repr=False`."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Plain data, equal to the command's `--json`. Build it with `plain`."""

    @abstractmethod
    def summary(self) -> Sequence[Block]:
        """Paragraphs and tables for a person to read."""

    def __repr__(self) -> str:
        return "\n\n".join(as_text(block) for block in self.summary())

    def _repr_html_(self) -> str:
        return "".join(_as_html(block) for block in self.summary())


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON: arrays become lists, and numbers that are not finite become None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        has_gaps = array.dtype.kind == "f" and not np.isfinite(array).all()
        return (np.where(np.isfinite(array), array, np.array(None)) if has_gaps else array).tolist()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def printable(text: str) -> str:
    """Spell out control characters, so that a label from a file cannot steer the terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def format_cell(value: Any, digits: int = 4) -> str:
    """A table cell: so many significant digits for numbers, a dash for what is missing."""
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return "-"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e13 else f"{value:.{digits}g}"
    return printable(str(value))


def span(ends: Any, digits: int = 4) -> str | None:
    """Two bounds in words, or None where either is missing."""
    if ends is None or ends[0] is None or ends[1] is None:
        return None
    return f"{format_cell(ends[0], digits)} to {format_cell(ends[1], digits)}"


def as_text(block: Block) -> str:
    if isinstance(block, str):
        return textwrap.fill(printable(block), width=100, break_long_words=False, break_on_hyphens=False)
    cells = [[format_cell(value) for value in row] for row in [block.header, *block.rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    is_text = [any(isinstance(row[column], str) for row in block.rows) for column in range(len(widths))]
    pad = [str.ljust if text else str.rjust for text in is_text]
    return "\n".join("  ".join(pad[i](cell, widths[i]) for i, cell in enumerate(row)).rstrip() for row in cells)


def _as_html(block: Block) -> str:
    def row(values: Sequence[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(format_cell(value))}</{tag}>" for value in values) + "</tr>"

    if isinstance(block, str):
        return f"<p>{html.escape(printable(block))}</p>"
    return f"<table>{row(block.header, 'th')}{''.join(row(values, 'td') for values in block.rows)}</table>"
