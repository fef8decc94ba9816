"""What a policy would have earned, judged from the log of another: replay, inverse propensity and doubly robust.

Whatever is learned along the way, the policy or the reward model, uses earlier rows only. So each estimator's terms
err by a martingale, and its normal interval also holds for logs written by a policy that was itself learning.
"""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from populace.bandits.arms import Arm, checked_name
from populace.bandits.bandit import Bandit
from populace.bandits.contexts import Context, is_number
from populace.bandits.logs import Log, ordered, read_log
from populace.errors import DataError, InputError, suggestion
from populace.runtime.arguments import checked_seed, number
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.progress import track
from populace.tables.reading import Source

Rule = Callable[[Context], Arm | Mapping[Arm, float]]

_MOST_UNCOVERED = 0.02
_STRETCH = 256


class Estimate(NamedTuple):
    """A mean reward a round, and its interval. All are NaN if no row bears on it."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    """Three estimates of a policy's mean reward, beside the log's own.

    Attributes:
        replayed: The rows that replay kept.
        effective_rows: How many rows of the policy's own would be as informative as the weighted log.
    """

    replay: Estimate
    ips: Estimate
    doubly_robust: Estimate
    logged: Estimate
    rows: int
    replayed: int
    effective_rows: float
    confidence: float

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {name: each._asdict() if isinstance(each, Estimate) else each for name, each in vars(self).items()}
        )

    def summary(self) -> Sequence[Block]:
        rows = [
            ["doubly robust", *self.doubly_robust],
            ["inverse propensity", *self.ips],
            ["replay", *self.replay],
            ["the log's own policy", *self.logged],
        ]
        return [
            f"Mean reward a round, with {100 * self.confidence:g}% intervals.",
            Table(["", "estimate", "low", "high"], rows),
            f"The log's {self.rows:,} rows are worth {self.effective_rows:,.0f} of the policy's own. "
            f"Replay kept {self.replayed:,}.",
        ]


def evaluate(
    log: Source,
    policy: str | Bandit | Rule | None = None,
    *,
    target: str | None = None,
    arm: str | None = None,
    reward: str = "reward",
    probability: str | None = None,
    ignore: Iterable[str] = (),
    online: bool = False,
    confidence: float = 0.95,
    seed: int = 0,
    **options: Any,
) -> Evaluation:
    """Estimate the mean reward that another policy would have earned on the rounds of `log`.

    Args:
        log: A table of decisions, oldest first: the context, the arm, its probability and its reward.
        policy: A `Bandit`, which is left as it is and must not have learned from this log. Or a function from a
            context, by name, to an arm or to each arm's probability. Or a method's name, by default "inlucb": it
            starts blank and learns as the log goes by, and `options` go to it.
        target: Instead of `policy`, the column that holds the arm it would have played.
        online: Let a method learn only from the rows that replay keeps, as if it had been live for that many rounds.
    """
    is_method = target is None and (policy is None or isinstance(policy, str))
    if target is not None and policy is not None:
        raise InputError("Give either a policy or a target column, not both.")
    if not is_method and (options or online):
        raise InputError(f"`{next(iter(options), 'online')}` is only for a method that learns. Leave it out.")
    confidence, seed = number("confidence", confidence, 0.5, 0.9999), checked_seed(seed)
    past = read_log(
        log, arm=arm, reward=reward, probability=probability, target=target, ignore=ignore, needs_probability=True,
        arms=policy.arms if isinstance(policy, Bandit) else None,
        known=policy.columns if isinstance(policy, Bandit) else None,
    )  # fmt: skip
    if len(past.arms) < 2:
        raise DataError("The log has one row, which gives no interval. Give a longer log.")
    arms = policy.arms if isinstance(policy, Bandit) else ordered(past.arms)
    if isinstance(policy, Bandit) and _has_learned(policy, past):
        raise DataError(
            "The bandit has learned from this very log, and would seem better on it than it is. "
            "Give a log of later rounds, or judge its method, which then learns as the log goes by."
        )
    reward_model = Bandit(arms, seed=seed)
    if is_method:
        # The default method, learning from every row, is the reward model over again.
        is_twin = policy in (None, "inlucb") and not options and not online
        policy = reward_model if is_twin else Bandit(arms, str(policy or "inlucb"), seed=seed, **options)
    terms = _pass_over(past, policy, reward_model, learns=is_method, online=online, seed=seed)
    return _estimates(past, terms, confidence)


def _has_learned(bandit: Bandit, past: Log) -> bool:
    """Whether it remembers any of a few stretches of the log. It would repeat the arms that happened to pay there."""
    for start in np.unique(np.linspace(0, max(0, len(past.arms) - _STRETCH), 5, dtype=int)).tolist():
        rows = slice(start, start + _STRETCH)
        contexts = (_as_taken_by(bandit, context) for context in past.contexts.frame[rows].iter_rows(named=True))
        if past.contexts.frame.width and bandit.remembers(contexts, past.arms[rows], past.rewards[rows]):
            return True
    return False


def _as_taken_by(bandit: Bandit, context: Context) -> Context:
    return list(context.values()) if isinstance(context, dict) and not bandit.columns else context


class _Terms(NamedTuple):
    """For each row: its importance weight, whether replay kept it, and the modelled reward of policy and arm."""

    weights: np.ndarray
    kept: np.ndarray
    modelled_policy: np.ndarray
    modelled_arm: np.ndarray


def _pass_over(past: Log, policy: Any, model: Bandit, *, learns: bool, online: bool, seed: int) -> _Terms:
    arms = model.arms
    # Rejection sampling: a row is kept in proportion to its weight, which makes the kept rows the policy's own.
    draws, most = np.random.default_rng([seed, 2]).random(len(past.arms)), 1 / past.probabilities.min()
    terms, total = np.empty((3, len(past.arms))), 0.0
    # A function gets its contexts by name, and a trained bandit may need its columns so.
    contexts = past.contexts.rows(np.arange(len(past.arms))) if learns or past.targets else past.contexts
    rows = zip(contexts, past.arms, past.rewards.tolist(), past.probabilities.tolist(), strict=True)
    for row, (context, arm, reward, probability) in enumerate(track(rows, "Evaluating", total=len(past.arms))):
        chances = {past.targets[row]: 1.0} if past.targets else _chances(policy, context, arms)
        expected = model.expected_rewards(context)
        if math.isnan(expected[arm]):
            expected = dict.fromkeys(arms, total / max(row, 1))
        weight = chances.get(arm, 0.0) / probability
        modelled = sum(map(operator.mul, chances.values(), map(expected.get, chances)))
        terms[:, row] = weight, modelled, expected[arm]
        model.observe(context, arm, reward)
        total += reward
        if learns and policy is not model and (not online or weight > draws[row] * most):
            policy.observe(context, arm, reward, probability=chances[arm] if online else probability)
    # In hindsight the largest weight is known, and more rows can be kept.
    return _Terms(terms[0], terms[0] > draws * (most if online else terms[0].max()), terms[1], terms[2])


def _chances(policy: Any, context: Context, arms: Sequence[Arm]) -> Mapping[Arm, float]:
    if isinstance(policy, Bandit):
        return policy.probabilities(_as_taken_by(policy, context))
    if not callable(policy):
        raise InputError(f"The policy must be a Bandit, a function or a method's name, not {policy!r:.60}.")
    answer = policy(context)
    chances = answer if isinstance(answer, Mapping) else {checked_name(answer): 1.0}
    valid = all(is_number(chance) and chance >= 0 for chance in chances.values())
    if not valid or abs(sum(chances.values()) - 1) > 1e-6:
        raise InputError(f"The policy gave {answer!r:.200}. Probabilities must be at least 0, and sum to 1.")
    for arm, chance in chances.items():
        if chance and arm not in arms:
            raise DataError(f"The policy plays {arm!r}, which the log never does. {suggestion(arm, arms)}")
    return {arm: chance for arm, chance in chances.items() if chance}


def _estimates(past: Log, terms: _Terms, confidence: float) -> Evaluation:
    rewards, weights, count = past.rewards, terms.weights, len(past.rewards)
    score = NormalDist().inv_cdf((1 + confidence) / 2)
    ends = np.array([rewards.min(), rewards.max()])
    uncovered = _uncovered(weights, past.probabilities, score)
    heaviest = weights.max()
    typical = float(np.average(terms.modelled_arm, weights=weights))
    robust = terms.modelled_policy + weights * (rewards - terms.modelled_arm)

    def widened(estimate: Estimate, stand_in: float) -> Estimate:
        """Allow for the rounds that the log may not cover, which the estimator has valued at `stand_in`."""
        lower, higher = (uncovered * (ends - stand_in)).tolist()
        return Estimate(estimate.estimate, estimate.low + min(lower, 0), estimate.high + max(higher, 0))

    replay = _interval(rewards[terms.kept], ends, score)
    return Evaluation(
        replay=widened(replay, replay.estimate),
        ips=widened(_interval(weights * rewards, heaviest * ends, score), 0.0),
        doubly_robust=widened(_interval(robust, robust.mean() + heaviest * (ends - typical), score), typical),
        logged=_interval(rewards, ends, score),
        rows=count,
        replayed=int(terms.kept.sum()),
        effective_rows=float(weights.sum() ** 2 / np.square(weights).sum()),
        confidence=confidence,
    )


def _uncovered(weights: np.ndarray, probabilities: np.ndarray, score: float) -> float:
    """The share of the policy's play that the log shows no sign of. Weights average 1 where it covers all."""
    rarest = np.array([0, 1 / probabilities.min()])
    if not weights.any() or _interval(weights, rarest, 5.0).high < 1 - _MOST_UNCOVERED:
        raise DataError(
            f"The log cannot judge this policy: about {1 - weights.mean():.0%} of what the policy plays is never tried "
            "there. Log with an exploration floor, and check that each probability is that of the arm played."
        )
    if _interval(weights, rarest, 5.0).low > 1 + _MOST_UNCOVERED:
        raise DataError(
            f"The log's probabilities do not fit its arms: the policy's arms come up {weights.mean():.2g} times as "
            "often as they allow. Check that each is that of the arm played, and that no rows were left out."
        )
    return max(0.0, 1 - weights.mean() - score * weights.std() / math.sqrt(len(weights)))


def _interval(values: np.ndarray, extremes: np.ndarray, score: float) -> Estimate:
    """The mean, with each end of its normal interval taken after adding one more value as extreme as can be that way.

    Weighted terms are skewed, and a sample that missed the rare large ones looks more precise than it is.
    """
    if not len(values):
        return Estimate(math.nan, math.nan, math.nan)
    low, high = np.append(values, min(extremes[0], values.min())), np.append(values, max(extremes[1], values.max()))
    reach = score / math.sqrt(len(low))
    return Estimate(
        float(values.mean()), float(low.mean() - reach * low.std(ddof=1)), float(high.mean() + reach * high.std(ddof=1))
    )
