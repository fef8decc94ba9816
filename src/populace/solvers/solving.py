"""`solve` and `evaluate`: check the input, choose the precision, run a search and judge what it found."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from populace.errors import InputError, NotConverged
from populace.games.game import Game
from populace.games.loading import as_game
from populace.games.probing import check_along
from populace.games.room import POLICY_COPIES, installed_bytes
from populace.runtime.arguments import number, one_of, positive, whole
from populace.runtime.precision import in_float64
from populace.solvers.accelerated import ACCELERATED, OPTIMISTIC
from populace.solvers.classical import CLASSICAL
from populace.solvers.loop import Candidate, Settings, iterate_together
from populace.solvers.results import Evaluation, Solution, evaluation_fields
from populace.solvers.search import Search
from populace.solvers.social import plan
from populace.solvers.starts import checked_policy, uniform_policy

_SWEEPS = {method.name: method for method in (ACCELERATED, OPTIMISTIC, *CLASSICAL)}
METHODS = ("auto", "newton", *_SWEEPS)
_ALIASES = {"online-mirror-descent": "mirror-descent", "damped-fixed-point": "fixed-point"}
_NAMED_STEPS = 5000


@in_float64
def solve(
    game: Game | str,
    *,
    temperature: float = 0.0,
    social: bool = False,
    tolerance: float = 1e-8,
    strict: bool = True,
    method: str = "auto",
    start: Any = None,
    max_steps: int | None = None,
    rate: float | None = None,
) -> Solution:
    """Find an equilibrium, or the policy that is best for all.

    Args:
        game: A game, or the name of a built-in one.
        temperature: 0 asks for a Nash equilibrium, and more for a soft one, whose agents choose by softmax.
        social: Find the social optimum instead, as the best of several local optima.
        tolerance: The largest `residual` that counts as converged.
        strict: Raise `NotConverged` on failure. Otherwise return the best result, marked so.
        method: "auto" chooses and falls back by itself. Others are listed in `METHODS`.
        start: A policy or an earlier solution to start from.
        max_steps: The most sweeps and Newton steps in all. By default the budget follows from the game's size.
        rate: The step size of a classical method.
    """
    game = as_game(game)
    search = new_search(game, temperature, tolerance, max_steps)
    method, rate = _checked_method(method, rate)
    policy, mass = (uniform_policy(game), None) if start is None else checked_policy(game, start, "start")

    def run(search: Search, policy: np.ndarray) -> None:
        if method == "auto":
            search.automatic(policy, mass)
        elif method == "newton":
            search.by_newton(policy, mass)
        else:
            named, steps = _SWEEPS[method], max_steps or _NAMED_STEPS
            search.sweep(named._replace(rate=rate or named.rate), policy, steps, steps, mass)

    if method == "newton" and search.room(search.costs.newton) < 1 + 24 * (max_steps is None):
        raise InputError(f"This game is too large for Newton steps ({game.initial.size:,} states). Use method 'auto'.")
    if social and game.reads_crowd:
        planned = plan(search, policy, None if method == "auto" else run)
        return solution_of(planned, search.judge(planned.best.policy).best, True, strict)
    run(search, policy)
    return solution_of(search, search.best, bool(social), strict)


@in_float64
def solve_many(
    games: Iterable[Game], *, temperature: float = 0.0, tolerance: float = 1e-8, strict: bool = True
) -> list[Solution]:
    """Solve games that differ in their numbers in one batched call. Any that this leaves open go on one by one."""
    searches = [new_search(as_game(game), temperature, tolerance, None) for game in games]
    alike: dict[Any, list[Search]] = {}
    for search in searches:
        leaves, structure = jax.tree.flatten(search.arena)
        alike.setdefault((structure, *((leaf.shape, leaf.dtype) for leaf in leaves)), []).append(search)
    for group in alike.values():
        starts = np.stack([uniform_policy(search.game) for search in group])
        if len(group) > 1 and group[0].game.reads_crowd and 2 * POLICY_COPIES * starts.nbytes < installed_bytes():
            arenas = jax.tree.map(lambda *leaves: np.stack(leaves), *(search.arena for search in group))
            settings = Settings(group[0].temperature, group[0].tolerance, 1, np.inf, 60)
            for search, run in zip(group, iterate_together(arenas, ACCELERATED, starts, settings), strict=True):
                search.note(ACCELERATED.name, run)
        for search, start in zip(group, starts, strict=True):
            if not search.is_over:
                search.automatic(start)
    return [solution_of(search, search.best, False, strict) for search in searches]


@in_float64
def evaluate(game: Game | str, policy: Any, *, temperature: float = 0.0) -> Evaluation:
    """Any policy's flow, return and exploitability.

    Args:
        game: A game, or the name of a built-in one.
        policy: [T, S, A], or [S, A] for the same in every period; a solution; or "uniform".
        temperature: Above 0, the exploitability includes the entropy bonus.
    """
    game = as_game(game)
    search = new_search(game, temperature, 1.0, None)
    judged = _sound(game, search.judge(*checked_policy(game, policy)).best)
    result = Evaluation(*evaluation_fields(game, search.temperature, judged))
    if game.horizon is None and (drift := np.abs(judged.mass[1] - judged.mass[0]).sum(-1).max()) > 1e-9:
        raise NotConverged(
            f"Under this policy the crowd does not settle: it still moves by {drift:.2g} a period. "
            "Give the game a horizon to follow it through time.",
            result,
        )
    return result


def new_search(game: Game, temperature: Any, tolerance: Any, max_steps: Any) -> Search:
    temperature = number("temperature", temperature)
    tolerance = positive("tolerance", tolerance)
    max_steps = None if max_steps is None else whole("max_steps", max_steps)
    return Search(game, game.arena(), temperature, tolerance, max_steps)


def _checked_method(method: Any, rate: Any) -> tuple[str, float]:
    name = one_of("method", method, METHODS, _ALIASES)
    if rate is None:
        return name, 0.0
    if name not in (named := [classical.name for classical in CLASSICAL]):
        raise InputError(f"The method {name!r} finds its own step size. Drop `rate`, or use one of {', '.join(named)}.")
    if positive("rate", rate) > 1 and name == "fixed-point":
        raise InputError(f"The `rate` of fixed-point is the part of the way to move, at most 1, not {rate}.")
    return name, float(rate)


def _sound(game: Game, judged: Candidate) -> Candidate:
    """`judged`, unless the game's functions broke down along its flow."""
    totals = judged.mass.sum(-1)
    if judged.error == np.inf or not (abs(totals - 1).max() < 1e-5 * len(totals) and judged.mass.min() > -1e-9):
        check_along(game, judged.mass, judged.policy)
        raise InputError(
            "The game's values are not finite along the crowd's path. Look at its terminal value, and for rewards "
            "so large that they overflow."
        )
    return judged


def solution_of(search: Search, judged: Candidate, social: bool, strict: bool) -> Solution:
    game, best = search.game, search.best
    fields = evaluation_fields(game, search.temperature, _sound(game, judged))
    residual = (
        best.mismatch if search.temperature else max(float(game.type_shares @ best.exploitability), best.mismatch)
    )
    history = np.concatenate(search.histories)
    converged = bool(residual <= search.tolerance)
    solution = Solution(*fields, converged, residual, search.tolerance, social, search.method, search.steps, history)
    if strict and not converged:
        measure = "exploitability" if solution.kind.startswith("Nash") and residual > best.mismatch else "residual"
        raise NotConverged(
            f"No {solution.kind} was found in {search.steps:,} steps: the best policy's {measure} is {residual:.3g}, "
            f"above the tolerance of {search.tolerance:g}. Try a looser tolerance, a higher temperature, more steps or "
            "another method. A game whose rules jump as the crowd changes may have no equilibrium.",
            solution,
        )
    return solution
