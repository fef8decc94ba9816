"""The forms in which a transition may be given, each turned into an operator and checked against the game's sizes."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from populace.core.grid import Grid
from populace.core.transitions import Dense, Moves, Sparse, Transition
from populace.errors import GameError
from populace.games import checks
from populace.games.checks import Sizes
from populace.games.room import require_room
from populace.games.rules import Rule, by_period, constant
from populace.games.tracing import returned_shape


def summing_to_one(rule: Rule, time: Any, crowd: Any) -> Any:
    """Chances from single-precision tables, as JAX makes by default, would let the crowd leak."""
    moves = rule(time, crowd)
    if isinstance(moves, Dense | Sparse):
        return replace(moves, probabilities=_rescaled(jnp.asarray(moves.probabilities, float), jnp))
    if isinstance(moves, Grid):
        return replace(moves, chances=_rescaled(jnp.asarray(moves.chances, float), jnp))
    return moves if isinstance(moves, Moves) else _rescaled(jnp.asarray(moves, float), jnp)


def fixed_transition(transition: Any, sizes: Sizes) -> Callable[..., Any]:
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
        check_shape(Sparse(successors, chances), sizes)
        if (outside := (successors < 0) | (successors >= states)).any():
            place = checks.first_place(outside)
            raise GameError(
                f"`transition` lists successor {successors[place]} at index {list(place)}, "
                f"but states are numbered 0 to {states - 1}."
            )
        moves = Sparse(successors.astype(np.int32), _rescaled(chances))
        return constant(moves.prepared())
    if isinstance(transition, Transition) and not isinstance(transition, Dense):
        return constant(transition)
    table = checks.numbers(transition.probabilities if isinstance(transition, Dense) else transition, "transition")
    table = _rescaled(table)
    if table.shape == (sizes.horizon, *sizes.choices, states):
        return by_period(table)
    check_shape(jax.ShapeDtypeStruct(table.shape, table.dtype), sizes)
    moves = Dense(table).thinned()
    return constant(moves.prepared() if isinstance(moves, Sparse) else table)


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
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()  # It also sorts each row, so that rows with the same moves look the same.
    matrix.eliminate_zeros()
    lengths = np.diff(matrix.indptr)
    filled = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    successors, chances = np.zeros(filled.shape, np.int32), np.zeros(filled.shape)
    successors[filled], chances[filled] = matrix.indices, matrix.data
    return Sparse(successors.reshape(states, actions, -1), chances.reshape(states, actions, -1))


def check_shape(moves: Any, sizes: Sizes) -> None:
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
        shape = returned_shape(moves.probabilities if isinstance(moves, Dense) else moves, "transition")
        if shape not in ((states, actions, states), (*sizes.choices, states)):
            raise GameError(
                f"`transition` has shape {list(shape)}, but the game needs {[*sizes.choices, states]} "
                f"({sizes.type_axis}state, action, next state)."
            )
        what = f"A dense transition among {states:,} states"
        require_room(3 * math.prod(shape), what, "List each state's successors with `Sparse`, or use a `Space`.")
