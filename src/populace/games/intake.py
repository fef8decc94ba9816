"""From what a user gives as a reward, transition or terminal value to a rule of the right shape."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from populace.core.transitions import Moves
from populace.errors import GameError
from populace.games import checks, transition_forms
from populace.games.checks import Sizes
from populace.games.rules import as_rule, by_period, constant
from populace.games.tracing import Traced, returned_shape, traced


def reward_rule(reward: Any, sizes: Sizes) -> Traced:
    if not callable(reward):
        table = _table(reward, "reward")
        is_by_period = table.shape[1:] == sizes.choices and len(table) == sizes.horizon
        reward = by_period(table) if is_by_period else constant(table)
    found = traced(reward, "reward", sizes.crowd, sizes.horizon)
    shape = returned_shape(found.returns, "reward")
    if len(shape) == 1 or not checks.fits(shape, sizes.choices):
        raise GameError(
            f"`reward` has shape {list(shape)}, but the game needs {list(sizes.choices)} "
            f"({sizes.type_axis}states, actions). For a reward of the state alone, add an axis: `value[:, None]`."
        )
    return found


def terminal_rule(terminal: Any, sizes: Sizes) -> Traced:
    if sizes.horizon is None:
        raise GameError("A game with no horizon never ends, so it cannot have a `terminal` value. Drop one of the two.")
    if not callable(terminal):
        terminal = constant(checks.numbers(terminal, "terminal"))
    elif _takes_one_argument(terminal):
        given = terminal
        terminal = lambda _, crowd: given(crowd)  # noqa: E731
    wanted = sizes.choices[:-1]
    found = traced(terminal, "terminal", wanted, None)
    if not checks.fits(shape := returned_shape(found.returns, "terminal"), wanted):
        raise GameError(
            f"`terminal` has shape {list(shape)}, but the game needs {list(wanted)} ({sizes.type_axis}states)."
        )
    return found


def transition_rule(transition: Any, sizes: Sizes) -> Traced:
    if transition is Moves:
        transition = Moves()
    if not callable(transition):
        transition = transition_forms.fixed_transition(transition, sizes)
    found = traced(transition, "transition", sizes.crowd, sizes.horizon)
    transition_forms.check_shape(found.returns, sizes)
    if any(np.result_type(number) == np.float32 for number in found.rule.numbers):
        return found._replace(rule=as_rule(jax.tree_util.Partial(transition_forms.summing_to_one, found.rule)))
    return found


def _table(value: Any, name: str) -> np.ndarray:
    try:
        return np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise GameError(f"`{name}` must be a function of (t, crowd) or an array of numbers ({error}).") from error


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True
