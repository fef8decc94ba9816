"""What a model needs of a learned reward, and the reward that is a formula."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from populace.expressions import Expression, parse
from populace.inverse.design import Design
from populace.inverse.scope import Window
from populace.inverse.setting import Setting
from populace.inverse.terms import Term
from populace.stats.choices import Vector


class Reward(Protocol):
    """A kind of reward is saved under `kind`, and must be listed in `model_file.REWARD_KINDS`."""

    kind: ClassVar[str]

    @property
    def coefficients(self) -> Vector:
        """The weights of the design's terms; empty if it has none."""
        ...

    def design(self, setting: Setting, window: Window, bonus: Expression | None = None) -> Design: ...

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain JSON and named arrays."""
        ...

    @classmethod
    def unpack(cls, fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self: ...


@dataclass(frozen=True, eq=False)
class FormulaReward:
    """A sum of terms. A term that could not be learned keeps a value that fits, which no result presents as known."""

    kind: ClassVar[str] = "formula"

    terms: tuple[Term, ...]
    coefficients: Vector

    def design(self, setting: Setting, window: Window, bonus: Expression | None = None) -> Design:
        return Design.of(setting, window, [term.expression for term in self.terms], bonus=bonus)

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        terms = [{"name": term.name, "text": term.expression.text, "origin": term.origin} for term in self.terms]
        return {"terms": terms}, {"coefficients": self.coefficients}

    @classmethod
    def unpack(cls, fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        terms = tuple(Term(str(term["name"]), parse(term["text"]), str(term["origin"])) for term in fields["terms"])
        return cls(terms, arrays["coefficients"].astype(float).reshape(len(terms)))


@dataclass(frozen=True)
class Variant:
    """The reward under another assumption. A what-if is run under each, for its range."""

    name: str
    reward: Reward
    discount: float
