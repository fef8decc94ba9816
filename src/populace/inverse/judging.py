"""How near a learned reward is to a true one."""

from dataclasses import asdict, astuple, dataclass
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from populace.core.choice import average
from populace.core.compiling import quick_jit
from populace.core.passes import Time, backward
from populace.errors import InputError, NotConverged
from populace.games.arena import GameArena
from populace.games.game import Game
from populace.games.loading import as_game
from populace.inverse.model import Model
from populace.inverse.reward_table import reward_values
from populace.inverse.scope import Window
from populace.inverse.what_if.change import changed_setting
from populace.inverse.what_if.scenario import Scenario
from populace.runtime.blas import one_blas_thread
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.precision import in_float64
from populace.solvers.results import Evaluation
from populace.solvers.solving import evaluate, solve

_FLAT = 1e-9


@dataclass(frozen=True)
class Scores:
    """`expected_return` is under the true reward. A policy with no reward has no `reward_distance`."""

    policy_deviation: float
    flow_deviation: float
    expected_return: float
    reward_distance: float | None = None


@dataclass(frozen=True, repr=False)
class Judgement(Result, Scores):
    """A model's scores in a game whose reward is known, beside the experts' return and the scores of uniform play."""

    expert_return: float = np.nan
    uniform: Scores | None = None

    def to_dict(self) -> dict[str, Any]:
        return plain(asdict(self))

    def summary(self) -> list[Block]:
        names = list(Scores.__dataclass_fields__)
        rows = [
            [who, *(getattr(scores, name) for name in names)]
            for who, scores in (("model", self), ("uniform", self.uniform))
        ]
        header = ["", *(name.replace("_", " ") for name in names)]
        return [Table(header, [*rows, ["experts", 0.0, 0.0, self.expert_return, 0.0]])]


def deviation(true: ArrayLike, learned: ArrayLike) -> float:
    """The sum of KL(true || learned) over all axes but the last: the thesis's deviation of policies or of flows."""
    true, learned = np.asarray(true, float), np.asarray(learned, float)
    if true.shape != learned.shape:
        raise InputError(f"The two have the shapes {list(true.shape)} and {list(learned.shape)}, which must be equal.")
    return max(0.0, float(rel_entr(np.maximum(true, 0), np.maximum(learned, 1e-300)).sum()))


@in_float64
@one_blas_thread()
def judge(model: Model, game: Game | str, *, experts: Evaluation | None = None, temperature: float = 1.0) -> Judgement:
    """Compare what a model predicts in `game` with what that game's own reward brings about.

    Args:
        model: Fitted on this game, or on one with other dynamics.
        game: With the true reward, and a horizon.
        experts: The true play, from `solve`. By default the soft equilibrium at `temperature`.
        temperature: That of the agents in the panel.
    """
    game = as_game(game)
    if game.horizon is None:
        raise InputError("Deviations are sums over a horizon. Give this game one, such as horizon=100.")
    if not model.converged:
        raise NotConverged("This model's fit did not converge, so there is nothing to judge. Fit it again.")
    if model.setting.first_step or len(model.setting.type_of) != len(game.type_shares):
        raise InputError("To be judged, a model must start at the game's t = 0 and have the game's types.")
    experts = solve(game, temperature=temperature) if experts is None else experts
    if not isinstance(experts, Evaluation) or experts.policy.shape != game.policy_shape:
        raise InputError("`experts` must be what `solve` or `evaluate` returns for this game.")
    _, setting, _, start = changed_setting(model, game, {}, None, None)
    start = setting.mass[:, 0] if start is None else start
    learned = model.scenario(setting, Window(np.arange(game.horizon)), start, setting.populations)
    if not learned.solved.converged:
        raise NotConverged("No equilibrium was found for the learned reward in this game.")
    policy = np.tensordot(setting.populations / setting.populations.sum(), np.exp(learned.solved.log_policy), 1)
    scores = scores_of(policy.reshape(game.policy_shape), experts)
    distance = None if model.method == "cloning" else _distance_along(game, experts, learned)
    return Judgement(*astuple(scores)[:-1], distance, experts.expected_return, scores_of("uniform", experts))


@in_float64
def reward_distance(game: Game | str, other: Game, *, temperature: float = 1.0) -> float | None:
    """From 0 to 1, between the rewards of two games, along the first one's soft equilibrium and under its dynamics.

    It is 0 for rewards that differ only by a positive scale, potential shaping and terms of time and the crowd alone;
    0.71 for unrelated ones; and 1 for opposites. It is None where one of them leaves every choice indifferent.
    """
    game = as_game(game)
    if game.horizon is None or other.policy_shape != game.policy_shape:
        raise InputError("The two games must have a horizon, and the same horizon, types, states and actions.")
    experts = solve(game, temperature=temperature)
    choices = experts.flow[:-1, ..., None] * experts.policy
    return _distance(game, experts, np.asarray(_game_rewards(other.arena(), choices)))


def scores_of(policy: Any, experts: Evaluation) -> Scores:
    """Any policy that `evaluate` takes, played in the experts' game."""
    played = evaluate(experts.game, policy)
    return Scores(
        deviation(experts.policy, played.policy), deviation(experts.flow, played.flow), played.expected_return
    )


def _distance_along(game: Game, experts: Evaluation, learned: Scenario) -> float | None:
    shape = learned.system.shape
    mass = np.broadcast_to(game.type_shares[:, None] * experts.flow[:-1].reshape(shape[1:-1]), shape[:-1])
    crowds = learned.system.crowds_of(mass, np.broadcast_to(experts.policy.reshape(shape[1:]), shape))
    return _distance(game, experts, reward_values(learned.solved.arena, crowds)[0].reshape(game.policy_shape))


def _distance(game: Game, experts: Evaluation, rewards: np.ndarray) -> float | None:
    """Pearson's distance between the advantages of uniform play, over the states that the experts visit.

    An advantage is linear in the reward, and zero for just the rewards that change no choice.
    """
    arena, choices = game.arena(), experts.flow[:-1, ..., None] * experts.policy
    pair = [np.asarray(_game_rewards(arena, choices)), rewards]
    sizes = [np.abs(reward[np.isfinite(reward)]).max() for reward in pair]
    weights = np.sqrt(np.maximum(experts.flow[:-1, ..., None], 0) / game.horizon)
    first, second = (weights * np.asarray(_advantages(arena, choices, reward)) for reward in pair)
    lengths = [np.linalg.norm(first), np.linalg.norm(second)]
    if any(length <= _FLAT * size for length, size in zip(lengths, sizes, strict=True)):
        return None
    return float(np.linalg.norm(first / lengths[0] - second / lengths[1]) / 2)


@quick_jit
def _game_rewards(arena: GameArena, choices: Array) -> Array:
    """A terminal value counts as a reward for the last choice."""
    times, crowds = jnp.arange(len(choices)), jax.vmap(arena.see)(choices)
    last = arena.transition(times[-1], crowds[-1])
    ending = arena.discount * last.expect(arena.terminal(last.push(choices[-1])))
    return jax.vmap(arena.reward)(times, crowds).at[-1].add(ending)


@quick_jit
def _advantages(arena: GameArena, choices: Array, rewards: Array) -> Array:
    uniform = arena.uniform_policy()
    tabled: Any = SimpleNamespace(reward=lambda t, _: rewards[t], transition=arena.transition, discount=arena.discount)
    final, crowds = jnp.zeros_like(arena.initial), jax.vmap(arena.see)(choices)

    def choose(time: Time, q: Array) -> tuple[Array, Array]:
        value = average(uniform[time], q)
        return value, jnp.where((uniform[time] > 0) & jnp.isfinite(q), q - value[..., None], 0)

    return backward(tabled, crowds, final, choose, len(rewards))[1]
