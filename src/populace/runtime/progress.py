"""The one way to show progress: a passing bar on standard error, and only in a terminal."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, *, total: int | None = None) -> Iterable[Item]:
    """Yield `items` while a bar counts them."""
    if not sys.stderr.isatty():
        return items
    from rich import progress
    from rich.console import Console
    from rich.markup import escape

    return progress.track(items, escape(description), total=total, console=Console(stderr=True), transient=True)
