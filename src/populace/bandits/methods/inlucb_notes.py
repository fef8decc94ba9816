"""What the default method keeps beside its network and its posterior."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from populace.bandits.methods.neighbours import Neighbours
from populace.bandits.model import Model, Notes

_FADING = 0.8


class Trust(NamedTuple):
    """The best `weight` for one predictor against another on rows that neither had seen, and the sums behind it."""

    weight: float = 0.0
    agreement: float = 0.0
    spread: float = 0.0

    def after(self, errors: np.ndarray, corrections: np.ndarray, prior: float, firmness: float, most: float) -> "Trust":
        """Regress the other's `errors` on this one's `corrections`, from a `prior` weight, as older rows fade."""
        agreement = _FADING * self.agreement + float(errors @ corrections)
        spread = _FADING * self.spread + float(corrections @ corrections)
        return Trust(min(max((agreement + prior * firmness) / (spread + firmness), 0.0), most), agreement, spread)


@dataclass
class InlUcbNotes(Notes):
    """The weights of the method's three predictors, and how it explores.

    Attributes:
        trust: In the network, against the linear model.
        vote_trust: In the neighbours' vote, against those two.
        neighbours: None where their vote would count for little.
        linear: Each head's weights in the linear model.
        spacing: How far rows lie apart.
        stretch: The scale of the inputs in the posterior.
        next_stretch: What the evidence suggests for the next model.
        curiosity: Scales the widths: by the noise, and down while nearly every reward is the highest.
        hope: A bonus for each head that has earned little yet. An arm that suits one context in thirty can fail thirty
            times by chance, or lose its contexts to a like arm, and its width alone would not get it tried again.
        novelty: A bonus for each head that gets a new arm tried, however well the others do.
    """

    trust: Trust
    vote_trust: Trust
    neighbours: Neighbours | None
    linear: np.ndarray
    spacing: float
    stretch: float
    next_stretch: float
    curiosity: float
    hope: np.ndarray
    novelty: np.ndarray

    def state(self) -> dict:
        numbers = {**vars(self), "stretch": (self.stretch, self.next_stretch)}
        del numbers["next_stretch"], numbers["neighbours"]
        arrays = {name: np.atleast_1d(value) for name, value in numbers.items()}
        return {**arrays, "neighbours": self.neighbours and vars(self.neighbours)}

    @classmethod
    def restored(cls, state: dict) -> Self:
        """Format 1 has no neighbours. They come with the next retraining."""
        trust, vote_trust = (Trust(*map(float, each)) for each in (state["trust"], state.get("vote_trust", ())))
        neighbours = Neighbours(**state["neighbours"]) if state.get("neighbours") else None
        return cls(
            trust, vote_trust, neighbours, state["linear"], state["spacing"].item(),
            *state["stretch"].tolist(), state["curiosity"].item(), state["hope"], state["novelty"],
        )  # fmt: skip

    def check(self, model: Model) -> None:
        if {len(self.hope), len(self.novelty), len(model.ridge.weights), model.network.sizes[3]} != {model.heads}:
            raise ValueError("the model does not fit the arms")
        if self.neighbours is not None:
            self.neighbours.check(model.encoder.width, model.heads)
