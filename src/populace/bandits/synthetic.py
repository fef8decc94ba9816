"""The thesis's three synthetic tasks, in which every arm has new features in every round."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from populace.bandits.bandit import Bandit
from populace.bandits.playing import Play
from populace.runtime.arguments import number, one_of, whole

TASKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cos": lambda index: np.cos(3 * index),
    "squ": lambda index: 10 * index**2,
    "exp": np.exp,
}


def run_synthetic(
    task: str,
    method: str = "inlucb",
    *,
    rounds: int = 10_000,
    dimension: int = 500,
    arms: int = 200,
    noise: float = 0.01,
    seed: int = 0,
    **options: Any,
) -> Play:
    """Play "cos", "squ" or "exp": the reward is that function of x.a, for x and a uniform in the unit ball, plus noise.

    Regret is the best arm's expected reward less the chosen arm's. `options` go to `Bandit`.
    """
    reward_of = TASKS[one_of("task", task, TASKS)]
    rounds, dimension = whole("rounds", rounds), whole("dimension", dimension)
    noise = number("noise", noise, 0.0)
    bandit, rng = Bandit(arms, method, seed=seed, **options), np.random.default_rng([seed, 1])
    direction = _in_unit_ball(1, dimension, rng)[0]
    regrets, uniform, seconds, decisions = np.empty(rounds), 0.0, 0.0, []
    for step in range(rounds):
        features = _in_unit_ball(arms, dimension, rng)
        means, error = reward_of((features @ direction).astype(np.float64)), rng.normal(0, noise)
        began = time.perf_counter()
        decision = bandit.choose(features=features)
        earned = means[int(decision.arm)]
        bandit.update(decision, earned + error)
        seconds += time.perf_counter() - began
        regrets[step] = means.max() - earned
        uniform += means.max() - means.mean()
        decisions.append((decision.arm, decision.probability, earned + error))
    log = pl.DataFrame(decisions, ["arm", "probability", "reward"], orient="row")
    return Play(bandit, regrets, {"uniform": uniform}, seconds, log)


def _in_unit_ball(count: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    points = rng.standard_normal((count, dimension), np.float32)
    points *= (rng.random(count, np.float32) ** (1 / dimension) / np.sqrt(np.vecdot(points, points)))[:, None]
    return points
