"""A reward as arrays for one window of periods: its fixed features, and templates for what depends on the crowd."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from populace.expressions import Expression
from populace.inverse.crowd import View, reads_crowd, template
from populace.inverse.scope import SettingScope, Window
from populace.inverse.setting import Setting
from populace.stats.choices import Slopes, Vector


@dataclass(frozen=True, eq=False)
class Design:
    """A reward that is linear in its coefficients, plus a known part.

    Attributes:
        blocks: The features that do not depend on the crowd. Those of one shape share a block, and none is spread
            over an axis that it does not vary along.
        offset: What is known and needs no crowd: a bonus, and minus infinity for closed options.
        templates: The crowd terms, which read `inputs`. `template_columns` gives each one's coefficient; -1 is a
            known weight of 1.
        extra: A further reward `(period, figures) -> [G, S, A]` as a callable pytree, such as a network. `period`
            counts from the window's start, and `figures` are those of `view`.
    """

    setting: Setting
    window: Window
    size: int
    blocks: list[Slopes]
    offset: Float[np.ndarray, "#M #T #G #S #A"]
    templates: tuple[str, ...]
    template_columns: tuple[int, ...]
    inputs: tuple[np.ndarray, ...]
    view: View
    extra: Any = None

    @classmethod
    def of(
        cls,
        setting: Setting,
        window: Window,
        terms: Sequence[Expression],
        *,
        bonus: Expression | None = None,
        extra: Any = None,
        figures: Sequence[str] = (),
    ) -> "Design":
        """`figures` names what `extra` reads of the crowd (see `View.of`)."""
        scope = SettingScope(setting, window)
        offset = np.where(scope.allowed, 0.0, -np.inf)
        features, templates, inputs = {}, {}, []
        for column, term in enumerate(terms):
            if reads_crowd(term):
                templates[column] = template(term, scope, inputs)
            else:
                features[column] = scope.finite(term, scope.value(term))
        if bonus is not None:
            # A bonus may start in a later year, so its clock does not stop.
            scope = SettingScope(setting, replace(window, time_stops_at=None))
            if reads_crowd(bonus):
                templates[-1] = template(bonus, scope, inputs)
            else:
                offset = offset + scope.finite(bonus, scope.value(bonus))
        texts = tuple(templates.values())
        view = View.of(setting, texts, figures)
        blocks = _stacked(features.items())
        return cls(setting, window, len(terms), blocks, offset, texts, tuple(templates), tuple(inputs), view, extra)

    def varies_along(self, axis: int) -> bool:
        """Whether anything differs between markets (axis 0) or periods (axis 1)."""
        arrays = [self.offset, *(block.values for block in self.blocks)]
        return self.view.size > 0 or self.extra is not None or any(array.shape[axis] > 1 for array in arrays)

    def fixed_reward(self, coefficients: Vector) -> Float[np.ndarray, "#M #T #G #S #A"]:
        parts = [block.values @ coefficients[block.columns] for block in self.blocks]
        return sum(sorted([*parts, self.offset], key=np.size), start=np.zeros(1))

    def template_weights(self, coefficients: Vector) -> np.ndarray:
        return np.append(coefficients[: self.size], 1.0)[list(self.template_columns)]

    def features(self, crowds: Float[np.ndarray, "M T C"]) -> list[Slopes]:
        """All the features, with those of the crowd terms taken at `crowds`."""
        figures = self.view.unpack(crowds)
        with np.errstate(all="ignore"):
            found = [
                (column, self.view.read(np, text, figures, self.inputs))
                for text, column in zip(self.templates, self.template_columns, strict=True)
                if column >= 0
            ]
        return [*self.blocks, *_stacked(found)]


def _stacked(features: Iterable[tuple[int, np.ndarray]]) -> list[Slopes]:
    by_shape = defaultdict(dict)
    for column, values in features:
        by_shape[values.shape][column] = values
    return [Slopes(np.stack(list(same.values()), -1), np.array(list(same))) for same in by_shape.values()]
