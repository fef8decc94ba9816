"""Five small games from the literature on inverse reinforcement learning for crowds, and Rust's bus engines."""

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array

from populace.core.transitions import Sparse
from populace.games.game import BuiltinGame, Game
from populace.games.parameters import Count, Horizon
from populace.games.room import require_room_for_game

_LEVELS = np.arange(10.0)


def invest(*, shifted: bool = False, horizon: Horizon = 50, discount: float = 0.99) -> Game:
    """Firms invest in quality, which gets harder once the market's mean quality is high."""
    stay = np.eye(10)
    easy, hard = (np.stack([stay, _climb(0, reach)], 1) for reach in (1, 0.5))
    return BuiltinGame(
        initial=np.full(10, 0.1),
        actions=("wait", "invest"),
        reward=Partial(_invest_reward),
        transition=Partial(_invest_transition, easy, hard, 5.0 if shifted else 4.0),
        horizon=horizon,
        discount=discount,
        coordinates=_LEVELS,
    )


def _invest_reward(_: Array, crowd: Array) -> Array:
    return -0.2 * (crowd * _LEVELS).sum() + 0.03 * _LEVELS[:, None] - jnp.array([0, 0.2])


def _invest_transition(easy: Array, hard: Array, threshold: Array, _: Array, crowd: Array) -> Array:
    return jnp.where((crowd * _LEVELS).sum() < threshold, easy, hard)


def malware(*, shifted: bool = False, horizon: Horizon = 50, discount: float = 0.99) -> Game:
    """Computers grow more infected until cleaned, and infection costs more when it is common."""
    cleaned = np.eye(10)[np.zeros(10, int)]
    return BuiltinGame(
        initial=np.full(10, 0.1),
        actions=("wait", "clean"),
        reward=Partial(_malware_reward),
        transition=np.stack([_climb(0.5 if shifted else 0, 1), cleaned], 1),
        horizon=horizon,
        discount=discount,
        coordinates=_LEVELS,
    )


def _malware_reward(_: Array, crowd: Array) -> Array:
    return -(0.2 + (crowd * _LEVELS).sum()) * _LEVELS[:, None] / 10 - jnp.array([0, 0.5])


def _climb(low: float, high: float) -> np.ndarray:
    """The chances of moving from level s to s + floor(u (10 - s)), for u uniform on [low, high)."""
    room, gain = 10 - _LEVELS[:, None], _LEVELS - _LEVELS[:, None]
    overlap = np.minimum(gain + 1, high * room) - np.maximum(gain, low * room)
    return np.maximum(overlap, 0) / ((high - low) * room)


def virus(*, shifted: bool = False, horizon: Horizon = 50, discount: float = 0.99) -> Game:
    """People go out and risk infection, or keep their distance at a cost."""
    return epidemic((0.5, 0.5), 0.64 if shifted else 0.81, 0.3, 0.5, horizon, discount)


def epidemic(
    initial: tuple[float, ...], contagion: float, recovery: float, cost: float, horizon: Horizon, discount: float
) -> Game:
    return BuiltinGame(
        initial=initial,
        states=("healthy", "infected"),
        actions=("out", "distance"),
        reward=-np.array([[0, cost], [1, 1 + cost]]),
        transition=Partial(_epidemic_transition, contagion, recovery),
        horizon=horizon,
        discount=discount,
    )


def _epidemic_transition(contagion: Array, recovery: Array, _: Array, crowd: Array) -> Array:
    infected = contagion * crowd[1] * np.array([[1, 0], [0, 0]]) + (1 - recovery) * np.array([[0, 0], [1, 1]])
    return infected[..., None] * np.array([-1, 1]) + np.array([1, 0])


RPS_PAYOFF = np.array([[0.0, -1, 2], [4, 0, -2], [-3, 6, 0]])


def rps(*, shifted: bool = False, horizon: Horizon = 50, discount: float = 0.99) -> Game:
    """Rock, paper, scissors against the whole crowd, with unequal stakes."""
    hands, slip = ("rock", "paper", "scissors"), 0.2 if shifted else 0
    return BuiltinGame(
        initial=np.full(3, 1 / 3),
        states=hands,
        actions=hands,
        reward=Partial(linear_reward, RPS_PAYOFF),
        transition=np.tile((1 - slip) * np.eye(3) + slip / 3, (3, 1, 1)),
        horizon=horizon,
        discount=discount,
    )


def left_right(*, shifted: bool = False, horizon: Horizon = 50, discount: float = 0.99) -> Game:
    """Everyone picks a side, and prefers the emptier one."""
    slip = 0.2 if shifted else 0
    return BuiltinGame(
        initial=(0, 0.5, 0.5),
        states=("centre", "left", "right"),
        actions=("left", "right"),
        reward=Partial(linear_reward, -np.diag([0.0, 1, 1])),
        transition=np.tile((1 - slip) * np.eye(3)[1:] + slip * np.array([0, 0.5, 0.5]), (3, 1, 1)),
        horizon=horizon,
        discount=discount,
    )


def linear_reward(payoff: Array, _: Array, crowd: Array) -> Array:
    """Each state earns a weighted sum of the shares, whatever the action."""
    return (payoff * crowd).sum(-1, keepdims=True)


def bus_engine(
    *,
    replacement_cost: float = 10.075,
    running_cost: float = 0.002293,
    bins: Count = 90,
    horizon: Horizon = None,
    discount: float = 0.9999,
) -> Game:
    """Rust's (1987) manager keeps or replaces a bus engine as its mileage grows. There is no crowd."""
    require_room_for_game(horizon, bins, 2)
    mileage = np.arange(bins)
    start = np.stack([mileage, np.zeros_like(mileage)], 1)
    successors = np.minimum(start[..., None] + np.arange(3), bins - 1)
    chances = np.broadcast_to(np.array([1682, 2555, 55]) / 4292, successors.shape)
    return BuiltinGame(
        initial=mileage == 0,
        actions=("keep", "replace"),
        reward=-np.stack([running_cost * mileage, np.full(bins, replacement_cost)], 1),
        transition=Sparse(successors, chances),
        horizon=horizon,
        discount=discount,
        coordinates=mileage,
    )
