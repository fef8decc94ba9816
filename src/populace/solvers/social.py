"""The social optimum. The population's return is not concave, so it is climbed from several starts."""

from collections.abc import Callable, Iterator

import numpy as np

from populace.errors import GameError
from populace.solvers.accelerated import ACCELERATED
from populace.solvers.planner import PlannerArena
from populace.solvers.search import Search
from populace.solvers.starts import interior, leanings, random_policy, uniform_policy

_CLIMB_STEPS = 400
_FEWEST_CLIMBS, _MOST_CLIMBS = 30, 400
"""Between these, there are ten climbs for each different summit that was reached."""
_EFFORT = 10.0
"""Seconds of estimated work after which no further start is tried."""


def plan(selfish: Search, start: np.ndarray, climb: Callable[[Search, np.ndarray], None] | None) -> Search:
    """The planner's search that reached the highest return.

    Args:
        selfish: A fresh search of the game itself.
        start: The first policy to climb from.
        climb: The method to climb by, if not the automatic one.
    """
    game = selfish.game
    if game.horizon is None:
        raise GameError("The social optimum is found over a horizon. Give this game one, such as horizon=100.")
    planner, climbs = PlannerArena(selfish.arena), []

    def fresh() -> Search:
        return Search(game, planner, selfish.temperature, selfish.tolerance, selfish.max_steps)

    def welfare(search: Search) -> float:
        height = float(game.type_shares @ selfish.judge(search.best.policy).best.objective)
        return height if np.isfinite(height) else -np.inf

    def leader() -> Search:
        """The highest, or a finished climb that is as high but for the tolerance."""
        top = max(height for height, _ in climbs)
        level = [search for height, search in climbs if height >= top - 10 * selfish.tolerance]
        return min(level, key=lambda search: search.best.error)

    steps, summits = 0, set()
    for count, policy in enumerate(_starts(selfish, start, lambda: leader().best.policy)):
        search = fresh()
        if climb is None:
            search.sweep(ACCELERATED, policy, min(_CLIMB_STEPS, search.room(search.costs.sweep)), 100)
        else:
            climb(search, policy)
        steps += search.steps
        climbs = [(height, kept) for height, kept in climbs if kept is leader()] + [(welfare(search), search)]
        if search.best.error <= search.tolerance:
            summits.add(f"{climbs[-1][0]:.6g}")
        wanted = min(max(10 * len(summits), _FEWEST_CLIMBS), _MOST_CLIMBS)
        if count >= wanted or (count >= 2 and 2 * steps * search.costs.sweep > _EFFORT):
            break
    if climb is None and not leader().is_over:
        search = fresh()
        search.finish(leader().best.policy)
        climbs, steps = [*climbs, (welfare(search), search)], steps + search.steps
    best = leader()
    best.steps = steps
    return best


def _starts(selfish: Search, start: np.ndarray, best: Callable[[], np.ndarray]) -> Iterator[np.ndarray]:
    """The given start, the equilibrium, leanings to one action, random policies, and shaken forms of the best."""
    game, generator = selfish.game, np.random.default_rng(0)
    yield start
    selfish.sweep(ACCELERATED, start, 100, 30)
    yield interior(game, selfish.best.policy, 0.01)
    yield random_policy(game, generator, 1.0)
    yield from leanings(game, 4)
    for _ in range(7):
        yield random_policy(game, generator, 1.0)
    times = np.arange(game.policy_shape[0])
    while True:
        # A switch between actions that comes a period too early or late is a local optimum of its own.
        first, last = np.sort(generator.integers(len(times) + 1, size=2))
        moved = np.clip(times + generator.choice([-1, 1]) * ((first <= times) & (times < last)), 0, times[-1])
        mixed = 0.9 * best()[moved] * (uniform_policy(game) > 0) + 0.1 * random_policy(game, generator, 1.0)
        yield mixed / mixed.sum(-1, keepdims=True)
