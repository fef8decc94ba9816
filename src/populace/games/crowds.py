"""Crowds on lines and grids that seek a place and avoid each other, as MFGLib 0.3 and OpenSpiel 2.0 define them."""

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array

from populace.core.transitions import Sparse
from populace.errors import GameError
from populace.games.game import BuiltinGame, Game
from populace.games.parameters import Chance, Count, Horizon, Index, Numbers, OptionalIndex, Positive
from populace.games.room import require_room_for_game
from populace.games.spaces import Space


def _congested(appeal: Array, cost: Array, aversion: Array, floor: Array, time: Array, crowd: Array) -> Array:
    """What a place offers, less the crowding there and the cost of each action. Either table may change with time."""
    appeal, cost = (table[time] if table.ndim == 2 else table for table in (appeal, cost))
    return (appeal - aversion * jnp.log(crowd + floor))[:, None] - cost


def _space(horizon: int | None, actions: int, *shape: int, wrap: bool = False) -> Space:
    require_room_for_game(horizon, int(np.prod(shape, dtype=object)), actions)
    return Space(*shape, wrap=wrap)


def beach_bar(
    *,
    size: Count = 4,
    bar: OptionalIndex = None,
    still: Chance = 0.5,
    aversion: float = 1.0,
    floor: Positive = 1e-20,
    horizon: Horizon = 3,
    discount: float = 1.0,
) -> Game:
    """Bathers want to be near the bar, and away from each other."""
    space, bar = _space(horizon, 3, size), size // 2 if bar is None else bar
    if bar >= size:
        raise GameError(f"The `bar` must stand on the beach, at 0 to {size - 1}, not at {bar}.")
    distance = np.abs(space.coordinates[:, 0] - bar)
    return BuiltinGame(
        initial=space.uniform,
        actions=("left", "stay", "right"),
        reward=Partial(_congested, -np.minimum(distance, size - distance), np.array([1, 0, 1]) / size, aversion, floor),
        transition=space.walk([-1, 0, 1], noise=1 - still),
        horizon=horizon,
        discount=discount,
        coordinates=space.coordinates,
    )


def building_evacuation(
    *,
    floors: Count = 5,
    length: Count = 10,
    width: Count = 10,
    aversion: float = 1.0,
    safety: float = 10.0,
    floor: Positive = 1e-20,
    horizon: Horizon = 4,
    discount: float = 1.0,
) -> Game:
    """People make for the ground floor by a staircase in one corner, and keep their distance."""
    space = _space(horizon, 6, floors, length, width)
    cells = space.coordinates.astype(int)
    steps = np.array([[0, 1, 0], [0, -1, 0], [0, 0, -1], [0, 0, 1], [-1, 0, 0], [1, 0, 0]])
    possible = np.ones((space.size, 6), bool)
    possible[:, 4], possible[:, 5] = (cells[:, 1:] == 0).all(1), (cells[:, 1:] == (length - 1, width - 1)).all(1)
    targets = cells[:, None] + possible[..., None] * steps
    successors = np.ravel_multi_index(tuple(np.moveaxis(targets, -1, 0)), space.shape, "clip")[..., None]
    return BuiltinGame(
        initial=space.uniform,
        actions=("x+1", "x-1", "y-1", "y+1", "downstairs", "upstairs"),
        reward=Partial(_evacuation_reward, safety * (cells[:, 0] == 0), aversion, floor),
        transition=Sparse(successors, np.ones(successors.shape)),
        horizon=horizon,
        discount=discount,
        coordinates=cells,
    )


def _evacuation_reward(appeal: Array, aversion: Array, floor: Array, _: Array, crowd: Array) -> Array:
    return (appeal - aversion * jnp.log(jnp.maximum(crowd, floor)))[:, None]


def crowd_motion(
    *,
    length: Count = 20,
    width: Count = 20,
    appeal: float = 10.0,
    still: Chance = 0.5,
    aversion: float = 1.0,
    floor: Positive = 1e-10,
    bar_moves_every: Count = 2,
    seed: Index = 0,
    horizon: Horizon = 4,
    discount: float = 1.0,
) -> Game:
    """The beach bar in two dimensions, with a bar that wanders."""
    space = _space(horizon, 5, length, width)
    # The legacy generator's raw output is also PyTorch's, so a seed gives the path that it gives in MFGLib.
    generator, bars = np.random.RandomState(seed % 2**32), [np.array([length // 2, width // 2])]
    for time in range(1, horizon or 1):
        step = 0 if time % bar_moves_every else 2 * (generator.randint(2**32, size=2, dtype=np.int64) % 2) - 1
        bars.append(bars[-1] + step if ((bars[-1] + step >= 0) & (bars[-1] + step < space.shape)).all() else bars[-1])
    nearness = np.stack([1 - np.abs(space.coordinates - bar).sum(-1) / (length + width) for bar in bars])
    return BuiltinGame(
        initial=space.uniform,
        actions=("x+1", "x-1", "y+1", "y-1", "stay"),
        reward=Partial(_congested, appeal * (nearness if horizon else nearness[0]), np.zeros(5), aversion, floor),
        transition=space.walk([(1, 0), (-1, 0), (0, 1), (0, -1), (0, 0)], noise=1 - still),
        horizon=horizon,
        discount=discount,
        coordinates=space.coordinates,
    )


def crowd_modelling(*, size: Count = 10, aversion: float = 1.0, horizon: Horizon = 10, discount: float = 1.0) -> Game:
    """OpenSpiel's crowd on a ring, drawn to the middle."""
    space, middle = _space(horizon, 3, size, wrap=True), size // 2
    appeal = 1 - np.abs(space.coordinates[:, 0] - middle) / max(middle, 1)
    return BuiltinGame(
        initial=space.uniform,
        actions=("left", "stay", "right"),
        reward=Partial(_congested, appeal, _paid_later(np.array([1, 0, 1]) / size, horizon, discount), aversion, 1e-25),
        transition=space.walk([-1, 0, 1], slips=[-1, 0, 1]),
        horizon=horizon,
        discount=discount,
        coordinates=space.coordinates,
    )


_STEPS_2D = np.array([(0, -1), (-1, 0), (0, 0), (1, 0), (0, 1)])


def crowd_modelling_2d(
    *,
    size: Count = 10,
    noise: Chance = 1.0,
    aversion: float = 1.0,
    target: Numbers = None,
    horizon: Horizon = 10,
    discount: float = 1.0,
) -> Game:
    """OpenSpiel's crowd on a torus, drawn to the middle."""
    space = _space(horizon, 5, size, size, wrap=True)
    if target is not None and np.shape(target) != (2,):
        raise GameError("`target` must be one cell, as in [5, 5].")
    appeal = 2 - 2 / size * np.abs(space.coordinates - (size // 2 if target is None else target)).sum(-1)
    cost = _paid_later(np.abs(_STEPS_2D).sum(-1) / size, horizon, discount)
    return BuiltinGame(
        initial=space.uniform,
        actions=("down", "left", "stay", "right", "up"),
        reward=Partial(_congested, appeal, cost, aversion, 1e-25),
        transition=space.walk(_STEPS_2D, noise=0.8 * noise),
        horizon=horizon,
        discount=discount,
        coordinates=space.coordinates,
    )


def _paid_later(cost: np.ndarray, horizon: int | None, discount: float) -> np.ndarray:
    """OpenSpiel charges for a move one period later, so the last move is free."""
    return discount * cost if horizon is None else discount * cost * (np.arange(horizon) < horizon - 1)[:, None]


def predator_prey(
    *, size: Count = 5, chase: float = 1.0, aversion: float = 1.0, horizon: Horizon = 10, discount: float = 1.0
) -> Game:
    """Three types on a torus: each seeks the next, flees the one before, and avoids its own kind."""
    require_room_for_game(horizon, 3 * size**2, 5)
    space = Space(size, size, wrap=True)
    dens = np.array([(0, 0), (size // 2, 0), (0, size // 2)])
    offsets = np.abs(space.coordinates - dens[:, None])
    start = np.exp(-np.minimum(offsets, size - offsets).sum(-1))
    return BuiltinGame(
        initial=start / start.sum(-1, keepdims=True),
        types=("hens", "vipers", "foxes"),
        actions=("down", "left", "stay", "right", "up"),
        reward=Partial(_hunt_reward, chase, aversion, np.abs(_STEPS_2D).sum(-1) / size),
        transition=space.walk(_STEPS_2D, noise=0.2),
        horizon=horizon,
        discount=discount,
        coordinates=space.coordinates,
    )


def _hunt_reward(chase: Array, aversion: Array, cost: Array, _: Array, crowd: Array) -> Array:
    prey, predators = jnp.roll(crowd, -1, 0), jnp.roll(crowd, 1, 0)
    return (chase * (prey - predators) - aversion * jnp.log(crowd + 1e-25))[..., None] - cost
