"""The parts that the default's reward may be made of, from one slope to a free table."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import helmert

from populace.errors import InputError
from populace.inverse.free_form.averaging.posterior import Prior
from populace.inverse.free_form.averaging.reward import AveragedReward, Block, CrowdEffect
from populace.inverse.free_form.figures import Counts, observed_figures, sees_actions, share_figures
from populace.inverse.setting import Setting
from populace.stats.choices import Vector

PAIRS = "each state and action"

_WIDEST = 160  # Coefficients in a product of features.
_MOST_COEFFICIENTS = 800
_MOST_SLOPES = 4 * 10**7  # Cells times coefficients.
_MOST_STATES = 3000
_DEGREES = {1: 6, 2: 4}
_LIKELY, _EVEN, _SOME, _UNLIKELY = 0.8, 0.5, 0.25, 0.05


@dataclass(frozen=True, eq=False)
class Part:
    """Features of about unit size, whose coefficients share one scale.

    Attributes:
        chance: That the part is in the reward at all, before the choices are seen.
        reads: The signal of the crowd that multiplies each value, if any.
        is_level: Whether that signal counts from zero, rather than from its usual value.
        lean: The coefficients' prior mean, in units of their scale: one for all, or [G, J].
        capped: Whether the coefficients that lean below zero must stay there.
    """

    name: str
    values: Float[np.ndarray, "#T #S #A J"]
    chance: float
    reads: Int[np.ndarray, "#S #A J"] | None = None
    is_level: bool = False
    lean: float | np.ndarray = 0.0
    capped: bool = False


@dataclass(frozen=True, eq=False)
class Basis:
    """Parts laid end to end, each with its coefficients once for every group; and their reward with all at zero."""

    parts: Sequence[Part]
    blank: AveragedReward
    groups: int

    @classmethod
    def of(cls, setting: Setting, counts: Counts) -> Self:
        """All the parts that the setting gives a meaning to, the simplest first, for as long as there is room."""
        groups, states, actions = setting.shape
        cells = len(setting.markets) * setting.periods * groups * states * actions
        room = min(_MOST_COEFFICIENTS, _MOST_SLOPES // cells)
        if room < groups * (actions + 8) or states * groups > _MOST_STATES:
            raise InputError(
                f"A free-form reward over {states:,} states, {actions:,} actions and {cells:,} cells in all is too "
                "large. Give a formula with --reward, or merge states, markets or periods."
            )
        parts, by_shape, size, axes = [], defaultdict(list), 0, _Axes(setting, counts)
        for part in itertools.chain(axes.simple_parts(), axes.crowd_parts(), axes.rich_parts()):
            if 0 < (width := groups * part.values.shape[-1]) <= room - size:
                block = axes.block(part, size + np.arange(width).reshape(groups, -1))
                by_shape[block.values.shape[:-1], part.reads is None].append(block)
                parts.append(part)
                size += width
        blocks = [_joined(same) for same in by_shape.values()]
        reading = [block for block in blocks if block.reads is not None]
        crowd = CrowdEffect(reading, axes.gauges, np.zeros(size), axes.figures)
        fixed = [block for block in blocks if block.reads is None]
        return cls(parts, AveragedReward(np.zeros((1,) * 5), fixed, crowd, np.zeros((size, 0))), groups)

    @cached_property
    def priors(self) -> list[Prior]:
        priors, start = [], 0
        for part in self.parts:
            lean = np.broadcast_to(part.lean, (self.groups, part.values.shape[-1])).ravel()
            priors.append(Prior(start + np.arange(lean.size), part.chance, lean, part.capped))
            start += lean.size
        return priors

    @property
    def size(self) -> int:
        return len(self.blank.deviations)

    def without(self, unwanted: Callable[[Part], bool]) -> Self:
        """The same coefficients, with no chance for some parts."""
        return replace(self, parts=[replace(part, chance=0.0) if unwanted(part) else part for part in self.parts])

    def reward(self, coefficients: Vector) -> AveragedReward:
        return replace(self.blank, crowd=replace(self.blank.crowd, coefficients=coefficients))


class _Axes:
    """Features of states [1, S, 1, J], of actions [1, 1, A, J], of time [T, 1, 1, J] and of the crowd; and products.

    The crowd's signals are each type's shares, their logarithms, the same two of actions where agents see them, and
    then `gauges`: each type's mean position, a few summaries of its shares, and contrasts of the actions' shares.
    """

    def __init__(self, setting: Setting, counts: Counts) -> None:
        self.setting, self.types = setting, len(setting.types)
        _, self.states, self.actions = setting.shape
        coordinates = None if setting.game is None else setting.game.coordinates
        self.position = _positions(setting.places if coordinates is None else coordinates)
        self.is_ordered = self.position.size > 0
        self.state_line, self.state_curve = (x[None, :, None] for x in (self.position, _curves(self.position)))
        self.each_state, self.each_action = _contrasts(self.states)[None, :, None], _contrasts(self.actions)[None, None]
        smooth = np.concatenate([self.state_line, self.state_curve], -1)
        self.few = smooth[..., :5] if self.is_ordered and self.states > 6 else self.each_state
        if self.few.shape[-1] > _WIDEST:
            self.few = self.few[..., :0]
        periods = np.flatnonzero(counts.any((0, 2, 3, 4)))[-1] + 1
        clock = _positions(range(periods)) if periods != 2 else np.array([[-1.0], [1.0]])
        self.time_line, self.time_curve = (x[:, None, None] for x in (clock, _curves(clock)))

        self.figures = (*share_figures(setting), *share_figures(setting, "floored_"))
        self.figures += ("action_share", "floored_action_share") if sees_actions(setting) else ()
        # The first crowd is given, not chosen, and so says nothing of the crowd that choices respond to.
        usual = observed_figures(setting, counts, self.figures)[:, int(counts.shape[1] > 1) : periods + 1].mean((0, 1))
        each_type, first_action = self.states * np.arange(self.types), 2 * self.types * self.states
        gauges = [
            np.hstack([_placed(weights, start, len(usual)) for start in starts] or [np.zeros((len(usual), 0))])
            for weights, starts in (
                (self.position + 1, each_type),
                (self.few[0, :, 0], each_type),
                (self.each_action[0, 0], [first_action] * sees_actions(setting)),
            )
        ]
        self.gauges, self.usual = np.hstack(gauges), np.concatenate([usual, usual @ np.hstack(gauges)])
        ends = np.cumsum([len(usual), *(gauge.shape[1] for gauge in gauges)])
        self.means, self.summaries, self.taken = itertools.starmap(np.arange, itertools.pairwise(ends))

    def block(self, part: Part, columns: np.ndarray) -> Block:
        if part.reads is None:
            return Block(part.values, columns)
        values, reads = np.broadcast_arrays(part.values, part.reads)
        return Block(values, columns, reads[0], self.usual[reads[0]] * (not part.is_level))

    def simple_parts(self) -> Iterator[Part]:
        setting = self.setting
        yield Part("each action", self.each_action, _EVEN if setting.moves else _LIKELY)
        yield Part("a slope in the state", self.state_line, _LIKELY)
        yield Part("a curve in the state", self.state_curve, _SOME)
        if "move" in setting.variables:
            yield Part("moving", self._moving, _EVEN)
        if setting.places == setting.actions and self.is_ordered:
            apart = np.linalg.norm(self.position[:, None] - self.position, axis=-1)[None, ..., None]
            yield Part("the distance moved", np.concatenate([apart, apart**2 / 2], -1), _SOME)

    def crowd_parts(self) -> Iterator[Part]:
        """Crowding, which leans towards repelling: a crowd that attracts strongly has no equilibrium to rest in.

        A pull of log(share) would "explain" any crowd at all. So a share's level may only repel, and attraction has
        to show in how choices change when shares do.
        """
        setting = self.setting
        spread = 1 / np.mean((setting.shares(setting.mass) ** 2).sum(1))
        lean, ones = -np.eye(self.types)[setting.type_of], np.ones((1, 1, 1, self.types))
        shares = np.arange(self.states)[:, None, None] + self.states * np.arange(self.types)
        for name, size, reads in (("share", spread, shares), ("log share", 1, shares + shares.size)):
            yield Part(f"the {name} in one's state", size * ones, _SOME, reads, is_level=True, lean=lean, capped=True)
            yield Part(f"changes in the {name} in one's state", size * ones, _EVEN, reads, lean=lean)
        if self.is_ordered:
            values, leans = np.tile(self.state_line, self.types), lean.repeat(self.position.shape[1], 1)
            yield Part("the state times the crowd's mean", values, _EVEN, self.means, is_level=True, lean=leans)
        if sees_actions(setting):
            taken, one = 2 * shares.size + np.arange(self.actions)[None, :, None], np.ones((1,) * 4)
            for name, size, chance, reads in (
                ("share", self.actions, _EVEN, taken),
                ("log share", 1, _UNLIKELY, taken + self.actions),
            ):
                yield Part(f"the {name} taking one's action", size * one, chance, reads, True, -1.0, capped=True)

    def rich_parts(self) -> Iterator[Part]:
        clock = np.concatenate([self.time_line, self.time_curve], -1)
        yield Part("each state", self.each_state, _UNLIKELY if self.is_ordered else _LIKELY)
        yield from _product("each action's slope in the state", self.state_line, self.each_action)
        yield from _product("each action's curve in the state", self.state_curve, self.each_action)
        yield from _product(PAIRS, self.each_state, self.each_action)
        yield from _product("each action's trend", self.time_line, self.each_action)
        yield from _product("each action's course in time", self.time_curve, self.each_action)
        yield from _product("the states' course in time", clock, self.few)
        if "move" in self.setting.variables:
            yield from _product("moving's course in time", clock, self._moving)
        for cause, signals in (("the whole crowd's effect", self.summaries), ("the effect of its actions", self.taken)):
            for name, values in (("states", self.few), ("actions", self.each_action)):
                for part in _product(f"{cause} on {name}", values, np.ones(len(signals))):
                    yield replace(part, reads=np.tile(signals, values.shape[-1]))

    @property
    def _moving(self) -> Float[np.ndarray, "1 S A 1"]:
        return self.setting.variables["move"].codes[0, 0, ..., None].astype(float)


def _joined(blocks: Sequence[Block]) -> Block:
    return Block(*(None if same[0] is None else np.concatenate(same, -1) for same in zip(*blocks, strict=True)))  # ty: ignore[invalid-argument-type]


def _placed(weights: Float[np.ndarray, "N J"], start: int, figures: int) -> Float[np.ndarray, "C J"]:
    """Weights on the crowd's figures from `start` on, and none on the others."""
    return np.pad(weights, ((start, figures - start - len(weights)), (0, 0)))


def _product(name: str, left: np.ndarray, right: np.ndarray) -> Iterator[Part]:
    if 0 < left.shape[-1] * right.shape[-1] <= _WIDEST:
        values = left[..., :, None] * right[..., None, :]
        yield Part(name, values.reshape(*values.shape[:-2], -1), _UNLIKELY)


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
