"""The one compiled loop that runs every sweeping method, and judges each policy that the method proposes."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.core.blocks import rewritten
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

    def until(self, step: int) -> np.ndarray:
        """That array, for a call that stops after `step` at the latest."""
        return np.array([self.temperature, self.tolerance, self.rate, min(self.last_step, step), self.patience], float)


class Turn(NamedTuple):
    """What a method is shown at each step."""

    arena: GameArena
    policy: Array
    seen: Assessment
    step: Array  # From 0.
    temperature: Array | None
    rate: Array


class Memory(NamedTuple):
    """What a method keeps between steps."""

    trail: Any = None  # Arrays of the policy's shape.
    pace: Any = None  # Any other numbers.


class Move(NamedTuple):
    """A method's step. `update(policy, trail, inputs)` gives the next policy and trail, for any set of states."""

    update: Callable[[Array, Any, Any], tuple[Array, Any]]
    inputs: Any  # Arrays with a row for each period and state.
    pace: Any = None


class Rules(NamedTuple):
    """The part of a method that is compiled."""

    remember: Callable[[Array], Memory]  # From the first policy.
    move: Callable[[Turn, Memory], Move]


class Method(NamedTuple):
    name: str
    rules: Rules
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


class _Record(NamedTuple):
    """The loop's progress, and then the best policy's figures, as in `Candidate`.

    It travels as one vector, since each array that enters or leaves compiled code costs as much as a small game's step.
    """

    steps: Any
    halved_at: Any  # The step at which the error last fell to half of `mark`,
    mark: Any  # and the error then.
    error: Any
    mismatch: Any
    figures: Any  # The objective, return, exploitability and worst gap of each type, and the flow.

    @classmethod
    def read(cls, vector: Any) -> "_Record":
        scalars = vector[:_SCALARS]
        return cls(*(scalars.tolist() if isinstance(vector, np.ndarray) else scalars), vector[_SCALARS:])

    def packed(self) -> Array:
        return jnp.concatenate([jnp.stack(self[:_SCALARS]), self.figures])

    def candidate(self, policy: np.ndarray) -> Candidate:
        by_type = _BY_TYPE * math.prod(policy.shape[1:-2])
        mass = self.figures[by_type:].reshape(-1, *policy.shape[1:-1]).copy()
        objective, earned, exploitability, gap = self.figures[:by_type].reshape(_BY_TYPE, -1)
        return Candidate(policy, mass, objective, earned, exploitability, gap, self.mismatch, self.error)

    def is_unfinished(self, settings: Settings) -> Any:
        is_patient = self.steps <= 2 * self.halved_at + settings.patience
        is_hopeful = (self.error > settings.tolerance) & (self.error < np.inf) & is_patient
        return (self.steps == 0) | (is_hopeful & (self.steps <= settings.last_step))


class _State(NamedTuple):
    policy: Any
    memory: Memory
    best_policy: Any
    record: Any  # A packed `_Record`.
    settled: Any  # Without a horizon: the last crowd, from which the next one settles quickly.


_SCALARS, _BY_TYPE = len(_Record._fields) - 1, 4
_NEVER = 1e18
_SMALL = 30_000  # Entries in a policy, below which compiling takes longer than running.


def iterate(arena: GameArena, method: Method, start: np.ndarray, settings: Settings, mass: Any = None) -> Run:
    """Run `method` from the policy `start`. With `last_step=0` this only judges `start`."""
    state = _first_state(arena, method, start, mass)
    stride = max(1, min(CHUNK, 1_000_000_000 // start.size))
    advance, histories, done = _advance_small, [], 0
    if start.size >= _SMALL:
        advance, state = _advance_large, jax.device_put(state, may_alias=False)  # Copies, which it overwrites.
    while True:
        limits = settings.until(done + stride - 1)
        state, history = advance(arena, state, limits, method.rules, settings.temperature > 0)
        record = _Record.read(np.asarray(state.record))
        histories.append(np.asarray(history)[: int(record.steps) - done])
        done = int(record.steps)
        if not record.is_unfinished(settings):
            return Run(record.candidate(np.array(state.best_policy)), np.concatenate(histories))


def iterate_together(arenas: GameArena, method: Method, starts: np.ndarray, settings: Settings) -> list[Run]:
    """One batched call for games stacked along a first axis, of at most `CHUNK` steps."""
    one = jax.tree.map(lambda leaf: leaf[0], arenas)
    states = jax.tree.map(lambda *leaves: np.stack(leaves), *(_first_state(one, method, s, None) for s in starts))
    if states.settled is not None:
        states = states._replace(settled=arenas.initial)
    limits = settings.until(CHUNK - 1)
    states, histories = _advance_together(arenas, states, limits, method.rules, settings.temperature > 0)
    records = map(_Record.read, np.asarray(states.record))
    rows = zip(np.array(states.best_policy), records, np.asarray(histories), strict=True)
    return [Run(record.candidate(policy), history[: int(record.steps)]) for policy, record, history in rows]


def _first_state(arena: GameArena, method: Method, start: np.ndarray, mass: Any) -> _State:
    blanks = _kept_blanks if start.size < _SMALL else _blanks
    settled = None if arena.horizon else arena.initial if mass is None else mass
    return _State(start, *blanks(method.rules, start.shape), settled)


def _blanks(rules: Rules, shape: tuple[int, ...]) -> tuple[Memory, Any, Any]:
    """Zeros for the memory, the best policy and the record."""
    memory = jax.eval_shape(rules.remember, jax.ShapeDtypeStruct(shape, np.float64))
    record = _SCALARS + _BY_TYPE * math.prod(shape[1:-2]) + (shape[0] + 1) * math.prod(shape[1:-1])
    return jax.tree.map(lambda part: np.zeros(part.shape), memory), np.zeros(shape), np.zeros(record)


@functools.lru_cache(maxsize=64)
def _kept_blanks(rules: Rules, shape: tuple[int, ...]) -> tuple[Memory, Any, Any]:
    """On the device, since sending an array there takes longer than a small game's step."""
    return jax.device_put(_blanks(rules, shape))


def _updated(record: _Record, arena: GameArena, seen: Assessment, temperature: Array | None) -> tuple[_Record, Array]:
    """The record after one more policy was judged, and whether that policy is the best so far."""
    # Late periods count in full: under a discount they could be wrong without showing in the exploitability.
    gap = jnp.maximum(seen.exploitability, seen.worst_gap).max()
    # Far from a soft equilibrium every policy's mismatch is near 1, and only the gap tells them apart.
    error = jnp.maximum(gap, seen.mismatch) if temperature is None else seen.mismatch * (1 + gap / temperature)
    error = jnp.where(jnp.isfinite(seen.objective.sum() + gap + error), error, jnp.inf)
    is_first = record.steps == 0
    is_best, has_halved = (error < record.error) | is_first, (error < record.mark / 2) | is_first
    halved_at = jnp.where(has_halved, record.steps, record.halved_at)
    if arena.horizon is None and arena.crowd_moves_agents:
        # A crowd that goes round in circles gives sweeps nothing to go by: leave it to Newton.
        halved_at = jnp.where(jnp.abs(seen.mass[1] - seen.mass[0]).sum() > 1e-4, -_NEVER, halved_at)
    figures = seen.objective, seen.expected_return, seen.exploitability, seen.worst_gap, seen.mass
    return _Record(
        steps=record.steps + 1,
        halved_at=halved_at,
        mark=jnp.where(has_halved, error, record.mark),
        error=jnp.where(is_best, error, record.error),
        mismatch=jnp.where(is_best, seen.mismatch, record.mismatch),
        figures=jnp.where(is_best, jnp.concatenate([part.ravel() for part in figures]), record.figures),
    ), is_best


def _steps(arena: GameArena, state: _State, limits: Array, rules: Rules, is_soft: bool) -> tuple[_State, Array]:
    settings = Settings(*limits)
    temperature = settings.temperature if is_soft else None
    first = _Record.read(state.record).steps
    memory = jax.tree.map(functools.partial(jnp.where, first == 0), rules.remember(state.policy), state.memory)

    def advance(carry: tuple[_State, Array]) -> tuple[_State, Array]:
        state, history = carry
        before, seen = _Record.read(state.record), assess(arena, state.policy, temperature, state.settled)
        record, is_best = _updated(before, arena, seen, temperature)
        move = rules.move(Turn(arena, state.policy, seen, before.steps, temperature, settings.rate), state.memory)

        def update(rows: tuple[Array, Any, Array], inputs: Any) -> tuple[Array, Any, Array]:
            policy, trail, best = rows
            return *move.update(policy, trail, inputs), jnp.where(is_best, policy, best)

        policy, trail, best = rewritten(update, (state.policy, state.memory.trail, state.best_policy), move.inputs)
        history = history.at[(before.steps - first).astype(int)].set((arena.shares * seen.exploitability).sum())
        settled = None if arena.horizon else seen.mass[0]
        return _State(policy, Memory(trail, move.pace), best, record.packed(), settled), history

    def is_unfinished(carry: tuple[_State, Array]) -> Array:
        return _Record.read(carry[0].record).is_unfinished(settings)

    return jax.lax.while_loop(is_unfinished, advance, (state._replace(memory=memory), jnp.zeros(CHUNK)))


_advance_small = quick_jit(_steps, static_argnums=(3, 4))
_advance_large = wide_jit(_steps, static_argnums=(3, 4), donate_argnums=1)


@functools.partial(quick_jit, static_argnums=(3, 4))
def _advance_together(arenas: GameArena, states: _State, limits: Array, rules: Rules, is_soft: bool) -> Any:
    return jax.vmap(lambda arena, state: _steps(arena, state, limits, rules, is_soft))(arenas, states)
