"""The kinds of parameter that built-in games take, and the check of a value against its kind."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_args

import numpy as np

from populace.errors import GameError
from populace.runtime.arguments import is_finite, is_whole


class Kind(NamedTuple):
    wanted: str
    accepts: Callable[[Any], bool]


def _is_table(value: Any) -> bool:
    try:
        return value is None or bool(np.ndim(value) > 0 and np.isfinite(np.asarray(value, float)).all())
    except (TypeError, ValueError):
        return False


Count = Annotated[int, Kind("a whole number from 1 up", lambda value: is_whole(value) and value >= 1)]
Index = Annotated[int, Kind("a whole number from 0 up", lambda value: is_whole(value) and value >= 0)]
OptionalIndex = Annotated[
    int | None, Kind("a whole number from 0 up", lambda value: value is None or (is_whole(value) and value >= 0))
]
Horizon = Annotated[
    int | None,
    Kind("a whole number from 1 up, or none", lambda value: value is None or (is_whole(value) and value >= 1)),
]
Chance = Annotated[float, Kind("a number from 0 to 1", lambda value: is_finite(value) and 0 <= value <= 1)]
Positive = Annotated[float, Kind("a number above 0", lambda value: is_finite(value) and value > 0)]
Numbers = Annotated[Any, Kind("a list of numbers, such as [1, 2]", _is_table)]

_PLAIN = {
    bool: Kind(
        "true or false", lambda value: isinstance(value, bool | np.bool_) or (is_whole(value) and value in (0, 1))
    ),
    float: Kind("a number", is_finite),
}


def checked(game: str, name: str, value: Any, annotation: Any) -> Any:
    """`value` in the type that `annotation` names."""
    base, kind = (annotation, _PLAIN[annotation]) if annotation in _PLAIN else get_args(annotation)
    if not kind.accepts(value):
        raise GameError(f"The parameter {name!r} of {game!r} must be {kind.wanted}, not {value!r}.")
    if value is None:
        return None
    return np.array(value, float) if base is Any else base(value) if base in _PLAIN else int(value)
