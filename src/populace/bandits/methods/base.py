"""A method is its settings: a frozen dataclass that checks them and starts a policy."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from populace.bandits.policy import Policy, Shape
from populace.errors import InputError
from populace.runtime.arguments import number, whole


def setting(default: float | None, least: float, most: float = 1e9) -> Any:
    """A number from `least` to `most`; a whole one if `least` is."""
    return dataclasses.field(default=default, metadata={"least": least, "most": most})


@dataclasses.dataclass(frozen=True)
class Method(ABC):
    draws: ClassVar[bool] = False
    """Whether it takes random numbers to find the arms' probabilities."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if not field.metadata and not isinstance(value, bool):
                raise InputError(f"`{field.name}` must be true or false, not {value!r}.")
            if field.metadata and not (value is None and field.default is None):
                check = whole if isinstance(field.metadata["least"], int) else number
                object.__setattr__(self, field.name, check(field.name, value, **field.metadata))

    @abstractmethod
    def start(self, shape: Shape, slots: int, seed: int) -> Policy:
        """A policy that knows nothing yet."""

    def check_size(self, shape: Shape, slots: int) -> None:  # noqa: B027
        """Refuse a problem that would need too much memory."""
