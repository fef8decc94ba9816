"""How a policy fares in a crowd of N agents, where the shares are noisy and each agent is a part of them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.core.compiling import quick_jit
from populace.core.passes import Time, backward
from populace.errors import GameError
from populace.games.arena import GameArena
from populace.games.game import Game
from populace.games.loading import as_game
from populace.games.room import require_room
from populace.runtime.arguments import checked_seed, whole
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.precision import in_float64
from populace.solvers.costs import transition_size
from populace.solvers.playing import Crowds, Period
from populace.solvers.solving import evaluate

_DRAWS = 10_000_000
"""By default there are as many runs as make about this many choices, within the limits below."""
_FEWEST_RUNS, _MOST_RUNS = 30, 4000


@dataclass(frozen=True, repr=False)
class FiniteEvaluation(Result):
    """Means over `runs` crowds of `agents` each, with their standard errors.

    Attributes:
        expected_return: Of an agent, when all follow the policy.
        deviation_gain: What one agent gains by the best other policy found, which reads only the time and its own
            state. The best of all deviations gains at least as much. With types, it is the largest of their gains.
        limit_return: The return in an infinite crowd.
        limit_exploitability: The gain in an infinite crowd.
    """

    agents: int
    runs: int
    expected_return: float
    return_error: float
    deviation_gain: float
    gain_error: float
    limit_return: float
    limit_exploitability: float

    def to_dict(self) -> dict[str, Any]:
        return plain(asdict(self))

    def summary(self) -> list[Block]:
        rows = [
            ["expected return", self.expected_return, self.return_error, self.limit_return],
            ["a deviator's gain", self.deviation_gain, self.gain_error, self.limit_exploitability],
        ]
        return [Table([f"{self.runs:,} runs", f"{self.agents:,} agents", "std. error", "infinite crowd"], rows)]


@in_float64
def evaluate_finite(
    game: Game | str, policy: Any, agents: int, *, runs: int | None = None, seed: int = 0
) -> FiniteEvaluation:
    """Let `agents` agents follow `policy`, and measure what one of them gains by leaving it.

    The deviator answers either the infinite crowd or the finite crowds as it met them in trial runs, whichever does
    better in further trials. Its gain is then measured on fresh runs, so that the choice does not flatter it.

    Args:
        game: A game with a horizon, or the name of a built-in one.
        policy: As for `evaluate`.
        agents: The size of the crowd.
        runs: How many crowds to average over. By default, what takes a few seconds.
        seed: The same seed gives the same figures.
    """
    game, agents = as_game(game), whole("agents", agents)
    if game.horizon is None:
        raise GameError("A finite crowd is followed over a horizon. Give this game one, such as horizon=100.")
    limit = evaluate(game, policy)
    numbers = limit.policy.size + game.horizon * agents + (transition_size(game) if game.transition_reads_crowd else 0)
    runs = whole("runs", np.clip(_DRAWS // numbers, _FEWEST_RUNS, _MOST_RUNS) if runs is None else runs, 2)
    require_room(4 * runs * numbers, f"A trial of {runs:,} crowds of {agents:,}", "Use fewer runs or agents.")
    learning, choosing, measuring = np.random.SeedSequence(checked_seed(seed)).spawn(3)

    trial = _Trial(Crowds(game, runs, agents), limit.policy, limit.flow)
    met = _respond(game, [trial.crowds.shares(period) for period in trial.play(learning)], trial.limit_q)
    deviations = [np.eye(len(game.actions))[q.argmax(-1)] for q in (trial.limit_q, met)]
    loyal, gains = trial.returns(measuring), []
    for kind, agent in enumerate(trial.crowds.type_sizes.cumsum() - 1):
        best = max(deviations, key=lambda own, agent=agent: trial.returns(choosing, (agent, own)).mean())
        gains.append(trial.returns(measuring, (agent, best))[:, 0] - loyal[:, kind])
    samples = loyal @ trial.crowds.type_sizes / agents, max(gains, key=np.mean)
    figures = [float(figure) for sample in samples for figure in (sample.mean(), sample.std(ddof=1) / runs**0.5)]
    gap = max((row["exploitability"] for row in limit.by_type.values()), default=limit.exploitability)
    return FiniteEvaluation(agents, runs, *figures, limit.expected_return, gap)


class _Trial:
    """Crowds that follow one policy, and the infinite crowd's values, which cancel most of the luck in a return."""

    def __init__(self, crowds: Crowds, policy: np.ndarray, flow: np.ndarray) -> None:
        self.crowds, self.game, self.policy = crowds, crowds.game, policy
        path = [*(flow[:-1, None, ..., None] * policy[:, None]), flow[-1][None, ..., None] * policy[-1]]
        self.limit_q = _respond(self.game, path, None)
        self.values = [*self.limit_q.max(-1), _ending(self.game, path[-1])[0]]

    def play(self, seed: Any, rebel: Any = None) -> Iterable[Period]:
        return self.crowds.play(self.policy[None], self.game.initial[None], len(self.policy), seed, rebel)

    def returns(self, seed: Any, rebel: Any = None) -> np.ndarray:
        """In each run, each type's mean return [M, Y], or the rebel's [M, 1].

        For any values V, a return has the mean of V(start) plus the discounted sum of r + g E V(next) - V.
        """
        game, crowds = self.game, self.crowds
        total = (game.initial * self.values[0]).sum(-1).reshape(1, -1)
        total = total if rebel is None else total[:, crowds.types[rebel[0]], None]
        for time, period in enumerate(self.play(seed, rebel)):
            choices = crowds.shares(period)
            if period.actions is None:
                q = _ending(game, choices)[..., None]
            else:
                q = np.asarray(_q_values(game.arena(), time, choices, self.values[time + 1]))
            surplus = np.broadcast_to(q - self.values[time][..., None], choices.shape)
            by_type = (crowds.markets, len(crowds.type_sizes), *choices.shape[-2:])
            if rebel is None:
                earned = (choices * np.where(choices > 0, surplus, 0)).reshape(by_type).sum((-2, -1))
            else:
                agent = rebel[0]
                action = 0 if period.actions is None else period.actions[:, agent]
                cell = np.arange(crowds.markets), crowds.types[agent], period.states[:, agent], action
                earned = surplus.reshape(by_type)[cell][:, None]
            total = total + game.discount**time * earned
        if not np.isfinite(total).all():
            raise GameError(
                f"The game's values are not finite in a crowd of {crowds.agents:,}, where states can be empty. "
                "Add a floor to shares, as in `jnp.log(crowd + 1e-12)`."
            )
        return total


def _respond(game: Game, path: list[np.ndarray], unseen: np.ndarray | None) -> np.ndarray:
    """Q-values [T, *Y, S, A] against the crowds [M, *Y, S, A] of each period, and of the end.

    An agent is part of its crowd, so the crowds count by their share of agents like it. Where there was none, the
    values are `unseen`'s.
    """
    return np.asarray(_respond_to_crowds(game.arena(), np.stack(path), unseen))


class _ManyCrowds(NamedTuple):
    """A game as the backward pass sees it, in which one value of the future meets each of several crowds."""

    game: GameArena
    discount: Any

    def reward(self, time: Time, choices: Array) -> Array:
        return jax.vmap(lambda shares: self.game.reward(time, self.game.see(shares)))(choices)

    def transition(self, time: Time, choices: Array) -> Any:
        def expect(later: Array) -> Array:
            return jax.vmap(lambda shares: self.game.transition(time, self.game.see(shares)).expect(later))(choices)

        return SimpleNamespace(expect=expect)


@quick_jit
def _respond_to_crowds(arena: GameArena, path: Array, unseen: Array | None) -> Array:
    def as_met(values: Array, weights: Array, otherwise: Array) -> Array:
        totals = weights.sum(0)
        return jnp.where(totals > 0, (weights * jnp.where(weights > 0, values, 0)).sum(0) / totals, otherwise)

    def choose(time: Time, q: Array) -> tuple[Array, Array]:
        weights = path[time] if arena.sees_choices else path[time].sum(-1, keepdims=True)
        q = q[0] if unseen is None else as_met(q, weights, unseen[time])
        return q.max(-1), q

    masses = path[-1].sum(-1)
    ending = jax.vmap(arena.terminal)(masses)
    crowds: Any = _ManyCrowds(arena, arena.discount)
    return backward(crowds, path[:-1], as_met(ending, masses, ending.min(0)), choose, arena.periods)[1]


def _ending(game: Game, choices: np.ndarray) -> np.ndarray:
    return np.asarray(_terminal_values(game.arena(), choices.sum(-1)))


@quick_jit
def _terminal_values(arena: GameArena, masses: Array) -> Array:
    return jax.vmap(arena.terminal)(masses)


@quick_jit
def _q_values(arena: GameArena, time: Array, choices: Array, later: Array) -> Array:
    crowds, now = _ManyCrowds(arena, arena.discount), jnp.asarray(time)
    return crowds.reward(now, choices) + arena.discount * crowds.transition(now, choices).expect(later)
