"""`populace games`, `solve` and `simulate`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from populace.cli.options import JsonFlag, Report, Seed, Settings, parse_settings
from populace.cli.output import check_outputs, show
from populace.errors import InputError

if TYPE_CHECKING:
    from populace.games.game import Game
    from populace.runtime.display import Result


def games(*, as_json: JsonFlag = False) -> None:
    """List the built-in games and their parameters."""
    from populace.games.catalogue import list_games

    show(list_games, as_json)


def solve(
    game: str,
    /,
    *,
    settings: Settings = None,
    temperature: float = 0.0,
    social: bool = False,
    method: str = "auto",
    tolerance: float = 1e-8,
    max_steps: int | None = None,
    rate: float | None = None,
    starts: int | None = None,
    anarchy: bool = False,
    report: Report = None,
    as_json: JsonFlag = False,
) -> None:
    """Find a game's equilibrium or social optimum.

    Args:
        game: A built-in game (see `populace games`), or file.py:name.
        temperature: 0 asks for a Nash equilibrium, and more for a soft one.
        social: Find the policy that is best for all instead.
        method: auto, newton, accelerated, optimistic, fictitious-play, mirror-descent, fixed-point or prior-descent.
        tolerance: The largest exploitability (or residual) that counts as converged.
        max_steps: The most steps in all. By default this follows from the game's size.
        rate: The step size of one of the last four methods.
        starts: Solve from this many starts, and list the equilibria found.
        anarchy: Compare the worst equilibrium found with the social optimum.
    """
    from populace.solvers import equilibria, solving

    if starts is None and not anarchy:
        check_outputs([], report=report)
        search = partial(
            solving.solve, temperature=temperature, social=social, method=method, max_steps=max_steps, rate=rate
        )
        show(lambda: search(_load(game, settings), tolerance=tolerance), as_json, report)
        return
    others = {
        "--social": social, "--method": method != "auto", "--max-steps": max_steps is not None,
        "--rate": rate is not None, "--report": report, "--temperature": anarchy and temperature,
    }  # fmt: skip
    if clash := next((flag for flag, given in others.items() if given), None):
        raise InputError(f"{'--anarchy' if anarchy else '--starts'} does not go with {clash}. Drop one of the two.")
    search = equilibria.price_of_anarchy if anarchy else partial(equilibria.find_equilibria, temperature=temperature)
    starts = equilibria.STARTS if starts is None else starts
    show(lambda: search(_load(game, settings), starts=starts, tolerance=tolerance), as_json)


def simulate(
    game: str,
    /,
    *,
    agents: int,
    out: Path,
    markets: int = 1,
    temperature: float = 1.0,
    settings: Settings = None,
    seed: Seed = 0,
    random_starts: bool = False,
    steps: int | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a panel of a finite crowd that plays a game's equilibrium.

    Args:
        game: A built-in game (see `populace games`), or file.py:name.
        agents: The number of agents in each market.
        out: The file to write, such as panel.csv or panel.parquet.
        markets: The number of separate crowds.
        temperature: That of the equilibrium played. `populace fit` assumes 1.
        seed: The same seed gives the same panel.
        random_starts: Give each market its own random starting crowd.
        steps: Stop after so many periods. By default the horizon, or 100 for a stationary game.
    """
    from populace.solvers import simulation
    from populace.tables.writing import write_table

    check_outputs([out])

    def compute() -> "Result":
        panel = simulation.simulate(
            _load(game, settings), agents, markets=markets, temperature=temperature, seed=seed,
            starts="random" if random_starts else None, steps=steps,
        )  # fmt: skip
        write_table(panel, out)
        return simulation.Written(str(out), agents, markets, len(panel) // (agents * markets), len(panel))

    show(compute, as_json)


def _load(game: str, settings: list[str] | None) -> "Game":
    from populace.games.loading import load_game

    return load_game(game, **parse_settings(settings))
