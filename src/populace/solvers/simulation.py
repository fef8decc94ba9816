"""`simulate`: a panel of a finite crowd."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from populace.errors import GameError, InputError
from populace.games import checks
from populace.games.game import Game
from populace.games.loading import as_game
from populace.games.room import require_room
from populace.runtime.arguments import checked_seed, is_finite, is_whole, whole
from populace.runtime.display import Block, Result
from populace.runtime.precision import in_float64
from populace.solvers.playing import Crowds
from populace.solvers.results import Evaluation
from populace.solvers.solving import evaluate, solve, solve_many
from populace.solvers.starts import checked_policy

STATIONARY_PERIODS = 100


@dataclass(frozen=True, repr=False)
class Written(Result):
    """A simulated panel that was saved."""

    out: str
    agents: int
    markets: int
    periods: int
    rows: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def summary(self) -> list[Block]:
        markets = f" in each of {self.markets:,} markets" if self.markets > 1 else ""
        return [f"Wrote {self.rows:,} rows to {self.out}: {self.agents:,} agents{markets} over {self.periods} periods."]


@in_float64
def simulate(
    game: Game | str,
    agents: int,
    *,
    markets: int = 1,
    temperature: float = 1.0,
    seed: int = 0,
    policy: Any = None,
    starts: Any = None,
    steps: int | None = None,
) -> pl.DataFrame:
    """Let a finite crowd play the game's equilibrium, and return its panel.

    Agents draw their actions independently from the policy. Where the crowd affects transitions, it is the crowd that
    actually formed in their market. The columns are agent, time, state and action, with market and type where there
    are several; agents are numbered across markets.

    Args:
        game: A game, or the name of a built-in one.
        agents: The number of agents in each market.
        markets: The number of separate crowds.
        temperature: That of the equilibrium played. `fit` assumes 1.
        seed: The same seed gives the same panel.
        policy: A policy or a solution to play instead, or a list with a solution or a [T, S, A] array for each market.
        starts: Each market's starting crowd, [M, S]; or "random" to draw them. Each then has its own equilibrium.
        steps: Stop after so many periods. By default the horizon, or 100 for a stationary game.
    """
    game = as_game(game)
    agents, markets = whole("agents", agents), whole("markets", markets)
    periods = (game.horizon or STATIONARY_PERIODS) if steps is None else whole("steps", steps)
    if periods > (game.horizon or periods):
        raise InputError(f"The game ends after {game.horizon} periods, not {periods}. Raise its `horizon`.")
    rows = markets * agents * periods
    require_room(rows * 4 + markets * agents * 8, f"A panel of {rows:,} rows", "Use fewer agents or periods.")
    seeds = np.random.SeedSequence(checked_seed(seed)).spawn(2)
    starts = _checked_starts(game, starts, markets, np.random.default_rng(seeds[0]))
    policies, starts = _plans(game, policy, starts, markets, temperature)

    crowds = Crowds(game, markets, agents)
    states = np.empty((periods, markets * agents), np.min_scalar_type(len(game.states)))
    actions = np.empty((periods, markets * agents), np.min_scalar_type(len(game.actions)))
    for time, (now, chosen) in zip(range(periods), crowds.play(policies, starts, periods, seeds[1]), strict=False):
        states[time], actions[time] = np.ravel(now), np.ravel(chosen)  # ty: ignore[no-matching-overload]

    columns = {
        "agent": np.repeat(np.arange(markets * agents, dtype=np.int32), periods),
        "time": np.tile(np.arange(periods, dtype=np.int32), markets * agents),
        "state": _labelled(states.T.ravel(), game.states),
        "action": _labelled(actions.T.ravel(), game.actions),
    }
    if markets > 1:
        columns["market"] = np.repeat(np.arange(markets, dtype=np.int32), agents * periods)
    if len(game.types) > 1:
        columns["type"] = _labelled(np.tile(np.repeat(crowds.types.astype(np.uint16), periods), markets), game.types)
    return pl.DataFrame(columns)


def _checked_starts(game: Game, starts: Any, markets: int, generator: np.random.Generator) -> np.ndarray | None:
    if starts is None:
        return None
    if game.horizon is None and game.reads_crowd:
        raise GameError("A stationary crowd starts where it stays. Give the game a horizon to use other `starts`.")
    if isinstance(starts, str):
        if starts != "random":
            raise InputError(f'`starts` must be "random" or an array with one row for each market, not {starts!r}.')
        return generator.dirichlet(np.ones(len(game.states)), (markets, *game.initial.shape[:-1]))
    starts = checks.distributions(starts, "starts")
    if starts.shape != (markets, *game.initial.shape):
        raise InputError(
            f"`starts` has shape {list(starts.shape)}, but needs {[markets, *game.initial.shape]}: a starting crowd "
            "for each of the `markets`."
        )
    return starts


def _plans(
    game: Game, policy: Any, starts: np.ndarray | None, markets: int, temperature: float
) -> tuple[np.ndarray, np.ndarray]:
    """The policy and the starting crowd of each market, or one of each for all."""
    if policy is None and starts is not None and game.reads_crowd:
        policy = solve_many([game.replace(initial=start) for start in starts], temperature=temperature)
    elif policy is None:
        policy = solve(game, temperature=temperature)
    first: Any = policy[0] if isinstance(policy, list | tuple | np.ndarray) and len(policy) else None
    each: Any = policy if isinstance(first, Evaluation) or np.ndim(first) == len(game.policy_shape) else [policy]
    if len(each) not in (1, markets):
        raise InputError(f"There are {len(each)} policies for {markets} markets. Give one, or one for each market.")
    if starts is None and game.horizon is None:
        starts = np.stack([evaluate(game, one, temperature=temperature).flow[0] for one in each])
    policies = np.stack([checked_policy(game, one)[0] for one in each])
    return policies, game.initial[None] if starts is None else starts


def _labelled(codes: np.ndarray, labels: Sequence[Hashable]) -> pl.Series:
    if all(is_whole(label) and label == position for position, label in enumerate(labels)):
        return pl.Series(codes).cast(pl.Int32)
    if all(map(is_finite, labels)):
        return pl.Series(np.array(labels)[codes])
    names = [str(label) for label in labels]
    return pl.Series(names, dtype=pl.Enum(names)).gather(codes)
