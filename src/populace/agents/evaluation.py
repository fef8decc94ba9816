"""Score a team and a learned reward by the world's true reward."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from populace.agents.options import world_seed
from populace.agents.reward import Reward, as_reward
from populace.agents.roster import moved_to
from populace.agents.team import actors_of
from populace.errors import InputError
from populace.learning.policies import Actor, Mixture
from populace.learning.rewards import RewardNetwork
from populace.learning.simulator import Simulator
from populace.learning.steps import Rollout, Steps, episode_returns
from populace.learning.views import side_mean
from populace.learning.world import World
from populace.runtime.arguments import whole
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.saving import PathLike
from populace.worlds import load_world


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    """Measures for each role. `evaluation["pearson"]` is a measure's mean over the roles."""

    roles: list[dict[str, Any]]
    episodes: int

    def __getitem__(self, measure: str) -> float:
        return float(np.mean([role[measure] for role in self.roles]))

    def to_dict(self) -> dict[str, Any]:
        return plain({"episodes": self.episodes, "roles": self.roles})

    def summary(self) -> Sequence[Block]:
        rows = [[measure, *(role[measure] for role in self.roles)] for measure in list(self.roles[0])[1:]]
        return [
            f"By the world's true reward, over {self.episodes} episodes.",
            Table(["measure", *(role["role"] for role in self.roles)], rows),
        ]


def evaluate(
    world: Any,
    team: Any = None,
    *,
    expert: Any = None,
    reward: Reward | PathLike | None = None,
    against: Any = None,
    episodes: int | None = None,
    seed: int = 0,
) -> Evaluation:
    """Measure a team's return, and how well a learned reward follows the true one.

    Args:
        world: Anything that `load_world` takes.
        team: A team, its file, `random`, or the name of one of the world's scripts.
        expert: The same. It gives `normalised_return`: 0 for random play, and 1 for the expert's.
        reward: A learned reward or its file. It is correlated with the true reward step by step, on fresh episodes of
            which half are the expert's (or else the team's) and half random.
        against: Whom each role or side of the team meets. In a competitive world the default is the expert.
        episodes: By default 1,000 in a JAX simulator, and 40 in other worlds.
        seed: Teams scored with the same seed meet the same starts.
    """
    world, seed = load_world(world), world_seed(seed)
    episodes = whole("episodes", (1000 if isinstance(world, Simulator) else 40) if episodes is None else episodes, 2)
    if team is None and expert is None:
        raise InputError("Give a team to score, or a reward together with the expert whose play it is scored on.")
    ours, best, rivals = (None if each is None else actors_of(each, world) for each in (team, expert, against))
    learned = None if reward is None else moved_to(as_reward(reward).networks, world.roles, "reward")
    rivals = rivals or (best if world.competitive else None)
    roles: list[dict[str, Any]] = [{"role": role.name} for role in world.roles]

    if ours is not None:
        casts = {"": ours, "random_": world.random_actors(), **({"expert_": best} if best else {})}
        scores = {name: _scores(world, actors, rivals, episodes, seed) for name, actors in casts.items()}
        for index, measures in enumerate(roles):
            measures |= scores[""][index] | {f"{name}return": scores[name][index]["return"] for name in scores if name}
            if best is not None:
                span = measures["expert_return"] - measures["random_return"]
                gain = measures["return"] - measures["random_return"]
                measures["normalised_return"] = gain / span if span > 0 else np.nan
    if learned is not None:
        players = best or ours or [], world.random_actors()
        plays = [world.play(actors, episodes // 2, seed + 1 + k) for k, actors in enumerate(players)]
        for index, measures in enumerate(roles):
            guesses = [_paid(world, learned[index], rollout) for rollout in plays]
            measures |= _correlations(jax.device_get(guesses), jax.device_get([rollout[index] for rollout in plays]))
    return Evaluation(roles, episodes)


def _scores(
    world: World, actors: list[Actor], rivals: list[Actor] | None, episodes: int, seed: int
) -> list[dict[str, float]]:
    if rivals is None:
        return [_mean_return(episode_returns(steps)) for steps in world.play(actors, episodes, seed)]
    scores = []
    for index, role in enumerate(world.roles):
        returns, wins = [], []
        for side in range(role.sides):  # Each side in turn, in case the map favours one.
            mine = np.arange(len(role.agents)) * role.sides // len(role.agents) == side
            cast = list(rivals)
            both = Mixture((rivals[index], actors[index]), mine.astype(np.int32))
            cast[index] = both if role.sides > 1 else actors[index]
            steps = jax.device_get(world.play(cast, max(episodes // role.sides, 1), seed + side)[index])
            returns.append(episode_returns(steps._replace(acted=steps.acted & mine)))
            losses = steps.ended.sum(axis=0)
            wins.append(losses[:, mine].mean(axis=1) < losses[:, ~mine].mean(axis=1) if role.sides > 1 else [])
        scores.append(_mean_return(np.concatenate(returns)) | ({"win_rate": np.mean(wins)} if role.sides > 1 else {}))
    return scores


def _paid(world: World, reward: RewardNetwork, rollout: Rollout) -> Any:
    """A learned reward as the world pays its own: in a cooperative one, as each side's mean."""
    own = reward(rollout)
    if not world.cooperative:
        return own
    return side_mean(own[..., None], rollout[reward.role].acted, world.roles[reward.role].sides)[..., 0]


def _mean_return(returns: np.ndarray) -> dict[str, float]:
    return {"return": returns.mean(), "std_error": returns.std(ddof=1) / np.sqrt(len(returns))}


def _correlations(guesses: Sequence[np.ndarray], plays: Sequence[Steps]) -> dict[str, float]:
    """Correlations of rewards, and of discounted returns-to-go, on which even a constant reward can score well."""
    from scipy.signal import lfilter
    from scipy.stats import rankdata

    def pooled(values: Sequence[np.ndarray], discount: float = 0.0) -> np.ndarray:
        sums = [
            lfilter([1], [1, -discount], (each * steps.acted)[::-1], axis=0)[::-1]
            for each, steps in zip(values, plays, strict=True)
        ]
        return np.concatenate([each[steps.acted] for each, steps in zip(sums, plays, strict=True)])

    def pearson(first: np.ndarray, second: np.ndarray) -> float:
        return np.corrcoef(first, second)[0, 1] if np.ptp(first) and np.ptp(second) else np.nan

    truths = [steps.rewards for steps in plays]
    guess, truth, to_go = pooled(guesses), pooled(truths), pooled(truths, 0.99)
    return {
        "pearson": pearson(guess, truth),
        "spearman": pearson(rankdata(guess), rankdata(truth)),
        "pearson_to_go": pearson(pooled(guesses, 0.99), to_go),
        "constant_to_go": abs(pearson(pooled([steps.acted * 1.0 for steps in plays], 0.99), to_go)),
    }
