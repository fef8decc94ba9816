"""Run a game's functions on trial crowds, to find what shapes alone cannot show."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.core.compiling import quick_jit
from populace.core.grid import Grid
from populace.core.transitions import Moves, Sparse
from populace.errors import GameError
from populace.games.arena import GameArena
from populace.games.checks import SUM_TOLERANCE, first_place

if TYPE_CHECKING:
    from populace.games.game import Game

_FORBIDDEN = 1
_FAULTS = {
    2: "`reward` is NaN {place}. Look for 0/0 or the log of a negative number.",
    3: "`reward` is infinite {place}. If a share there is 0, add a floor, as in `jnp.log(crowd + 1e-12)`.",
    4: "`transition` is NaN or infinite {place}. Look for 0/0.",
    5: "`transition` gives a negative chance {place}. Chances must lie between 0 and 1.",
    6: "The chances of `transition` do not sum to 1 {place}. Its last axis is the next state.",
    7: "`transition` lists a successor that is not a state {place}. States are numbered from 0.",
}


def forbidden_actions(game: "Game", arena: GameArena, periods: int) -> np.ndarray:
    """Raise at any fault under an even crowd or the starting one; else give where the reward is minus infinity."""
    even = np.full(game.initial.shape, 1 / len(game.states))
    # A lopsided crowd too: chances that are transposed or wrongly scaled can sum to 1 under an even one.
    tilted = np.broadcast_to(np.arange(1.0, len(game.states) + 1), even.shape)
    masses = np.stack([even, game.initial, tilted / tilted.sum(-1, keepdims=True)])
    trials = np.array([(time, 0) for time in range(periods)] + [(0, 1), (0, 2)])
    codes, endings = map(np.asarray, _try_crowds(arena, trials, masses))
    names = ["an even crowd"] * periods + ["the starting crowd", "an uneven crowd"]
    _raise_first(game, codes, trials[:, 0], names)
    if not np.isfinite(endings).all():
        state = game.states[first_place(~np.isfinite(endings))[-1]]
        raise GameError(f"`terminal` is not a finite number in state {state!r} under an even crowd. Make it finite.")
    if (lost := (codes[-2] == _FORBIDDEN) & (codes[0] != _FORBIDDEN)).any():
        _raise_first(game, 3 * lost[None], [0], names[-2:])
    return codes[:periods] == _FORBIDDEN


def check_along(game: "Game", mass: np.ndarray, policy: np.ndarray) -> None:
    """Raise at the first fault that the game's functions show along a flow."""
    codes = np.asarray(_try_flow(game.arena(), mass[: len(policy)], policy))
    _raise_first(game, np.where(codes == _FORBIDDEN, 3, codes), range(len(codes)), ["the crowd reached"] * len(codes))


def _raise_first(game: "Game", codes: np.ndarray, times: Any, crowds: list[str]) -> None:
    if (codes > _FORBIDDEN).any():
        trial, *kind, state, action = place = first_place(codes > _FORBIDDEN)
        who = f"type {game.types[kind[0]]!r}, " if kind else ""
        where = f"at t = {times[trial]}, {who}state {game.states[state]!r}, action {game.actions[action]!r}"
        raise GameError(_FAULTS[int(codes[place])].format(place=f"{where}, under {crowds[trial]}"))


@quick_jit
def _try_crowds(arena: GameArena, trials: Array, masses: Array) -> tuple[Array, Array]:
    def try_one(trial: Array) -> Array:
        allowed = arena.is_allowed(trial[0])
        return _faults(arena, trial[0], masses[trial[1]], allowed / jnp.maximum(allowed.sum(-1, keepdims=True), 1))

    return jax.lax.map(try_one, trials), arena.terminal(masses[0])


@quick_jit
def _try_flow(arena: GameArena, mass: Array, policy: Array) -> Array:
    return jax.lax.map(lambda now: _faults(arena, *now), (jnp.arange(len(policy)), mass, policy))


def _faults(arena: GameArena, time: Array, mass: Array, policy: Array) -> Array:
    """A code for each state and action: 0, `_FORBIDDEN`, or a key of `_FAULTS`."""
    crowd = arena.observe(time, mass, policy)
    reward, moves = arena.reward(time, crowd), arena.transition(time, crowd)
    found = {_FORBIDDEN: jnp.isneginf(reward), 2: jnp.isnan(reward), 3: jnp.isposinf(reward)}
    if not isinstance(moves, Moves):
        chances, usable = moves.chances if isinstance(moves, Grid) else moves.probabilities, ~jnp.isneginf(reward)
        found[6] = usable & (jnp.abs(chances.sum(-1) - 1) > SUM_TOLERANCE)
        found[5] = (chances < -1e-9).any(-1)
        found[4] = ~jnp.isfinite(chances).all(-1)
    if isinstance(moves, Sparse):
        found[7] = ((moves.successors < 0) | (moves.successors >= mass.shape[-1])).any(-1)
    found[_FORBIDDEN] &= arena.is_allowed(time)
    codes = jnp.zeros(reward.shape, jnp.int8)
    for code, where in found.items():
        codes = jnp.where(where, code, codes)
    return codes
