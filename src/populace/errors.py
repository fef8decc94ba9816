"""The two ways a call can fail on purpose: bad input (exit 2) and a run that did not converge (exit 3)."""

import difflib
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """Input that cannot be used. The message gives the cause, the place and the way out."""


class DataError(InputError):
    """A table or a saved file that cannot be used."""


class FormulaError(InputError):
    """A formula or condition that cannot be used."""


class GameError(InputError):
    """A game that is not well defined."""


class NotConverged(RuntimeError):
    """A run stopped short of its tolerance. `result` is the best it reached, or None."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, quoted, for a message."""
    items = list(items)
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(repr(item) for item in items[:most]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_folded = {str(item).casefold(): item for item in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), most=20)}."
