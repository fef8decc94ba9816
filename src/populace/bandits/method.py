"""A method is its settings: a frozen dataclass that checks them and starts a policy."""

import dataclasses
import math
import numbers
from abc import ABC, abstractmethod
from typing import Any

from populace.bandits.policy import Policy, Shape
from populace.errors import InputError


def setting(default: float | None, low: float, high: float = 1e9) -> Any:
    """A number from `low` to `high`; a whole one if `low` is."""
    return dataclasses.field(default=default, metadata={"low": low, "high": high})


def checked_number(name: str, value: Any, low: float, high: float = math.inf) -> Any:
    """`value` as a float from `low` to `high`, or as an int if `low` is one."""
    whole = isinstance(low, int)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral if whole else numbers.Real):
        raise InputError(f"`{name}` must be a {'whole ' * whole}number, not {value!r}.")
    if not low <= value <= high:
        span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:,.10g}"
        raise InputError(f"`{name}` must be {span}, not {value!r}.")
    return int(value) if whole else float(value)


@dataclasses.dataclass(frozen=True)
class Method(ABC):
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if not field.metadata and not isinstance(value, bool):
                raise InputError(f"`{field.name}` must be true or false, not {value!r}.")
            if field.metadata and not (value is None and field.default is None):
                object.__setattr__(self, field.name, checked_number(field.name, value, **field.metadata))

    @abstractmethod
    def start(self, shape: Shape, slots: int, seed: int) -> Policy:
        """A policy that knows nothing yet."""

    def check_size(self, shape: Shape, slots: int) -> None:  # noqa: B027
        """Refuse a problem that would need too much memory."""
