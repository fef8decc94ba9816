"""Checks of the numbers and names that users pass. Each returns its argument in a standard form."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from populace.errors import InputError, suggestion


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_finite(value: Any) -> bool:
    return isinstance(value, (float, Real)) and not isinstance(value, bool) and math.isfinite(value)


def whole(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if not (is_whole(value) and least <= value <= most):
        raise InputError(f"`{name}` must be a whole number {_span(least, most)}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, least: float = 0.0, most: float = math.inf) -> float:
    value = value.item() if getattr(value, "shape", None) == () else value
    if not (is_finite(value) and least <= value <= most):
        raise InputError(f"`{name}` must be a number {_span(least, most)}, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    value = value.item() if getattr(value, "shape", None) == () else value
    if not (is_finite(value) and value > 0):
        raise InputError(f"`{name}` must be a number above 0, not {value!r}.")
    return float(value)


def checked_seed(seed: Any) -> int:
    return whole("seed", seed, 0)


def folded(name: object) -> str:
    """A name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def spelled(name: Any, known: Iterable[str]) -> str | None:
    """The one of `known` that `name` means, once both are `folded`."""
    return next((item for item in known if folded(item) == folded(name)), None)


def one_of(kind: str, name: Any, known: Collection[str], aliases: Mapping[str, str] | None = None) -> str:
    """As `spelled`, but an unknown name is refused. `kind` is what the names are: "method", say."""
    if found := spelled(name, known):
        return found
    if aliases and (alias := spelled(name, aliases)):
        return aliases[alias]
    raise InputError(f"There is no {kind} {name!r}. {suggestion(name, known)}")


def require_known(
    owner: str, kind: str, given: Iterable[str], known: Collection[str], error: type[InputError] = InputError
) -> None:
    """Refuse a keyword that `owner`, such as "The game 'virus'", does not take."""
    for name in given:
        if name not in known:
            raise error(f"{owner} has no {kind} {name!r}. {suggestion(name, known)}")


def _span(least: float, most: float) -> str:
    return f"from {least:,.10g} " + ("up" if most == math.inf else f"to {most:,.10g}")
