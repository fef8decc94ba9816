"""The games of MFGLib 0.3 that are not about crowding. Its T is our horizon less one."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array

from populace.core.transitions import Sparse
from populace.errors import GameError
from populace.games.classic import RPS_PAYOFF, epidemic, linear_reward
from populace.games.game import BuiltinGame, Game
from populace.games.parameters import Chance, Count, Horizon, Index, Numbers, Positive
from populace.games.room import require_room, require_room_for_game


def conservative_treasure_hunting(
    *, treasures: Numbers = (1, 1, 1), confusion: Numbers = (1,), horizon: Count = 6, discount: float = 1.0
) -> Game:
    """A treasure pays in full only if everyone stays with it, and a scattered crowd gets lost."""
    treasures, confusion = np.asarray(treasures, float), np.asarray(confusion, float)
    if treasures.ndim != 1 or confusion.shape not in ((1,), (horizon - 1,)) or (confusion < 0).any():
        raise GameError(
            f"`treasures` needs one number for each place, and `confusion` one number or {horizon - 1}, none negative."
        )
    require_room_for_game(horizon, len(treasures), len(treasures))
    return BuiltinGame(
        initial=np.ones(len(treasures)) / len(treasures),
        actions=len(treasures),
        reward=Partial(_treasure_reward, treasures),
        transition=Partial(_treasure_transition, np.append(0, np.broadcast_to(confusion, horizon - 1))),
        horizon=horizon,
        discount=discount,
        crowd="choices",
    )


def _scatter(choices: Array) -> Array:
    """For each place, the squared distance of the crowd from everyone being there and staying."""
    return (choices**2).sum() - 2 * (choices * np.eye(len(choices))).sum(-1) + 1


def _treasure_reward(treasures: Array, time: Array, choices: Array) -> Array:
    return (time > 0) * treasures * (1 - _scatter(choices) / 2) * np.eye(len(choices))


def _treasure_transition(confusion: Array, time: Array, choices: Array) -> Array:
    lost = confusion[time] * _scatter(choices)[:, None, None]
    return (lost + np.eye(len(choices))) / (1 + len(choices) * lost)


def equilibrium_price(
    *,
    capacity: Index = 3,
    most_produced: Index = 2,
    most_ordered: Index = 2,
    demand: Positive = 1.0,
    other_supply: Positive = 1.0,
    elasticity: Positive = 1.0,
    costs: Numbers = (1, 1, 1, 1, 1),
    horizon: Horizon = 5,
    discount: float = 1.0,
) -> Game:
    """Firms produce from a stock and order more, at a price that falls with everyone's output."""
    if np.shape(costs) != (5,):
        raise GameError("`costs` needs five numbers: output, its square, orders, a shortfall's surcharge, and stock.")
    require_room_for_game(horizon, capacity + 1, (most_produced + 1) * (most_ordered + 1))
    stock = np.arange(capacity + 1)[:, None]
    made, ordered = np.indices((most_produced + 1, most_ordered + 1)).reshape(2, -1)
    unit, square, order, shortfall, holding = costs
    cost = unit * made + square * made**2 + order * ordered + holding * stock
    cost = cost + (order + shortfall) * np.maximum(made - stock, 0)
    successors = np.minimum(np.maximum(stock - made, 0) + ordered, capacity)[..., None]
    return BuiltinGame(
        initial=np.ones(capacity + 1) / (capacity + 1),
        actions=[f"produce {q} order {h}" for q, h in zip(made, ordered, strict=True)],
        reward=Partial(_price_reward, made * 1.0, cost * 1.0, demand, other_supply, elasticity),
        transition=Sparse(successors, np.ones(successors.shape)),
        horizon=horizon,
        discount=discount,
        crowd="choices",
        coordinates=stock,
    )


def _price_reward(
    made: Array, cost: Array, demand: Array, other_supply: Array, elasticity: Array, _: Array, choices: Array
) -> Array:
    return (demand / (other_supply + (choices * made).sum())) ** (1 / elasticity) * made - cost


def left_right(*, right_cost: float = 2.0, horizon: Horizon = 2, discount: float = 1.0) -> Game:
    """One choice between two sides, of which the right is the worse to share."""
    return _one_choice(("left", "right"), -np.diag([1, right_cost]), horizon, discount)


def rock_paper_scissors(*, horizon: Horizon = 2, discount: float = 1.0) -> Game:
    """One round of `rps`, from a common start."""
    return _one_choice(("rock", "paper", "scissors"), RPS_PAYOFF, horizon, discount)


def _one_choice(options: tuple[str, ...], payoff: np.ndarray, horizon: int | None, discount: float) -> Game:
    places = np.eye(len(options) + 1)
    return BuiltinGame(
        initial=places[0],
        states=("start", *options),
        actions=options,
        reward=Partial(linear_reward, np.pad(payoff, (1, 0))),
        transition=np.tile(places[1:], (len(places), 1, 1)),
        horizon=horizon,
        discount=discount,
    )


def linear_quadratic(
    *,
    reach: Index = 5,
    control: Index = 2,
    sigma: float = 3.0,
    step: Positive = 0.1,
    pull: float = 1.0,
    cross: float = 0.01,
    kappa: float = 0.5,
    final_cost: float = 1.0,
    horizon: Count = 4,
    discount: float = 1.0,
) -> Game:
    """Agents on a line steer towards the crowd's mean. Positions are rounded, so the game jumps as the mean moves."""
    require_room_for_game(horizon, 2 * reach + 1, 7 * (2 * control + 1))
    places, pushes, shocks = (np.arange(-end, end + 1.0) for end in (reach, control, 3))
    chances = np.exp(-((sigma * shocks) ** 2) / 2)
    jumps = sigma * (sigma * shocks) * np.sqrt(step)
    is_last = np.arange(horizon) == horizon - 1
    return BuiltinGame(
        initial=np.ones(len(places)) / len(places),
        states=places.astype(int),
        actions=pushes.astype(int),
        reward=Partial(_quadratic_reward, places, pushes, np.array([step, cross, kappa, final_cost]), is_last),
        transition=Partial(_rounded_drift, places, pushes, jumps, chances / chances.sum(), pull, step),
        horizon=horizon,
        discount=discount,
        coordinates=places,
    )


def _to_mean(places: Array, crowd: Array) -> Array:
    return (places * crowd).sum() - places[:, None]


def _quadratic_reward(places: Array, pushes: Array, weights: Array, is_last: Array, time: Array, crowd: Array) -> Array:
    (step, cross, kappa, final_cost), gap = weights, _to_mean(places, crowd)
    running = step * (-(pushes**2) / 2 + cross * pushes * gap - kappa * gap**2 / 2)
    return jnp.where(is_last[time], -final_cost * gap**2 / 2, running)


def _rounded_drift(
    places: Array, pushes: Array, jumps: Array, chances: Array, pull: Array, step: Array, _: Array, crowd: Array
) -> Sparse:
    aimed = (places[:, None] + (pull * _to_mean(places, crowd) + pushes) * step)[..., None] + jumps
    # A symmetric crowd puts many targets exactly on a half. Noise in the mean's last digits must not decide them.
    landed = jnp.round(jnp.round(aimed * 2.0**36) / 2.0**36)
    successors = jnp.clip(landed - places[0], 0, len(places) - 1).astype(jnp.int32)
    return Sparse(successors, jnp.broadcast_to(chances, successors.shape))


def random_linear(
    *,
    size: Count = 5,
    scale: float = 10.0,
    seed: Index = 0,
    r1: Numbers = None,
    r2: Numbers = None,
    p1: Numbers = None,
    p2: Numbers = None,
    horizon: Horizon = 4,
    discount: float = 1.0,
) -> Game:
    """Rewards r1 L + r2 and chances softmax(p1 L + p2), with random matrices and the crowd's choices L."""
    given = {"r1": r1, "r2": r2, "p1": p1, "p2": p2}
    size = next((len(matrix) for matrix in given.values() if matrix is not None), size)
    require_room(8 * size**3, f"A random game with {size:,} states", "Use a smaller `size`.")
    generator, matrices = np.random.RandomState(seed % 2**32), []
    for name, matrix in given.items():
        shape = (size,) * (2 if name[0] == "r" else 3)
        # 24 bits of the legacy generator in single precision: MFGLib's own draw for this seed.
        drawn = (generator.randint(2**32, size=shape, dtype=np.int64) % 2**24 / 2**24).astype(np.float32)
        matrices.append(np.array(2 * scale * drawn - scale if matrix is None else matrix, float))
        if matrices[-1].shape != shape:
            raise GameError(f"`{name}` needs shape {list(shape)}, not {list(matrices[-1].shape)}.")
    return BuiltinGame(
        initial=np.ones(size) / size,
        actions=size,
        reward=Partial(_affine, *matrices[:2]),
        transition=Partial(_affine_softmax, *matrices[2:]),
        horizon=horizon,
        discount=discount,
        crowd="choices",
    )


def _affine(slope: Array, level: Array, _: Array, choices: Array) -> Array:
    return slope @ choices + level


def _affine_softmax(slope: Array, level: Array, time: Array, choices: Array) -> Array:
    """The matrices are indexed as in MFGLib, with the next state first."""
    return jax.nn.softmax(jnp.moveaxis(_affine(slope, level, time, choices), 0, -1))


def susceptible_infected(
    *,
    infected: Chance = 0.6,
    contagion: Chance = 0.81,
    recovery: Chance = 0.3,
    distance_cost: float = 0.5,
    horizon: Horizon = 51,
    discount: float = 1.0,
) -> Game:
    """`virus` with no discount and more people infected at the start."""
    return epidemic((1 - infected, infected), contagion, recovery, distance_cost, horizon, discount)
