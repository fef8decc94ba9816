"""The result of `fit`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from populace.runtime.display import Block, Result, Table, format_cell, plain
from populace.stats.coefficients import Coefficient, coefficient_table


class Explanation(NamedTuple):
    """One set of terms, fitted. `weight` is the weight on bonding, or None for the rivals alone."""

    coefficients: list[Coefficient]
    weight: Coefficient | None
    log_likelihood: float
    converged: bool

    def to_dict(self) -> dict[str, Any]:
        terms = [coefficient.to_dict() for coefficient in self.coefficients]
        return {**self._asdict(), "coefficients": terms, "weight": self.weight and self.weight.to_dict()}


class Person(NamedTuple):
    """One person's own weight on bonding: its posterior mean and deviation, from a flat prior on 0 to 1."""

    name: int | str
    choices: int
    weight: float
    sd: float


@dataclass(frozen=True, repr=False)
class LinkFit(Result):
    """What explains the links that people chose.

    Attributes:
        models: The two `capitals` alone, their `rivals` (common neighbours and degree) alone, and `both`.
        held_out: Each model's mean log loss per choice on people left out of the fit, beside `uniform` choice.
        people: Each person's own weight, with the rival explanations held fixed.
    """

    models: dict[str, Explanation]
    held_out: dict[str, float]
    people: list[Person]
    choices: int
    notes: tuple[str, ...]

    @property
    def converged(self) -> bool:
        return all(model.converged for model in self.models.values())

    @property
    def weight(self) -> Coefficient | None:
        """The weight on bonding, with the rival explanations held fixed."""
        return self.models["both"].weight

    def to_dict(self) -> dict[str, Any]:
        models = {name: model.to_dict() for name, model in self.models.items()}
        return plain({
            **models["both"], "converged": self.converged, "choices": self.choices, "held_out": self.held_out,
            "models": models, "people": [person._asdict() for person in self.people], "notes": self.notes,
        })  # fmt: skip

    def summary(self) -> Sequence[Block]:
        rows = [[name, self.held_out[name], _describe(model.weight)] for name, model in self.models.items()]
        rows.append(["uniform", self.held_out["uniform"], None])
        both = self.models["both"].coefficients
        blocks = [
            ("" if self.converged else "NOT CONVERGED. ") + f"{self.choices:,} choices by {len(self.people):,} people.",
            coefficient_table(both),
            *(f"{term.term} {term.note}." for term in both if term.note),
            Table(["explanation", "held-out loss", "weight on bonding (95% interval)"], rows),
        ]
        if self.held_out["rivals"] < self.held_out["capitals"]:
            blocks.append("Common neighbours and degree predict these links better than the two capitals do.")
        return [*blocks, *self.notes]


def _describe(weight: Coefficient | None) -> str | None:
    if weight is None:
        return None
    if weight.interval is None:
        return f"none: {weight.note}"
    text = "{} ({} to {})".format(*map(format_cell, (weight.estimate, *weight.interval)))
    return f"{text}: {weight.note}" if weight.note else text
