"""What a contextual method knows between two retrainings."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from populace.bandits.encoding import Encoder
from populace.bandits.network import Network
from populace.bandits.ridge import Ridge


@dataclass
class Model:
    """A model fitted to the stream's rows before number `end`. Only `ridge` and `notes` learn from later ones.

    Attributes:
        encoded_at: The `end` of the retraining that fitted the encoder.
        low: The reward that counts as 0.
        span: How much more counts as 1.
        notes: Whatever else the method keeps.
    """

    encoder: Encoder
    heads: int
    end: int
    encoded_at: int
    low: float
    span: float
    ridge: Ridge = field(default_factory=lambda: Ridge.empty(0, 0, 1.0))
    network: Network = field(default_factory=lambda: Network(np.zeros(0, np.float32), np.zeros(4, np.int64)))
    notes: dict[str, np.ndarray] = field(default_factory=dict)

    def state(self) -> dict:
        return {**vars(self), **{name: vars(getattr(self, name)) for name in ("encoder", "ridge", "network")}}

    @classmethod
    def restored(cls, state: dict) -> "Model":
        parts: dict[str, Any] = {
            "encoder": Encoder(**state["encoder"]),
            "ridge": Ridge(**state["ridge"]),
            "network": Network(**state["network"]),
        }
        return cls(**{**state, **parts})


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
