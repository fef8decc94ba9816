"""Estimates as users see them. A term that the choices cannot reveal gets no number."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from populace.runtime.display import Table, format_cell, span
from populace.stats.clusters import Z95, Uncertainty
from populace.stats.scoring import Maximum


@dataclass(frozen=True)
class Coefficient:
    """One term's weight in the reward.

    Attributes:
        robust: Whether it survived the checks. None where none were run.
        range: Its lowest and highest estimates over the fit and its checks.
        note: Why it is not identified or not robust.
    """

    term: str
    estimate: float | None
    std_error: float | None
    identified: bool
    robust: bool | None = None
    range: tuple[float, float] | None = None
    note: str = ""

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval."""
        if self.estimate is None or self.std_error is None:
            return None
        return self.estimate - Z95 * self.std_error, self.estimate + Z95 * self.std_error

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "interval": self.interval}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Coefficient":
        own = {name: fields[name] for name in cls.__dataclass_fields__}
        own["range"] = own["range"] and tuple(own["range"])
        return cls(**own)


def coefficients(terms: Sequence[str], maximum: Maximum, uncertainty: Uncertainty) -> list[Coefficient]:
    """The first `len(terms)` coefficients of `maximum`."""
    found = []
    for index, term in enumerate(terms):
        estimate, error = float(maximum.estimate[index]), float(uncertainty.std_error[index])
        if maximum.unbounded[index]:
            note = f"runs off to {'plus' if estimate > 0 else 'minus'} infinity: the likelihood has no maximum in it"
            found.append(Coefficient(term, None, None, False, False, note=note))
        elif not maximum.identified[index]:
            found.append(Coefficient(term, None, None, False, False, note=_why_blind(index, terms, maximum)))
        elif np.isfinite(error):
            side = uncertainty.open_side.get(index)
            note = f"may have no {side} bound: the likelihood flattens out on that side" if side else ""
            found.append(Coefficient(term, estimate, error, True, note=note))
        else:
            found.append(Coefficient(term, estimate, None, True, note="has no error bar: too few clusters bear on it"))
    return found


def coefficient_table(found: Sequence[Coefficient]) -> Table:
    """A term that is not robust shows its range where the others show an estimate, and an interval round it all."""

    rows = []
    for item in found:
        if not item.identified:
            rows.append([item.term, None, None, None, "cannot be learned"])
        elif item.robust is False:
            margin = None if item.std_error is None else Z95 * item.std_error
            ends = None if item.range is None or margin is None else (item.range[0] - margin, item.range[1] + margin)
            rows.append([item.term, span(item.range), item.std_error, span(ends), "not robust"])
        else:
            verdict = "robust" if item.robust else ""
            rows.append([item.term, format_cell(item.estimate), item.std_error, span(item.interval), verdict])
    return Table(["term", "estimate", "std error", "95% interval", ""], rows)


def _why_blind(index: int, terms: Sequence[str], maximum: Maximum) -> str:
    scaled = maximum.identification.blind * np.sqrt(maximum.curvature.magnitude)[:, None]
    link = np.abs(scaled @ scaled[index])[: len(terms)]
    partners = [terms[other] for other in np.argsort(-link) if other != index and link[other] > 1e-4]
    if not partners:
        return "does not change any choice in these data"
    more = f" and {len(partners) - 4} more" if len(partners) > 4 else ""
    return f"cannot be told apart from {', '.join(partners[:4])}{more}"
