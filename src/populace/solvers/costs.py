"""What a step of each kind costs, estimated from sizes alone so that a search goes the same way on any machine."""

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax

from populace.games.game import Game
from populace.games.room import installed_bytes
from populace.solvers.linearised import numbers_per_step, work_per_step


class Costs(NamedTuple):
    """In seconds of one ordinary core. A Newton step that does not fit in memory costs infinitely much."""

    sweep: float
    newton: float


def transition_size(game: Game) -> int:
    """How many numbers describe one period's transition."""
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(game.transition_shapes))


_KNOWN: WeakKeyDictionary[Game, dict[type, Costs]] = WeakKeyDictionary()


def estimate(game: Game, arena: Any) -> Costs:
    """`arena` is the game's own or its planner's. The answer is kept, as it is a good part of a tiny game's solve."""
    known = _KNOWN.setdefault(game, {})
    return known.get(type(arena)) or known.setdefault(type(arena), _estimate(game, arena))


def _estimate(game: Game, arena: Any) -> Costs:
    periods, size = game.horizon or 1, game.initial.size
    rebuilding = min(size, 30) if game.transition_reads_crowd else 1
    sweep = 5e-6 + periods * (2e-8 * size * len(game.actions) + 1e-9 * transition_size(game) * (2 + rebuilding))
    if game.horizon is None:
        sweep += min(1e-9 * size**3, 2e-5 * size) + 1e-4
    fits = 8 * numbers_per_step(arena) < installed_bytes() / 2
    return Costs(sweep, 4e-4 + 1e-7 * periods * size**2 + work_per_step(arena) / 3e10 if fits else math.inf)
