"""From what a user gives as a reward, transition or terminal value to a rule of the right shape."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from populace.core.grid import Grid
from populace.core.transitions import Dense, Moves, Sparse, Transition
from populace.errors import GameError, InputError
from populace.games import checks
from populace.games.room import require_room
from populace.games.rules import Rule, as_rule, constant, trace

MAX_UNROLLED_PERIODS = 400
"""A function that needs `t` as a Python number is traced once for each period."""

_NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


class Sizes(NamedTuple):
    choices: tuple[int, ...]  # [*Y, S, A]
    crowd: tuple[int, ...]
    horizon: int | None


class Traced(NamedTuple):
    rule: Rule
    returns: Any  # Shapes only.
    reads_time: bool
    reads_crowd: bool


def reward_rule(reward: Any, sizes: Sizes) -> Traced:
    if not callable(reward):
        table = _table(reward, "reward")
        by_period = table.shape[1:] == sizes.choices and len(table) == sizes.horizon
        reward = jax.tree_util.Partial(_in_period, table) if by_period else constant(table)
    traced = _trace(reward, "reward", sizes.crowd, sizes.horizon)
    shape = _shape(traced.returns, "reward")
    if len(shape) == 1 or not checks.fits(shape, sizes.choices):
        raise GameError(
            f"`reward` has shape {list(shape)}, but the game needs {list(sizes.choices)} "
            f"({_axes(sizes)}states, actions). For a reward of the state alone, add an axis: `value[:, None]`."
        )
    return traced


def terminal_rule(terminal: Any, sizes: Sizes) -> Traced:
    if sizes.horizon is None:
        raise GameError("A game with no horizon never ends, so it cannot have a `terminal` value. Drop one of the two.")
    if not callable(terminal):
        terminal = constant(checks.numbers(terminal, "terminal"))
    elif _takes_one_argument(terminal):
        given = terminal
        terminal = lambda _, crowd: given(crowd)  # noqa: E731
    traced = _trace(terminal, "terminal", sizes.choices[:-1], None)
    if not checks.fits(shape := _shape(traced.returns, "terminal"), sizes.choices[:-1]):
        raise GameError(
            f"`terminal` has shape {list(shape)}, but the game needs {list(sizes.choices[:-1])} ({_axes(sizes)}states)."
        )
    return traced


def transition_rule(transition: Any, sizes: Sizes) -> Traced:
    if transition is Moves:
        transition = Moves()
    if not callable(transition):
        transition = _fixed_transition(transition, sizes)
    traced = _trace(transition, "transition", sizes.crowd, sizes.horizon)
    _check_transition_shape(traced.returns, sizes)
    if any(np.result_type(number) == np.float32 for number in traced.rule.numbers):
        return traced._replace(rule=as_rule(jax.tree_util.Partial(_summing_to_one, traced.rule)))
    return traced


def _summing_to_one(rule: Rule, time: Any, crowd: Any) -> Any:
    """Chances from single-precision tables, as JAX makes by default, would let the crowd leak."""
    moves = rule(time, crowd)
    if isinstance(moves, Dense | Sparse):
        return replace(moves, probabilities=_rescaled(jnp.asarray(moves.probabilities, float), jnp))
    if isinstance(moves, Grid):
        return replace(moves, chances=_rescaled(jnp.asarray(moves.chances, float), jnp))
    return moves if isinstance(moves, Moves) else _rescaled(jnp.asarray(moves, float), jnp)


def _fixed_transition(transition: Any, sizes: Sizes) -> Callable[..., Any]:
    *_, states, actions = sizes.choices
    if hasattr(transition, "nse"):
        transition = _from_jax_sparse(transition)
    if hasattr(transition, "tocsr"):
        transition = _from_scipy(transition, states, actions)
    elif isinstance(transition, list | tuple) and transition and all(hasattr(part, "tocsr") for part in transition):
        from scipy.sparse import hstack

        transition = _from_scipy(hstack(transition).reshape(-1, transition[0].shape[1]), states, actions)
    if isinstance(transition, Sparse):
        successors, chances = np.array(transition.successors), checks.numbers(transition.probabilities, "transition")
        _check_transition_shape(Sparse(successors, chances), sizes)
        if (outside := (successors < 0) | (successors >= states)).any():
            place = checks.first_place(outside)
            raise GameError(
                f"`transition` lists successor {successors[place]} at index {list(place)}, "
                f"but states are numbered 0 to {states - 1}."
            )
        moves = Sparse(successors.astype(np.int32), _rescaled(chances))
        return constant(moves.with_arrivals())
    if isinstance(transition, Transition) and not isinstance(transition, Dense):
        return constant(transition)
    table = checks.numbers(transition.probabilities if isinstance(transition, Dense) else transition, "transition")
    table = _rescaled(table)
    by_period = table.shape[1:] == (*sizes.choices, states) and len(table) == sizes.horizon
    return jax.tree_util.Partial(_in_period, table) if by_period else constant(table)


def _rescaled(chances: Any, xp: Any = np) -> Any:
    """Undo single-precision rounding, and leave a real slip to be reported."""
    totals = chances.sum(-1, keepdims=True) if chances.ndim else chances
    chances /= xp.where(abs(totals - 1) <= checks.SUM_TOLERANCE, totals, 1)
    return chances


def _from_jax_sparse(matrix: Any) -> Any:
    from scipy.sparse import coo_array

    listed = (matrix.to_bcoo() if hasattr(matrix, "to_bcoo") else matrix).update_layout(n_batch=0, n_dense=0)
    places = np.asarray(listed.indices)
    used = (places < listed.shape).all(-1)  # Padding points outside.
    return coo_array((np.asarray(listed.data)[used], tuple(places[used].T)), listed.shape)


def _from_scipy(matrix: Any, states: int, actions: int) -> Sparse:
    """Pad each row of a SciPy matrix to the length of the longest."""
    if matrix.shape == (states, actions, states):
        matrix = matrix.reshape(states * actions, states)
    if matrix.shape != (states * actions, states):
        raise GameError(
            f"A SciPy `transition` needs shape {[states * actions, states]}, with row `state * actions + action`, or "
            f"one {[states, states]} matrix for each action; this has shape {list(matrix.shape)}."
        )
    matrix = matrix.tocsr()
    lengths = np.diff(matrix.indptr)
    filled = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    successors, chances = np.zeros(filled.shape, np.int32), np.zeros(filled.shape)
    successors[filled], chances[filled] = matrix.indices, matrix.data
    return Sparse(successors.reshape(states, actions, -1), chances.reshape(states, actions, -1))


def _check_transition_shape(moves: Any, sizes: Sizes) -> None:
    *types, states, actions = sizes.choices
    if isinstance(moves, Moves):
        if states != actions:
            raise GameError(
                f"With `Moves()` the action is the next state, but there are {states} states and {actions} actions."
            )
    elif isinstance(moves, Grid):
        found = math.prod(moves.shape), len(moves.steps), moves.chances.shape
        if found != (states, actions, (len(moves.slips),)):
            raise GameError(
                f"The grid of `transition` has {found[0]} cells, {found[1]} steps and {len(moves.slips)} slips with "
                f"chances of shape {list(found[2])}, but the game has {states} states and {actions} actions."
            )
    elif isinstance(moves, Sparse):
        listed, chances = moves.successors.shape, moves.probabilities.shape
        if len(listed) != 3 or listed[:2] != (states, actions) or chances not in (listed, (*types, *listed)):
            raise GameError(
                f"A sparse `transition` needs successors and probabilities of one shape, [{states}, {actions}, B] "
                f"(states, actions, successors); they have {list(listed)} and {list(chances)}."
            )
        if not jnp.issubdtype(moves.successors.dtype, jnp.integer):
            raise GameError("The successors of a sparse `transition` must be whole numbers: positions of states.")
    else:
        shape = _shape(moves.probabilities if isinstance(moves, Dense) else moves, "transition")
        if shape not in ((states, actions, states), (*sizes.choices, states)):
            raise GameError(
                f"`transition` has shape {list(shape)}, but the game needs {[*sizes.choices, states]} "
                f"({_axes(sizes)}state, action, next state)."
            )
        what = f"A dense transition among {states:,} states"
        require_room(3 * math.prod(shape), what, "List each state's successors with `Sparse`, or use a `Space`.")


def _trace(function: Callable[..., Any], name: str, crowd: tuple[int, ...], periods: int | None) -> Traced:
    examples = jax.ShapeDtypeStruct((), jnp.int64), jax.ShapeDtypeStruct(crowd, jnp.float64)
    try:
        rule = as_rule(function, *examples)
        returns, (reads_time, reads_crowd) = trace(rule, *examples)
    except InputError:
        raise
    except _NEEDS_VALUES as error:
        if periods is not None and periods <= MAX_UNROLLED_PERIODS:
            return _trace(_by_period(function, periods), name, crowd, None)
        raise GameError(
            f"`{name}` needs the value of `t` or `crowd` while it is being compiled. Write it with jax.numpy: "
            f"`jnp.where` for `if`, `jnp.log` for `np.log`, `jnp.asarray(table)[t]` for `table[t]`. "
            f"JAX says: {str(error).splitlines()[0]}"
        ) from error
    except Exception as error:
        raise GameError(
            f"Calling `{name}(t, crowd)` with a crowd of shape {list(crowd)} failed: {type(error).__name__}: {error}. "
            'The crowd is [S] by default, [S, A] with crowd="choices", and has a leading axis of types if any.'
        ) from error
    return Traced(rule, returns, reads_time, reads_crowd)


def _by_period(function: Callable[..., Any], periods: int) -> Callable[..., Any]:
    def widen(part: Any) -> Any:
        return part if isinstance(part, Transition) else jnp.asarray(part, float)

    def switch(time: Any, crowd: Any) -> Any:
        return jax.lax.switch(time, [lambda crowd, t=t: widen(function(t, crowd)) for t in range(periods)], crowd)

    return switch


def _in_period(table: Any, time: Any, _: Any) -> Any:
    return table[time]


def _table(value: Any, name: str) -> np.ndarray:
    try:
        return np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise GameError(f"`{name}` must be a function of (t, crowd) or an array of numbers ({error}).") from error


def _shape(returned: Any, name: str) -> tuple[int, ...]:
    if not isinstance(returned, jax.ShapeDtypeStruct):
        other = ", or `Sparse(successors, probabilities)`" if name == "transition" else ""
        raise GameError(
            f"`{name}` must return one array, as in `jnp.array(...)`{other}, not {type(returned).__name__}."
        )
    return returned.shape


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True


def _axes(sizes: Sizes) -> str:
    return "types, " if len(sizes.choices) == 3 else ""
