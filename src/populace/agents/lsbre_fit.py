"""Recover the rewards of a small Markov game from its equilibrium play, by exact likelihood or pseudolikelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.agents.alignment import as_rollout
from populace.agents.demonstrations import Demonstrations
from populace.agents.lsbre import equilibrium_logs
from populace.agents.tables import as_demonstrations
from populace.errors import DataError, GameError, NotConverged
from populace.games.markov import MarkovGame, load_markov_game
from populace.runtime.arguments import one_of
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.precision import in_float64
from populace.stats.choices import Curvature
from populace.stats.clusters import Uncertainty, from_scores, widest
from populace.stats.coefficients import Coefficient, coefficient_table, coefficients
from populace.stats.scoring import Evaluation, Maximum, maximise
from populace.worlds.markov import MarkovWorld

PRIOR_SPREAD = 10.0
MOST_SLOPES = 2**26


@dataclass(frozen=True, repr=False, eq=False)
class LsbreFit(Result):
    """Rewards at rationality 1.

    Attributes:
        likelihood: `exact` or `pseudo`.
        converged: Whether the maximum was reached.
        log_likelihood: Of the kind named.
        rewards: `[N, S, A1, ..., AN]`. Other tables may explain the play equally well.
        coefficients: One for each feature, with errors clustered by episode. Empty for a free table.
    """

    likelihood: str
    converged: bool
    log_likelihood: float
    rewards: np.ndarray
    coefficients: list[Coefficient]

    def to_dict(self) -> dict[str, Any]:
        return plain({**vars(self), "coefficients": [item.to_dict() for item in self.coefficients]})

    def summary(self) -> Sequence[Block]:
        warning = "" if self.converged else "NOT CONVERGED. "
        title = f"{warning}Log-likelihood ({self.likelihood}): {self.log_likelihood:.2f}."
        if self.coefficients:
            return [title, coefficient_table(self.coefficients)]
        cells = list(np.ndindex(self.rewards.shape[1:]))[:40]
        rows = [[cell[0], ", ".join(map(str, cell[1:])), *self.rewards[:, *cell]] for cell in cells]
        note = "Play reveals only how an agent's own action changes its value. This is the smallest table that fits."
        return [title, note, Table(["state", "actions", *(f"agent_{i}" for i in range(len(self.rewards)))], rows)]


@in_float64
def fit_lsbre(
    game: MarkovGame | str, demonstrations: Any, *, likelihood: str = "exact", strict: bool = True
) -> LsbreFit:
    """Fit the weights of the game's `features` or, if it has none, a free table. The game's rewards are not read.

    Args:
        game: Gives the transitions, horizon and discount.
        demonstrations: `Demonstrations` or a table, with the agents `agent_0`, `agent_1`, ... observing the state.
        likelihood: `exact` is that of the joint actions. `pseudo` sums each agent's likelihood given the others'
            actions, as MA-AIRL does; it is consistent only where the game has a potential.
        strict: Whether to raise `NotConverged` if no maximum is reached.
    """
    likelihood = one_of("likelihood", likelihood, ("exact", "pseudo"))
    game = load_markov_game(game)
    size = len(game.features) or game.rewards.size
    if size * max(size, game.horizon * game.rewards.size, game.states * np.prod(game.actions) ** 2) > MOST_SLOPES:
        raise GameError(f"{size} weights are too many to fit in a game of this size. Give it fewer `features`.")
    features = np.array(list(game.features.values()) or np.eye(size)).reshape(size, *game.rewards.shape)
    episodes, cells = _visits(game, as_demonstrations(demonstrations))
    counts = np.zeros((game.horizon, *game.rewards.shape[1:]))
    np.add.at(counts, cells, 1)
    # A weak prior picks one free table from the many that fit, and keeps actions that were never seen finite.
    precision = 0.0 if game.features else PRIOR_SPREAD**-2
    arguments = features, game.transition, game.discount, game.horizon, likelihood
    axes = [tuple(range(2, counts.ndim))] if likelihood == "exact" else [(2 + i,) for i in range(game.agents)]
    occasions = np.stack([np.broadcast_to(counts.sum(own, keepdims=True), counts.shape) for own in axes])

    def evaluate(weights: np.ndarray) -> Evaluation:
        logs, slopes = map(np.asarray, _logs_and_slopes(weights, *arguments))

        def curvature() -> Curvature:
            rows, expected = slopes.reshape(-1, size), np.exp(logs) * occasions
            information = (rows.T * expected.ravel()) @ rows + precision * np.eye(size)
            score = counts.ravel() @ slopes.sum(0).reshape(-1, size) - precision * weights
            return Curvature(score, information, information.diagonal())

        return float((counts * logs).sum() - precision * weights @ weights / 2), curvature

    maximum = maximise(evaluate, np.zeros(size), np.maximum(np.abs(features).reshape(size, -1).max(axis=1), 1e-12))
    assert maximum is not None  # Uniform play gives every action a chance.
    logs, slopes = map(np.asarray, _logs_and_slopes(maximum.estimate, *arguments))
    rewards, found = np.tensordot(maximum.estimate, features, 1), []
    if game.features:
        found = coefficients(list(game.features), maximum, _uncertainty(maximum, episodes, slopes.sum(0)[cells]))
    result = LsbreFit(likelihood, maximum.converged, float((counts * logs).sum()), rewards, found)
    if strict and not result.converged:
        raise NotConverged("The likelihood did not reach a maximum. Give more episodes or fewer features.", result)
    return result


@partial(jax.jit, static_argnums=(4, 5))
def _logs_and_slopes(weights: Any, features: Any, transition: Any, discount: Any, horizon: int, likelihood: str) -> Any:
    """Log-probabilities `[parts, T, S, *A]` and their slopes: one part for the joint action, or one an agent."""

    def logs(weights: Array) -> tuple[Array, Array]:
        joint, conditionals = equilibrium_logs(jnp.tensordot(weights, features, 1), transition, discount, horizon)
        parts = joint[None] if likelihood == "exact" else conditionals.swapaxes(0, 1)
        return parts, parts

    return jax.jacfwd(logs, has_aux=True)(weights)[::-1]


def _visits(game: MarkovGame, demonstrations: Demonstrations) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Each step's episode, and its time, state and actions."""
    rollout = as_rollout(demonstrations, MarkovWorld.of(game), need_ends=False)
    first = rollout[0]
    if len(first.acted) > game.horizon:
        raise DataError(
            f"An episode has {len(first.acted)} steps, but the game's horizon is {game.horizon}. Correct one."
        )
    for steps in rollout:
        differs = (steps.acted != first.acted) | (first.acted & (steps.observations != first.observations)[:-1, ..., 0])
        for time, episode, _ in np.argwhere(differs)[:1]:
            raise DataError(
                f"In episode {demonstrations.episodes[episode]!r}, step {time} (from 0), the agents do not all act in "
                "one state. Give each a row there, with the same state."
            )
    time, episode, _ = at = np.nonzero(first.acted)
    return episode, (time, first.observations[at][:, 0].astype(int), *(steps.actions[at] for steps in rollout))


def _uncertainty(maximum: Maximum, episodes: np.ndarray, scores: np.ndarray) -> Uncertainty:
    """Errors clustered by episode, from each step's scores."""
    by_episode = np.zeros((episodes.max() + 1, scores.shape[1]))
    np.add.at(by_episode, episodes, scores)
    split = maximum.identification
    return widest(split.covariance, {"episode": from_scores(by_episode, split.whitener)})
