"""The one compiled loop that runs every sweeping method, and judges each policy that the method proposes."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.core.compiling import quick_jit, wide_jit
from populace.games.arena import GameArena
from populace.solvers.assessment import Assessment, assess

CHUNK = 256
"""The most steps in one compiled call. Between calls Python can be interrupted."""


class Settings(NamedTuple):
    """Passed to compiled code as one array, so that no value compiles anew."""

    temperature: Any
    tolerance: Any
    rate: Any
    last_step: Any  # Stop after this step,
    patience: Any  # or once the error has not halved for this many steps more than it took to get there.


class Turn(NamedTuple):
    """What a method is shown at each step."""

    arena: GameArena
    policy: Array
    seen: Assessment
    step: Array  # From 0.
    temperature: Array | None
    rate: Array


class Method(NamedTuple):
    """`remember(policy)` gives the first memory, in NumPy; `step(turn, memory)` gives the next policy and memory."""

    name: str
    remember: Callable[[np.ndarray], Any]
    step: Callable[[Turn, Any], tuple[Array, Any]]
    rate: float


class Candidate(NamedTuple):
    """A policy and the figures measured on it."""

    policy: np.ndarray
    mass: np.ndarray
    objective: np.ndarray  # This and the next three have one entry for each type.
    expected_return: np.ndarray
    exploitability: np.ndarray
    worst_gap: np.ndarray
    mismatch: float
    error: float  # What solvers drive down: the worst of the above that must vanish. Infinite for NaN.


class Run(NamedTuple):
    best: Candidate
    history: np.ndarray  # The exploitability at each step.


class _State(NamedTuple):
    policy: Any
    memory: Any
    best_policy: Any
    record: Any  # Step, the step of the last halving, the error then; then the best policy's figures and flow.
    settled: Any  # Without a horizon: the last crowd, from which the next one settles quickly.


_FIGURES = 3
_NEVER = 1e18
_SMALL = 30_000  # Entries in a policy, below which compiling takes longer than running.


def sweep(arena: GameArena, method: Method, start: np.ndarray, settings: Settings, mass: Any = None) -> Run:
    """Run `method` from the policy `start`. With `last_step=0` this only judges `start`."""
    state = _first_state(arena, method, start, mass)
    stride = max(1, min(CHUNK, 1_000_000_000 // start.size))
    advance, histories, done = _advance_small, [], 0
    if start.size >= _SMALL:
        advance, state = _advance_large, jax.device_put(state, may_alias=False)  # Copies, which it overwrites.
    while True:
        limits = np.array([*settings[:3], min(settings.last_step, done + stride - 1), settings.patience], np.float64)
        state, history = advance(arena, state, limits, method.step, settings.temperature > 0)
        record = np.asarray(state.record)
        histories.append(np.asarray(history)[: int(record[0]) - done])
        done = int(record[0])
        if not _unfinished(record, settings):
            return Run(_candidate(np.array(state.best_policy), record), np.concatenate(histories))


def sweep_together(arenas: GameArena, method: Method, starts: np.ndarray, settings: Settings) -> list[Run]:
    """One batched call for games stacked along a first axis, of at most `CHUNK` steps."""
    one = jax.tree.map(lambda leaf: leaf[0], arenas)
    states = jax.tree.map(lambda *leaves: np.stack(leaves), *(_first_state(one, method, s, None) for s in starts))
    if states.settled is not None:
        states = states._replace(settled=arenas.initial)
    limits = np.array(settings._replace(last_step=min(settings.last_step, CHUNK - 1)), np.float64)
    states, histories = _advance_together(arenas, states, limits, method.step, settings.temperature > 0)
    rows = zip(np.array(states.best_policy), np.asarray(states.record), np.asarray(histories), strict=True)
    return [Run(_candidate(policy, record), history[: int(record[0])]) for policy, record, history in rows]


def blank(shape: tuple[int, ...]) -> Any:
    """Zeros. Small ones are kept on the device, since sending an array there takes longer than a small game's step."""
    return _small_blank(shape) if math.prod(shape) < _SMALL else np.zeros(shape)


@functools.lru_cache(maxsize=64)
def _small_blank(shape: tuple[int, ...]) -> Array:
    return jax.device_put(np.zeros(shape))


def _first_state(arena: GameArena, method: Method, start: np.ndarray, mass: Any) -> _State:
    record = blank((_FIGURES + 2 + 4 * arena.shares.size + (len(start) + 1) * arena.initial.size,))
    settled = None if arena.horizon else arena.initial if mass is None else mass
    return _State(start, method.remember(start), blank(start.shape), record, settled)


def _candidate(policy: np.ndarray, record: np.ndarray) -> Candidate:
    types = policy.shape[1] if policy.ndim == 4 else 1
    end = _FIGURES + 2 + 4 * types
    mass = record[end:].reshape(-1, *policy.shape[1:-1]).copy()
    objective, earned, exploitability, gap = record[_FIGURES + 2 : end].reshape(4, types)
    error, mismatch = record[_FIGURES : _FIGURES + 2].tolist()
    return Candidate(policy, mass, objective, earned, exploitability, gap, mismatch, error)


def _unfinished(record: Any, settings: Settings) -> Any:
    step, halved_at, error = record[0], record[1], record[_FIGURES]
    hopeful = (error > settings.tolerance) & (error < np.inf) & (step <= 2 * halved_at + settings.patience)
    return (step == 0) | (hopeful & (step <= settings.last_step))


def _steps(arena: GameArena, state: _State, limits: Array, step: Callable, is_soft: bool) -> tuple[_State, Array]:
    settings = Settings(*limits)
    temperature = settings.temperature if is_soft else None
    first = state.record[0]

    def advance(carry: tuple[_State, Array]) -> tuple[_State, Array]:
        state, history = carry
        count, halved_at, mark, least = state.record[:4]
        seen = assess(arena, state.policy, temperature, state.settled)
        # Late periods count in full: under a discount they could be wrong without showing in the exploitability.
        gap = jnp.maximum(seen.exploitability, seen.worst_gap).max()
        # Far from a soft equilibrium every policy's mismatch is near 1, and only the gap tells them apart.
        error = seen.mismatch * (1 + gap / settings.temperature) if is_soft else jnp.maximum(gap, seen.mismatch)
        error = jnp.where(jnp.isfinite(seen.objective.sum() + gap + error), error, jnp.inf)
        better, halved = (error < least) | (count == 0), (error < mark / 2) | (count == 0)
        figures = jnp.concatenate([part.ravel() for part in (error, seen.mismatch, *seen[3:7], seen.mass)])
        halved_at = jnp.where(halved, count, halved_at)
        if arena.horizon is None and arena.crowd_moves_agents:
            # A crowd that goes round in circles gives sweeps nothing to go by: leave it to Newton.
            halved_at = jnp.where(jnp.abs(seen.mass[1] - seen.mass[0]).sum() > 1e-4, -_NEVER, halved_at)
        clock = jnp.stack([count + 1, halved_at, jnp.where(halved, error, mark)])
        record = jnp.concatenate([clock, jnp.where(better, figures, state.record[_FIGURES:])])
        policy, memory = step(Turn(arena, state.policy, seen, count, temperature, settings.rate), state.memory)
        best = jnp.where(better, state.policy, state.best_policy)
        history = history.at[(count - first).astype(int)].set((arena.shares * seen.exploitability).sum())
        return _State(policy, memory, best, record, None if arena.horizon else seen.mass[0]), history

    return jax.lax.while_loop(lambda carry: _unfinished(carry[0].record, settings), advance, (state, jnp.zeros(CHUNK)))


_advance_small = quick_jit(_steps, static_argnums=(3, 4))
_advance_large = wide_jit(_steps, static_argnums=(3, 4), donate_argnums=1)


@functools.partial(quick_jit, static_argnums=(3, 4))
def _advance_together(arenas: GameArena, states: _State, limits: Array, step: Callable, is_soft: bool) -> Any:
    return jax.vmap(lambda arena, state: _steps(arena, state, limits, step, is_soft))(arenas, states)
