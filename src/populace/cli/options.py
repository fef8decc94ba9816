"""The options that several commands share, so that each has one name and one meaning."""

import ast
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from populace.errors import InputError

JsonFlag = Annotated[bool, Parameter(name="--json", help="Print one JSON object instead of a summary.")]
Report = Annotated[Path | None, Parameter(help="Also write one HTML page that opens offline, such as page.html.")]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
Settings = Annotated[
    list[str] | None,
    Parameter(name="--set", json_list=False, help="NAME=VALUE, a parameter of the game or world. May be repeated."),
]
Tuning = Annotated[
    list[str] | None,
    Parameter(name="--tune", json_list=False, help="NAME=VALUE, a setting of the learner. May be repeated."),
]

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_settings(settings: Iterable[str] | None) -> dict[str, Any]:
    """Read the items of `--set` or `--tune`. A value is a number, true, false, none, a list, or else text."""
    parsed = {}
    for setting in settings or ():
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not (name and equals and text):
            raise InputError(f"A setting is written NAME=VALUE, as in discount=0.9, not {setting!r}.")
        try:
            value = _WORDS[text.casefold()] if text.casefold() in _WORDS else ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = text
        parsed[name.replace("-", "_")] = value
    return parsed


def at_most_one(options: Mapping[str, object]) -> None:
    """Refuse options that exclude each other. One that was not given is None."""
    given = [flag for flag, value in options.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"Give {given[0]} or {given[1]}, not both.")
