"""What a contextual method knows between two retrainings."""

from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast

import numpy as np

from populace.bandits.encoding import Encoder
from populace.bandits.network import Network
from populace.bandits.ridge import Ridge
from populace.bandits.slices import Slices

View = Any
"""Rows as a method sees them; unless it says otherwise, the features of its posterior."""


@dataclass
class Notes:
    """What a method keeps beside a posterior and a network. A subclass's fields are saved under their names."""

    def state(self) -> dict:
        return vars(self)

    @classmethod
    def restored(cls, state: dict) -> Self:
        return cls(**state)

    def check(self, model: "Model") -> None:
        """Make sure that notes from a file fit their model, where compiled code would not notice."""


OwnNotes = TypeVar("OwnNotes", bound=Notes)


@dataclass
class Model(Generic[OwnNotes]):
    """A model fitted to the stream's rows before number `end`. Only `ridge` and `notes` learn from later ones.

    Attributes:
        encoded_at: The `end` of the retraining that fitted the encoder.
        low: The reward that counts as 0.
        span: How much more counts as 1.
    """

    encoder: Encoder
    heads: int
    end: int
    encoded_at: int
    low: float
    span: float
    ridge: Ridge = field(default_factory=lambda: Ridge.empty(0, 0, 1.0))
    network: Network = field(default_factory=lambda: Network(np.zeros(0, np.float32), np.zeros(4, np.int64)))
    notes: OwnNotes = field(default_factory=lambda: cast(OwnNotes, Notes()))

    def state(self) -> dict:
        parts = {"encoder": vars(self.encoder), "ridge": vars(self.ridge)}
        return {**vars(self), **parts, "network": self.network.state(), "notes": self.notes.state()}

    @classmethod
    def restored(cls, state: dict, notes: type[Notes]) -> "Model":
        parts: dict[str, Any] = {
            "encoder": Encoder(**state["encoder"]),
            "ridge": Ridge(**state["ridge"]),
            "network": Network(**state["network"]),
            "notes": notes.restored(state["notes"]),
        }
        return cls(**{**state, **parts})


class Before(NamedTuple):
    """The last model and the fresh rows under its encoder. `pairs`: some rows under that encoder and the new one."""

    model: Model
    inputs: np.ndarray
    pairs: tuple[np.ndarray, np.ndarray] | None

    def network(self) -> Slices[Network]:
        """The last network, taking inputs as they are encoded now."""
        return (yield from self.model.network.carried_over(*self.pairs)) if self.pairs else self.model.network


def reward_range(rewards: np.ndarray) -> tuple[float, float]:
    """A `low` and a `span` that hold nearly all rewards, so that an outlier does not flatten the rest.

    The top is a quantile of the rewards above the least, so that even one click in a million counts as 1.
    """
    ordered = np.sort(rewards)
    above = len(ordered) - np.searchsorted(ordered, ordered[0], side="right")
    below = np.searchsorted(ordered, ordered[-1])
    low, high = float(ordered[below // 100]), float(ordered[-1 - above // 100])
    if high - low < 1e-200:
        low, high = float(ordered[0]), float(ordered[-1])
    return (low, high - low) if high - low >= 1e-200 else (min(low, 0.0), max(abs(low), 1e-200) if low else 1.0)
