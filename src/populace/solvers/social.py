"""The social optimum. The population's return is not concave, so it is climbed from several starts."""

from collections.abc import Callable

import numpy as np

from populace.errors import GameError
from populace.solvers.accelerated import ACCELERATED
from populace.solvers.inputs import interior, random_policy, uniform_policy
from populace.solvers.planner import PlannerArena
from populace.solvers.search import Search


def plan(selfish: Search, start: np.ndarray, run: Callable[[Search, np.ndarray], None]) -> Search:
    """The planner's search that reached the highest return. `selfish` is a fresh search of the game itself."""
    game = selfish.game
    if game.horizon is None:
        raise GameError("The social optimum is found over a horizon. Give this game one, such as horizon=100.")
    generator, uniform = np.random.default_rng(0), uniform_policy(game)
    leanings = [uniform * (1 + 20 * (np.arange(len(game.actions)) == a)) for a in range(min(len(game.actions), 4))]
    selfish.sweep(ACCELERATED, uniform, 100, 30)
    starts = [start, interior(game, selfish.best.policy, 0.01), *(p / p.sum(-1, keepdims=True) for p in leanings)]
    starts += [random_policy(game, generator, 1.0) for _ in range(10)]

    def welfare(search: Search) -> float:
        return float(game.type_shares @ selfish.judge(search.best.policy).best.objective)

    climbs = []
    for policy in starts:
        climbs.append(Search(game, PlannerArena(selfish.arena), selfish.temperature, selfish.tolerance, None))
        climbs[-1].sweep(ACCELERATED, policy, 400, 100)
    best = max(climbs, key=welfare)
    if not best.is_over:
        run(best, best.best.policy)
    return best
