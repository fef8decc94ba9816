"""What the names in a formula mean, apart from the crowd: arrays over the five axes."""

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from populace.errors import DataError, FormulaError, suggestion
from populace.expressions import Expression, Scope, evaluate, parse
from populace.expressions.evaluation import Operation
from populace.inverse.setting import GROUP, STATE, TIME, Setting, Variable, along
from populace.tables.labels import match_labels

CROWD_NAMES = ("share", "action_share")
CROWD_FUNCTIONS = ("mean", "share_of")

_FUNCTIONS = {"log": "log", "exp": "exp", "sqrt": "sqrt", "abs": "abs", "min": "minimum", "max": "maximum"}


def apply(numerics: Any, function: str, arguments: list[Any]) -> Any:
    """One of the plain mathematical functions, from NumPy or `jax.numpy`."""
    call = getattr(numerics, _FUNCTIONS[function])
    return call(arguments[0]) if len(arguments) == 1 else functools.reduce(call, arguments)


def experience_name(argument: Expression) -> str:
    return f"experience({argument.text})"


class LabelScope(Scope):
    """Arithmetic and comparisons on variables with labels."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self.variables = variables

    def value(self, expression: Expression) -> np.ndarray:
        """`expression` as numbers on five axes."""
        try:
            with np.errstate(all="ignore"):
                numbers = self.number(evaluate(expression, self))
        except FormulaError as error:
            raise FormulaError(f"In {expression.text!r}: {error}") from None
        return numbers.reshape((1,) * 5) if numbers.ndim == 0 else numbers

    def known_names(self) -> list[str]:
        return list(self.variables)

    def lookup(self, name: str) -> Any:
        if name in self.variables:
            return self.variables[name]
        raise FormulaError(f"there is no name {name!r}. {suggestion(name, self.known_names())}")

    def number(self, value: Any) -> np.ndarray:
        if isinstance(value, str):
            raise FormulaError(f"{value!r} is a label, not a number. Compare it, as in state == {value!r}.")
        if not isinstance(value, Variable):
            return np.asarray(value, float)
        if not _has_text(value):
            return np.array(value.labels, float)[value.codes]
        if value.positional:
            return value.codes.astype(float)
        raise FormulaError(
            f"labels such as {value.labels[0]!r} are not numbers. Use C(...) for one term a label, or compare with "
            f"one, as in == {value.labels[0]!r}."
        )

    def compare(self, operation: Operation, left: Any, right: Any) -> np.ndarray:
        is_equality = operation in (operator.eq, operator.ne)
        if isinstance(left, Variable) and isinstance(right, Variable) and is_equality:
            if _has_text(left) and _has_text(right):
                position = {label: code for code, label in enumerate(left.labels)}
                return operation(left.codes, np.array([position.get(label, -1) for label in right.labels])[right.codes])
        elif isinstance(left, Variable) and _is_label(right, left, is_equality):
            return operation(left.codes, position_of(right, left.labels))
        elif isinstance(right, Variable) and _is_label(left, right, is_equality):
            return operation(position_of(left, right.labels), right.codes)
        return np.asarray(operation(self.number(left), self.number(right)))

    def call(self, function: str, arguments: list[Expression]) -> Any:
        if function == "experience":
            return self.lookup(experience_name(arguments[0]))
        if function == "C":
            raise FormulaError("C(...) makes one term a level, so it belongs in the reward. Compare with a label here.")
        if function in CROWD_FUNCTIONS:
            raise FormulaError(f"{function}(...) depends on the crowd, which cannot be used here.")
        return apply(np, function, [self.number(evaluate(argument, self)) for argument in arguments])


@dataclass(frozen=True)
class Window:
    """The periods that a model spans, counted from the panel's first. A period may repeat."""

    periods: Int[np.ndarray, "T"]
    time_stops_at: int | None = None  # Past this period the name `time` keeps its value, though covariates go on.

    @classmethod
    def of(cls, setting: Setting) -> "Window":
        """All the periods of the fitted model."""
        return cls(np.arange(setting.periods))


@dataclass(eq=False)
class SettingScope(LabelScope):
    """All that a formula can read in a setting during a window, but for the crowd."""

    setting: Setting
    window: Window
    variables: Mapping[str, Variable] = field(init=False)

    def __post_init__(self) -> None:
        periods, last = self.window.periods, self.window.time_stops_at
        labels = self.setting.time_labels(max(int(periods.max()) + 1, len(self.setting.times)))
        time = Variable(along(TIME, periods if last is None else np.minimum(periods, last)), labels, positional=True)
        named = {**self.setting.variables, "time": time}
        # The panel's own names for its columns work too.
        aliases = {name: named[role] for role, name in self.setting.columns.items() if role in named}
        self.variables = aliases | named

    @classmethod
    def of_choices(cls, setting: Setting) -> "SettingScope":
        """Over the periods in which the panel has choices."""
        return cls(setting, Window(np.arange(setting.choosing_periods)))

    def known_names(self) -> list[str]:
        return [*self.variables, *self.setting.covariates, *CROWD_NAMES]

    def lookup(self, name: str) -> Any:
        if name in self.variables or name not in self.setting.covariates:
            if name in CROWD_NAMES:
                raise FormulaError(f"{name!r} depends on the crowd, which cannot be used here.")
            if name == "move" and name not in self.variables:
                raise FormulaError("`move` needs actions that are states. Here use `action`, as in action == 1.")
            return super().lookup(name)
        values = self.setting.covariates[name].values
        positions = {TIME: self.window.periods, GROUP: self.setting.type_of, STATE: self.setting.place_of}
        for axis, position in positions.items():
            if values.shape[axis] > 1:
                values = values.take(position, axis, mode="clip")
        return values

    @functools.cached_property
    def allowed(self) -> Bool[np.ndarray, "#M #T #G #S #A"]:
        """The actions that both the game and `--available` leave open."""
        setting, allowed = self.setting, np.ones((1,) * 5, bool)
        if setting.game_allows is not None:
            allowed = setting.game_allows.take(
                self.window.periods if len(setting.game_allows) > 1 else [0], 0, mode="clip"
            )
            allowed = (allowed if allowed.shape[1] == 1 else allowed[:, setting.type_of])[None]
        if setting.available is not None:
            condition = parse(setting.available)
            self.check_covariates(condition, allowed)
            allowed = allowed & (self.value(condition) != 0)
            if not allowed.any(-1).all():
                stuck = self.place(~allowed.any(-1)[..., None])
                raise FormulaError(
                    f"--available {setting.available!r} leaves no option open{stuck}. "
                    "It must be true for at least one action in every state."
                )
        return allowed

    def finite(self, expression: Expression, values: np.ndarray) -> np.ndarray:
        """`values` with zeros for closed options that have none. Refuses a hole or an infinity in an open one."""
        bad = ~np.isfinite(values)
        needed = _any_along(self.allowed, values.shape)
        self.check_covariates(expression, self.allowed)
        if (bad & needed).any():
            raise FormulaError(
                f"The term {expression.text!r} is {values[bad & needed][0]}{self.place(bad & needed)}. "
                "Keep it finite, as with log(1 + x) or max(x, 0.01)."
            )
        return np.where(bad, 0, values) if bad.any() else values

    def check_covariates(self, expression: Expression, needed: np.ndarray) -> None:
        for name in sorted((expression.names & self.setting.covariates.keys()) - self.variables.keys()):
            values = self.lookup(name)
            holes = np.isnan(values) & _any_along(needed, values.shape)
            if holes.any():
                raise DataError(
                    f"The covariate {name!r} in {self.setting.covariates[name].source} has no value{self.place(holes)} "
                    f"(cells missing: {holes.sum():,}). Add the missing rows, or close those options with --available."
                )

    def place(self, where: np.ndarray) -> str:
        """The first true cell, in the user's labels."""
        first = np.unravel_index(where.argmax(), where.shape)
        found = []
        for name in ("market", "time", "type", "state", "action"):
            codes, labels, _ = self.variables[name]
            axis = int(np.argmax(codes.shape))
            if codes.size > 1 and where.shape[axis] > 1:
                found.append(f"{name} {labels[codes.ravel()[first[axis]]]!r}")
        return " for " + ", ".join(found) if found else ""


def position_of(label: Any, labels: tuple) -> int:
    if label in labels:
        return labels.index(label)
    [position] = match_labels([str(label)], labels)
    if position is None:
        raise FormulaError(f"there is no label {label!r}. {suggestion(label, labels)}")
    return position


def _has_text(variable: Variable) -> bool:
    return str in set(map(type, variable.labels))


def _is_label(value: Any, variable: Variable, is_equality: bool) -> bool:
    """Text is always a label. So is a number that is compared with codes such as '01'."""
    is_code = is_equality and isinstance(value, int | float) and _has_text(variable) and not variable.positional
    return isinstance(value, str) or is_code


def _any_along(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(mask.any(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True))
