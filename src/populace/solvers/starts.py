"""Policies to start from, and the check of one that a user gives."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from populace.errors import GameError
from populace.games import checks
from populace.games.game import Game
from populace.solvers.results import Evaluation


def uniform_policy(game: Game) -> np.ndarray:
    if game.allowed is None:
        return np.full(game.policy_shape, 1 / len(game.actions))
    allowed = np.broadcast_to(game.allowed, game.policy_shape)
    return allowed / allowed.sum(-1, keepdims=True)


def random_policy(game: Game, generator: np.random.Generator, spread: float) -> np.ndarray:
    """Random leanings: to some actions everywhere, to some in each state, and to some at each time."""
    shape = game.policy_shape
    logits = sum(generator.normal(size=axes) for axes in (shape[-1:], shape[1:], shape))
    weights = uniform_policy(game) * np.exp(spread * logits)
    return weights / weights.sum(-1, keepdims=True)


def leanings(game: Game, most: int) -> Iterator[np.ndarray]:
    """For each of the first actions, a policy that favours it everywhere."""
    for action in range(min(len(game.actions), most)):
        weights = uniform_policy(game) * (1 + 20 * (np.arange(len(game.actions)) == action))
        yield weights / weights.sum(-1, keepdims=True)


def interior(game: Game, policy: np.ndarray, part: float) -> np.ndarray:
    """`policy` with a little of every allowed action."""
    return (1 - part) * policy + part * uniform_policy(game)


def checked_policy(game: Game, policy: Any, name: str = "policy") -> tuple[np.ndarray, np.ndarray | None]:
    """A full policy from an array, a result or "uniform"; and a result's crowd, if the game is stationary."""
    if isinstance(policy, str) and policy == "uniform":
        return uniform_policy(game), None
    mass = policy.flow[0] if isinstance(policy, Evaluation) and game.horizon is None else None
    chances = checks.distributions(policy.policy if isinstance(policy, Evaluation) else policy, name)
    shape = game.policy_shape
    if chances.shape not in (shape, shape[1:], shape[-2:], (1, *shape[1:])):
        raise GameError(
            f"`{name}` has shape {list(chances.shape)}, but this game needs {list(shape)} (periods, "
            f"{'types, ' if game.types else ''}states, actions), or {list(shape[1:])} for the same in every period."
        )
    chances = np.broadcast_to(chances, shape).copy()
    if game.allowed is not None and (wrong := (chances > 0) & ~game.allowed).any():
        time, *_, state, action = checks.first_place(wrong)
        raise GameError(
            f"`{name}` takes action {game.actions[action]!r} in state {game.states[state]!r} at t = {time}, which the "
            "game forbids. Give it a chance of 0 there."
        )
    return chances, mass
