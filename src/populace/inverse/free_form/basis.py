"""The parts that the default's reward may be made of, from one slope to a free table."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from jaxtyping import Float
from scipy.linalg import helmert

from populace.errors import InputError
from populace.inverse.free_form.figures import observed_figures, sees_actions, share_figures
from populace.inverse.free_form.posterior import Prior
from populace.inverse.free_form.tables import CrowdEffect, TableReward
from populace.inverse.setting import Setting
from populace.stats.choices import Slopes, Vector

PAIRS = "each state and action"

_WIDEST = 160  # Coefficients in one part, but for those of single states and actions.
_MOST_COEFFICIENTS = 800
_MOST_SLOPES = 4 * 10**7  # Cells times coefficients.
_MOST_STATES = 3000
_DEGREES = {1: 6, 2: 4}
_LIKELY, _EVEN, _SOME, _UNLIKELY = 0.8, 0.5, 0.25, 0.05


@dataclass(frozen=True, eq=False)
class Part:
    """Features of about unit size, whose coefficients share one scale.

    Attributes:
        values: By `kind`, [#T, #S, #A, J] for a table, or [S, C, J] or [A, C, J] to be applied to the crowd's figures.
        chance: That the part is in the reward at all, before the choices are seen.
        lean: The coefficients' prior mean, in units of their scale: one for all, or [G, J].
        capped: Whether the coefficients that lean below zero must stay there.
    """

    name: str
    values: np.ndarray
    chance: float
    kind: Literal["table", "state", "action"] = "table"
    lean: float | np.ndarray = 0.0
    capped: bool = False


@dataclass(frozen=True, eq=False)
class Basis:
    """Parts laid end to end. Each has its coefficients once for every group, and `offset` is known."""

    parts: Sequence[Part]
    figures: tuple[str, ...]
    shape: tuple[int, int, int]
    offset: Float[np.ndarray, "#M #T #G #S #A"]

    @classmethod
    def of(cls, setting: Setting, counts: Float[np.ndarray, "M T G S A"]) -> Self:
        """All the parts that the setting gives a meaning to, the simplest first, for as long as there is room."""
        groups, states, actions = setting.shape
        cells = len(setting.markets) * setting.periods * groups * states * actions
        room = min(_MOST_COEFFICIENTS, _MOST_SLOPES // cells)
        if room < groups * (actions + 8) or states * groups > _MOST_STATES:
            raise InputError(
                f"A free-form reward over {states:,} states, {actions:,} actions and {cells:,} cells in all is too "
                "large. Give a formula with --reward, or merge states, markets or periods."
            )
        figures = (*share_figures(setting), *share_figures(setting, "floored_"))
        figures += ("action_share", "floored_action_share") if sees_actions(setting) else ()
        parts, axes = [], _Axes(setting, observed_figures(setting, counts, figures).mean((0, 1)))
        for part in itertools.chain(axes.simple_parts(), axes.crowd_parts(), axes.rich_parts()):
            if 0 < (width := groups * part.values.shape[-1]) <= room:
                parts.append(part)
                room -= width
        return cls(parts, figures, setting.shape, np.zeros((1,) * 5))

    @cached_property
    def priors(self) -> list[Prior]:
        priors, start = [], 0
        for part in self.parts:
            lean = np.broadcast_to(part.lean, (self.shape[0], part.values.shape[-1])).ravel()
            priors.append(Prior(start + np.arange(lean.size), part.chance, lean, part.capped))
            start += lean.size
        return priors

    @property
    def size(self) -> int:
        return int(self.priors[-1].columns[-1]) + 1

    def without(self, unwanted: Callable[[Part], bool]) -> Self:
        """The same coefficients, with no chance for some parts."""
        return replace(self, parts=[replace(part, chance=0.0) if unwanted(part) else part for part in self.parts])

    def reward(self, coefficients: Vector) -> TableReward:
        groups, states, actions = self.shape
        width = next(part.values.shape[1] for part in self.parts if part.kind != "table")
        table, effects = self.offset, {"state": np.zeros((groups, states, width))}
        effects["action"] = np.zeros((groups, actions, width))
        for part, prior in zip(self.parts, self.priors, strict=True):
            summed = np.moveaxis(part.values @ coefficients[prior.columns].reshape(groups, -1).T, -1, 0)
            if part.kind == "table":
                table = table + summed.swapaxes(0, 1)[None]
            else:
                effects[part.kind] += summed
        return TableReward(table, CrowdEffect(effects["state"], effects["action"], self.figures))

    def features(self, crowds: Float[np.ndarray, "M T C"]) -> list[Slopes]:
        """The reward's slopes, with those of one shape together."""
        by_shape, own = defaultdict(list), np.eye(self.shape[0])[:, None, None, :, None]
        for part, prior in zip(self.parts, self.priors, strict=True):
            if part.kind == "table":
                values = part.values.take(np.arange(crowds.shape[1]), 0, mode="clip") if len(part.values) > 1 else None
                values = (part.values if values is None else values)[None]
            else:
                values = np.expand_dims(np.tensordot(crowds, part.values, (2, 1)), 3 if part.kind == "state" else 2)
            values = values[:, :, None, :, :, None, :] * own
            by_shape[values.shape[:5]].append((values.reshape(*values.shape[:5], -1), prior.columns))
        return [
            Slopes(np.concatenate([values for values, _ in same], -1), np.concatenate([at for _, at in same]))
            for same in by_shape.values()
        ]


class _Axes:
    """Features of states [1, S, 1, J], of actions [1, 1, A, J] and of time [T, 1, 1, J], and their products."""

    def __init__(self, setting: Setting, usual: Float[np.ndarray, "C"]) -> None:
        self.setting, self.usual = setting, usual
        _, self.states, self.actions = setting.shape
        coordinates = None if setting.game is None else setting.game.coordinates
        self.position = _positions(setting.places if coordinates is None else coordinates)
        self.state_line, self.state_curve = (x[None, :, None] for x in (self.position, _curves(self.position)))
        self.each_state = _contrasts(self.states)[None, :, None]
        self.each_action = _contrasts(self.actions)[None, None]
        clock = _positions(range(setting.choosing_periods))
        self.time_line, self.time_curve = (x[:, None, None] for x in (clock, _curves(clock)))
        self.is_ordered = self.position.size > 0

    def simple_parts(self) -> Iterator[Part]:
        setting = self.setting
        yield Part("each action", self.each_action, _EVEN if setting.moves else _LIKELY)
        yield Part("a slope in the state", self.state_line, _LIKELY)
        yield Part("a curve in the state", self.state_curve, _SOME)
        if "move" in setting.variables:
            yield Part("moving", setting.variables["move"].codes[0, 0, ..., None].astype(float), _EVEN)
        if setting.places == setting.actions and self.is_ordered:
            apart = np.linalg.norm(self.position[:, None] - self.position, axis=-1)[None, ..., None]
            yield Part("the distance moved", np.concatenate([apart, apart**2 / 2], -1), _SOME)

    def rich_parts(self) -> Iterator[Part]:
        smooth = np.concatenate([self.state_line, self.state_curve], -1)
        clock = np.concatenate([self.time_line, self.time_curve], -1)
        yield Part("each state", self.each_state, _UNLIKELY if self.is_ordered else _LIKELY)
        yield from _product("each action's slope in the state", self.state_line, self.each_action, _UNLIKELY)
        yield from _product("each action's curve in the state", self.state_curve, self.each_action, _UNLIKELY)
        yield from _product(PAIRS, self.each_state, self.each_action, _UNLIKELY)
        yield from _product("each action's trend", self.time_line, self.each_action, _UNLIKELY)
        yield from _product("each action's course in time", self.time_curve, self.each_action, _UNLIKELY)
        few = smooth[..., :5] if self.is_ordered and self.states > 6 else self.each_state
        yield from _product("the states' course in time", clock, few, _UNLIKELY)
        if "move" in self.setting.variables:
            moving = self.setting.variables["move"].codes[0, 0, ..., None].astype(float)
            yield from _product("moving's course in time", clock, moving, _UNLIKELY)
        shares, actions = self._shares(few[0, :, 0])[None], self.each_action[0, 0, :, None]
        yield from _product("the whole crowd's effect on states", few[0], shares, _UNLIKELY, "state")
        yield from _product("the whole crowd's effect on actions", actions, shares, _UNLIKELY, "action")
        if sees_actions(self.setting):
            taken = self._centred(self._placed(_contrasts(self.actions), 2 * self._types * self.states))[None]
            yield from _product("the effect of the crowd's actions on actions", actions, taken, _UNLIKELY, "action")
            yield from _product("the effect of the crowd's actions on states", few[0], taken, _UNLIKELY, "state")

    def crowd_parts(self) -> Iterator[Part]:
        """Crowding, which leans towards repelling: a crowd that attracts strongly has no equilibrium to rest in.

        A pull of log(share) would "explain" any crowd at all. So a share's level may only repel, and attraction has
        to show in how choices change when shares do.
        """
        setting = self.setting
        spread = 1 / np.mean((setting.shares(setting.mass) ** 2).sum(1))
        lean = -np.eye(self._types)[setting.type_of]

        def own(size: int, starts: Iterable[int]) -> np.ndarray:
            return np.stack([self._placed(np.eye(size), start).T for start in starts], -1)

        plain, logs = np.split(self.states * np.arange(2 * self._types), 2)
        for name, values in (("share", spread * own(self.states, plain)), ("log share", own(self.states, logs))):
            yield Part(f"the {name} in one's state", values, _SOME, "state", lean, capped=True)
            yield Part(f"changes in the {name} in one's state", self._centred(values), _EVEN, "state", lean)
        if self.is_ordered:
            level = np.stack([self.position @ self._placed(self.position + 1, at).T for at in plain], -1)
            yield Part("the state times the crowd's mean", level, _EVEN, "state", lean)
        if sees_actions(setting):
            share, log = (own(self.actions, [2 * self._types * self.states + at]) for at in (0, self.actions))
            yield Part("the share taking one's action", self.actions * share, _EVEN, "action", -1.0, capped=True)
            yield Part("the log share taking one's action", log, _UNLIKELY, "action", -1.0, capped=True)

    @property
    def _types(self) -> int:
        return len(self.setting.types)

    def _shares(self, weights: Float[np.ndarray, "S J"]) -> Float[np.ndarray, "C YJ"]:
        placed = [self._placed(weights, kind * self.states) for kind in range(self._types)]
        return self._centred(np.concatenate(placed, -1))

    def _centred(self, weights: Float[np.ndarray, "*N C J"]) -> Float[np.ndarray, "*N C J"]:
        """Less their value at the usual crowd. Shares sum to one, so equal weights on them make a constant."""
        return weights - (self.usual @ weights)[..., None, :] * self._placed(np.ones((self.states, 1)), 0)

    def _placed(self, weights: Float[np.ndarray, "N J"], start: int) -> Float[np.ndarray, "C J"]:
        """Weights on the crowd's figures from `start` on, and none on the others."""
        return np.pad(weights, ((start, len(self.usual) - start - len(weights)), (0, 0)))


def _product(
    name: str, left: np.ndarray, right: np.ndarray, chance: float, kind: Literal["table", "state", "action"] = "table"
) -> Iterator[Part]:
    if 0 < left.shape[-1] * right.shape[-1] <= _WIDEST:
        values = left[..., :, None] * right[..., None, :]
        yield Part(name, values.reshape(*values.shape[:-2], -1), chance, kind)


def _contrasts(levels: int) -> Float[np.ndarray, "N N-1"]:
    """Independent effects of each level, less their mean, which no choice reveals."""
    return helmert(levels).T if levels > 1 else np.zeros((1, 0))


def _positions(labels: Sequence | np.ndarray) -> Float[np.ndarray, "N D"]:
    """Each coordinate from -1 to 1. Text has no order, and two levels need none."""
    if len(labels) < 3 or any(isinstance(label, str) for label in labels):
        return np.zeros((len(labels), 0))
    places = np.array(labels, float).reshape(len(labels), -1)
    places = places[:, np.ptp(places, axis=0) > 0]
    return 2 * (places - places.min(0)) / np.ptp(places, axis=0) - 1


def _curves(position: Float[np.ndarray, "N D"]) -> Float[np.ndarray, "N J"]:
    """Legendre polynomials from the second degree up, each degree smaller than the one before."""
    size, dimensions = position.shape
    top = min(_DEGREES.get(dimensions, 2), size - 1)
    powers = np.polynomial.legendre.legvander(position, top)
    curves = [
        0.6 ** (degree - 2) * powers[:, np.arange(dimensions), np.bincount(axes, minlength=dimensions)].prod(-1)
        for degree in range(2, top + 1)
        for axes in itertools.combinations_with_replacement(range(dimensions), degree)
    ]
    return np.array(curves).reshape(-1, size).T
