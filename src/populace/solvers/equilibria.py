"""A game's several equilibria, and how much the worst of them loses to the social optimum."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from populace.errors import NotConverged
from populace.games.game import Game
from populace.games.loading import as_game
from populace.runtime.arguments import checked_seed, whole
from populace.runtime.display import Block, Result, Table
from populace.runtime.precision import in_float64
from populace.runtime.progress import track
from populace.solvers.results import Solution
from populace.solvers.solving import new_search, solution_of, solve
from populace.solvers.starts import leanings, random_policy, uniform_policy

STARTS = 12


@dataclass(frozen=True, repr=False, eq=False)
class Equilibria(Result):
    """A sequence of solutions with different crowds, from the highest return to the lowest.

    Attributes:
        solutions: The equilibria.
        hits: How many starts led to each.
        starts: How many were tried, including any that led to none.
    """

    solutions: tuple[Solution, ...]
    hits: tuple[int, ...]
    starts: int

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, position: int) -> Solution:
        return self.solutions[position]

    def __iter__(self) -> Iterator[Solution]:
        return iter(self.solutions)

    def to_dict(self) -> dict[str, Any]:
        found = [solution.to_dict() for solution in self]
        return {"converged": True, "starts": self.starts, "hits": list(self.hits), "equilibria": found}

    def summary(self) -> list[Block]:
        found = "1 equilibrium" if len(self) == 1 else f"{len(self)} equilibria"
        rows = [
            [place, f"{solution.expected_return:.8g}", solution.exploitability, hits]
            for place, (solution, hits) in enumerate(zip(self, self.hits, strict=True))
        ]
        return [
            f"Found {found}; {sum(self.hits)} of {self.starts} starts converged. Others may exist.",
            Table(["equilibrium", "expected return", "exploitability", "starts"], rows),
        ]


@dataclass(frozen=True, repr=False, eq=False)
class Anarchy(Result):
    """The worst Nash equilibrium found, against the best social optimum found. The true price may be higher."""

    equilibria: Equilibria
    optimum: Solution

    @property
    def loss(self) -> float:
        """The return that the worst equilibrium gives up."""
        return self.optimum.expected_return - self.equilibria[-1].expected_return

    @property
    def ratio(self) -> float | None:
        """The ratio of the two returns, or of the two costs, so that it is at least 1. None if their signs differ."""
        best, worst = self.optimum.expected_return, self.equilibria[-1].expected_return
        return best / worst if worst > 0 else worst / best if best < 0 else None

    def to_dict(self) -> dict[str, Any]:
        both = {"optimum": self.optimum.to_dict(), "equilibria": [solution.to_dict() for solution in self.equilibria]}
        return {"converged": True, "price_of_anarchy": self.ratio, "loss": self.loss, **both}

    def summary(self) -> list[Block]:
        row = [self.optimum.expected_return, self.equilibria[-1].expected_return, self.loss, self.ratio]
        return [
            Table(["optimum's return", "worst equilibrium's", "loss", "price of anarchy"], [row]),
            f"Equilibria found: {len(self.equilibria)}. A worse one, or a better optimum, would raise the price. "
            "A constant added to the reward changes the price, but not the loss.",
        ]


@in_float64
def find_equilibria(
    game: Game | str, *, starts: int = STARTS, temperature: float = 0.0, tolerance: float = 1e-8, seed: int = 0
) -> Equilibria:
    """Solve from several starts. Solutions count as one if the crowds that the game's functions see agree.

    Args:
        game: A game, or the name of a built-in one.
        starts: How many policies to start from: the uniform one, leanings to each action, then random ones.
        temperature: 0 asks for Nash equilibria, and more for soft ones.
        tolerance: The largest `residual` that counts as converged.
        seed: For the random starts.
    """
    game, starts = as_game(game), whole("starts", starts)
    generator = np.random.default_rng(checked_seed(seed))
    policies = itertools.chain(
        [uniform_policy(game)],
        leanings(game, starts // 2),
        (random_policy(game, generator, 1.5) for _ in range(starts)),
    )
    groups: list[list[Any]] = []
    failure = None
    for count, policy in enumerate(track(itertools.islice(policies, starts), "Solving", total=starts)):
        search = new_search(game, temperature, tolerance, None)
        search.effort /= max(starts / 3, 1) if count else 1
        search.automatic(policy)
        try:
            solution = solution_of(search, search.best, social=False, strict=True)
        except NotConverged as error:
            failure = failure or error
            continue
        if same := next((group for group in groups if _agree(group[0], solution)), None):
            same[1] += 1
        else:
            groups.append([solution, 1])
    if failure and not groups:
        raise failure
    solutions, hits = zip(*sorted(groups, key=lambda group: -group[0].expected_return), strict=True)
    return Equilibria(solutions, hits, starts)


def price_of_anarchy(game: Game | str, *, starts: int = STARTS, tolerance: float = 1e-8, seed: int = 0) -> Anarchy:
    """Compare the social optimum with the worst Nash equilibrium that `find_equilibria` finds."""
    game = as_game(game)
    optimum = solve(game, social=True, tolerance=tolerance)
    equilibria = find_equilibria(game, starts=starts, tolerance=tolerance, seed=seed)
    if equilibria[0].expected_return > optimum.expected_return + 10 * tolerance:
        optimum = solve(game, social=True, tolerance=tolerance, start=equilibria[0])
    return Anarchy(equilibria, optimum)


def _agree(first: Solution, second: Solution) -> bool:
    """Near a flat equilibrium the crowd is known only to about the root of the tolerance."""
    game = first.game
    seen = [one.flow[:-1, ..., None] * (one.policy if game.crowd == "choices" else 1) for one in (first, second)]
    apart = np.abs(seen[0] - seen[1]).sum((-2, -1)).max() / 2
    if game.terminal_reads_crowd:
        apart = max(apart, np.abs(first.flow[-1] - second.flow[-1]).sum(-1).max() / 2)
    return bool(apart < min(max(1e-3, 30 * first.tolerance**0.5), 0.2))
