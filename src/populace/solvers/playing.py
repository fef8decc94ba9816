"""Finite crowds that play a game: every agent draws its own actions and moves, and the crowd is what they add up to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.core.grid import Grid
from populace.core.transitions import Dense, Moves, Sparse
from populace.errors import InputError
from populace.games.arena import GameArena
from populace.games.game import Game

_BLOCK = 2**15
"""Agents are drawn in blocks that fit the processor's cache."""


class Period(NamedTuple):
    """[M, N] for M markets of N agents. After the last period there are no actions."""

    states: np.ndarray
    actions: np.ndarray | None


class Crowds:
    """Markets of equal size. In each, the types sit in order, in the proportions of the game."""

    def __init__(self, game: Game, markets: int, agents: int) -> None:
        self.game, self.markets, self.agents = game, markets, agents
        self.type_sizes = np.diff(np.round(np.append(0, game.type_shares.cumsum()) * agents)).astype(int)
        if not self.type_sizes.all():
            rare = game.types[self.type_sizes.argmin()]
            raise InputError(f"A crowd of {agents} has no agent of type {rare!r}. Use more agents.")
        self.types = np.repeat(np.arange(len(self.type_sizes)), self.type_sizes)
        self._groups = np.arange(markets)[:, None] * len(self.type_sizes) + self.types

    def play(
        self, policy: np.ndarray, starts: np.ndarray, periods: int, seed: Any, rebel: Any = None
    ) -> Iterator[Period]:
        """Each period in turn, and then the final states.

        Args:
            policy: [M or 1, T, *Y, S, A]. Its last period repeats.
            starts: [M or 1, *Y, S].
            periods: How many decisions each agent makes.
            seed: Equal seeds give each agent the same luck, whatever the policies.
            rebel: The number of an agent in each market, and the policy [T, *Y, S, A] that it follows instead.
        """
        generator, (size, width) = np.random.default_rng(seed), policy.shape[-2:]
        luck = np.empty((self.markets, self.agents))
        states = _draw(starts.reshape(-1, size), self._rows(len(starts) > 1, True), generator.random(out=luck))
        by_policy = self._rows(len(policy) > 1, True) * size
        fixed = None
        for time in range(periods):
            now = min(time, policy.shape[1] - 1)
            actions = _draw(policy[:, now].reshape(-1, width), by_policy + states, generator.random(out=luck))
            if rebel is not None:
                agent, own = rebel
                rows = self.types[agent] * size + states[:, agent]
                actions[:, agent] = _draw(own[now].reshape(-1, width), rows, luck[:, agent])
            period = Period(states, actions)
            yield period
            if fixed is None or self.game.transition_reads_crowd or self.game.transition_reads_time:
                choices = self.shares(period if self.game.transition_reads_crowd else None)
                fixed = jax.device_get(_transitions(self.game.arena(), time, choices))
            states = self._move(fixed, period, generator.random(out=luck))
        yield Period(states, None)

    def shares(self, period: Period | None) -> np.ndarray:
        """Each market's distribution over states and actions, [M, *Y, S, A]. Without a period, one even crowd."""
        shape = self.game.policy_shape[1:]
        size, width = shape[-2:]
        if period is None:
            return np.full((1, *shape), 1 / (size * width))
        cells = (self._groups * size + period.states) * width + (0 if period.actions is None else period.actions)
        counts = np.bincount(cells.ravel(), minlength=self.markets * np.prod(shape))
        return (counts.reshape(self.markets, -1, size * width) / self.type_sizes[:, None]).reshape(-1, *shape)

    def _rows(self, by_market: bool, by_type: bool) -> np.ndarray:
        """Each agent's row in a table that has, or lacks, an axis of markets and one of types."""
        kinds = len(self.type_sizes) if by_type else 1
        return np.arange(self.markets if by_market else 1)[:, None] * kinds + (self.types if kinds > 1 else 0)

    def _move(self, moves: Any, period: Period, luck: np.ndarray) -> np.ndarray:
        states, actions = period
        assert actions is not None
        if isinstance(moves, Moves):
            return actions
        if isinstance(moves, Grid):
            slips = _draw(moves.chances, self._rows(len(moves.chances) > 1, False), luck)
            return moves.lead(states, actions, slips)
        chances, pairs = moves.probabilities, np.prod(self.game.policy_shape[-2:])
        choice = states * len(self.game.actions) + actions
        rows = self._rows(len(chances) > 1, chances.ndim == 5) * pairs + choice
        drawn = _draw(chances.reshape(-1, chances.shape[-1]), rows, luck)
        if isinstance(moves, Dense):
            return drawn
        assert isinstance(moves, Sparse)
        rows = self._rows(len(chances) > 1, False) * pairs + choice
        return np.asarray(moves.successors).take(rows * chances.shape[-1] + drawn).astype(np.intp)


@jax.jit
def _transitions(arena: GameArena, time: Array, choices: Array) -> Any:
    return jax.vmap(lambda crowd: arena.transition(jnp.asarray(time), arena.see(crowd)))(choices)


def _draw(chances: Any, rows: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """For each number in `luck`, an outcome of its row of `chances`, by a binary search made for all at once."""
    outcomes = chances.shape[-1]
    width = 1 << (outcomes - 1).bit_length()
    totals = np.ones((len(chances), width))
    totals[:, :outcomes] = np.cumsum(chances, -1)
    with np.errstate(invalid="ignore"):  # A forbidden action's row may be empty.
        totals[:, :outcomes] /= totals[:, outcomes - 1 : outcomes]
    places, numbers = (np.broadcast_to(rows, luck.shape) * width).ravel(), luck.ravel()
    for start in range(0, len(places), _BLOCK):
        place, number = places[start : start + _BLOCK], numbers[start : start + _BLOCK]
        for bit in reversed(range(width.bit_length() - 1)):
            place += (totals.ravel()[(1 << bit) - 1 :].take(place) <= number) * (1 << bit)
        place &= width - 1
    return places.reshape(luck.shape)
