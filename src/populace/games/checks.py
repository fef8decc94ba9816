"""Checks of a game's plain arguments. Each returns its argument in a standard form."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from populace.errors import GameError, InputError, listing
from populace.runtime.arguments import is_whole, number, whole

SUM_TOLERANCE = 1e-5
"""How far chances may sum from 1: room for single precision, not for a slip."""


class Sizes(NamedTuple):
    choices: tuple[int, ...]  # [*Y, S, A]
    crowd: tuple[int, ...]
    horizon: int | None

    @property
    def type_axis(self) -> str:
        """For a message that names the axes."""
        return "types, " if len(self.choices) == 3 else ""


def numbers(value: Any, name: str) -> np.ndarray:
    """`value` as a fresh float64 array with no NaN or infinity."""
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise GameError(f"`{name}` must be an array of numbers ({error}).") from error
    if not np.isfinite(array).all():
        place = first_place(~np.isfinite(array))
        raise GameError(f"`{name}` is {array[place]} at index {list(place)}. Every entry must be a finite number.")
    return array


def distributions(value: Any, name: str) -> np.ndarray:
    """`value` as chances that sum to 1 along the last axis."""
    array = numbers(value, name)
    if array.ndim == 0 or array.size == 0:
        raise GameError(f"`{name}` must be a list of chances that sum to 1, not {value!r}.")
    if (array < -1e-12).any():
        place = first_place(array < -1e-12)
        raise GameError(f"`{name}` is {array[place]:g} at index {list(place)}. Chances cannot be negative.")
    totals = array.sum(-1)
    if (wrong := np.abs(totals - 1) > SUM_TOLERANCE).any():
        place = first_place(wrong)
        row = f"`{name}{list(place) or ''}`"
        raise GameError(f"{row} sums to {totals[place]:.8g}, not 1. Divide it by its sum if these are counts.")
    return np.maximum(array, 0) / totals[..., None]


def labels(value: Any, name: str, count: int | None = None) -> tuple[Hashable, ...]:
    """Labels from a count or a list. Without either, there are `count` of them."""
    if value is None and count is not None:
        return tuple(range(count))
    if is_whole(value):
        found = tuple(range(value))
    elif isinstance(value, str | Mapping) or not hasattr(value, "__iter__"):
        raise GameError(f"`{name}` must be a count or a list of labels, not {value!r}.")
    else:
        found = tuple(map(_plain_label, value))
        if len(set(found)) < len(found):
            repeated = [label for label, times in Counter(found).items() if times > 1]
            raise GameError(f"`{name}` lists {listing(repeated)} more than once. Give each its own label.")
    if not found:
        raise GameError(f"`{name}` is empty. A game needs at least one.")
    if count is not None and len(found) != count:
        raise GameError(f"`{name}` gives {len(found)} {name}, but `initial` has {count}. Make them agree.")
    return found


def timing(horizon: Any, discount: Any) -> tuple[int | None, float]:
    try:
        horizon, discount = None if horizon is None else whole("horizon", horizon), number("discount", discount, 0, 1)
    except InputError as error:
        raise GameError(str(error)) from None
    if horizon is None and discount == 1:
        raise GameError("A game with no horizon needs a `discount` below 1, such as 0.95, or its returns are infinite.")
    return horizon, discount


def mask(value: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """The allowed actions, with as many axes as `shape`, which is [T, *Y, S, A]. None if all are allowed."""
    allowed = np.array(value)
    if allowed.ndim < 2 or not fits(allowed.shape, shape) or not np.isin(allowed, (0, 1)).all():
        raise GameError(
            f"`allowed` must hold true or false for each state and action, in a shape that broadcasts to "
            f"{list(shape)}; it has shape {list(allowed.shape)}."
        )
    allowed = allowed.astype(bool).reshape((1,) * (len(shape) - allowed.ndim) + allowed.shape)
    if allowed.all():
        return None
    return allowed[:1] if (allowed == allowed[0]).all() else allowed


def fits(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Whether `shape` broadcasts to `target`."""
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def first_place(found: np.ndarray | np.bool_) -> tuple[int, ...]:
    return tuple(int(index) for index in np.unravel_index(np.argmax(found), np.shape(found)))


def _plain_label(label: Any) -> Hashable:
    label = label.tolist() if hasattr(label, "tolist") else label
    return tuple(map(_plain_label, label)) if isinstance(label, list | tuple) else label
