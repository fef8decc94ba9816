"""The one adversarial loop. Each role has a sampler, and a judge that tells its steps from the experts'.

The methods differ only in the judge's loss and in what the sampler is paid: see `Rule`.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.learning.discriminator import airl_logit, discriminator_loss
from populace.learning.evidence import Evidence, blurred, evidence_of, remember
from populace.learning.networks import Mlp
from populace.learning.optimiser import descend, new_moments
from populace.learning.policies import Actor, Chooser, Mixture, Policy
from populace.learning.ppo import Learner, Rates, improve, new_learner
from populace.learning.rewards import Finding, RewardNetwork, new_reward
from populace.learning.rounds import Course, Round, cooling, require_finite, run_rounds
from populace.learning.settings import Settings
from populace.learning.steps import Box, Rollout, draw_rows
from populace.learning.views import View, input_sizes
from populace.learning.world import MOST_FOR_JOINT_VIEW, World

# Adam moves a weight by about its learning rate, and a potential sums many steps' rewards.
POTENTIAL_SCALE = 10.0
# The sampler stays behind the experts in proportion to this.
MARGIN_PENALTY = 0.005
# A discriminator that has hardly trained is confused by any team.
LEAST_ROUNDS = 10


class Rule(NamedTuple):
    """A method of the loop.

    Attributes:
        judge: `airl` and `gail` are discriminators. `margin` raises the experts' mean reward above the sampler's,
            with a penalty on the reward's square, without which it would grow without end.
        temperature: The weight of the sampler's entropy.
        soft: Whether the entropy of later steps counts too. If not, the sampler is a softmax of plain values.
        pooled: Whether the reward sees only its side's mean state and action, and is paid to the whole side.
    """

    judge: Literal["airl", "gail", "margin"]
    temperature: float = 1.0
    soft: bool = True
    pooled: bool = False

    @property
    def future_temperature(self) -> float:
        return self.temperature if self.soft else 0.0


class Contest(NamedTuple):
    """One role's state in the loop. `losses` holds the judge's loss in each round."""

    learner: Learner
    reward: RewardNetwork
    potential: Mlp
    moments: Any
    memory: Evidence
    losses: np.ndarray


def learn_rewards(
    world: World,
    view: View,
    demonstrations: Rollout,
    rule: Rule,
    settings: Settings,
    course: Course,
    *,
    partners: Sequence[Actor] | None = None,
) -> list[Finding]:
    """Learn every role's reward. The rewards in the world's rollouts are never read.

    With `partners`, the roles take turns, each among those stand-ins for the other experts. A role is then credited
    only with differences that its own actions make, as the pseudolikelihood asks. Without, all learn at once.
    """
    roles = range(len(world.roles))
    casts = [list(roles)] if partners is None else [[role] for role in roles]
    rng = np.random.default_rng(course.seed)
    start, experts = zip(*(_open(view, role, demonstrations, rule, settings, rng) for role in roles), strict=True)

    def advance(contests: list[Contest], now: Round) -> list[Contest]:
        turn, number = divmod(now.number, settings.rounds)
        actors: list[Actor] = [contest.learner.policy for contest in contests]
        seats = True
        if partners is not None:
            seats = _sampler_seats(len(world.roles[turn].agents), rule, settings, now.rng)
            mixed = actors[turn] if seats is True else Mixture((partners[turn], actors[turn]), seats.astype(np.int32))
            actors = [*partners[:turn], mixed, *partners[turn + 1 :]]
        rollout = world.sample(actors, settings.copies, int(now.rng.integers(2**31)), restart=now.first or not number)
        rollout = tuple(
            steps._replace(rewards=None, acted=np.asarray(steps.acted) & (seats if role == turn else True))
            for role, steps in enumerate(rollout)
        )
        return [
            _round(contest, experts[i], rollout, rule, settings, number, now.rng) if i in casts[turn] else contest
            for i, contest in enumerate(contests)
        ]

    def samplers(contests: list[Contest]) -> list[Policy]:
        return [contest.learner.policy for contest in contests]

    rounds = len(casts) * settings.rounds
    contests = run_rounds(list(start), advance, rounds, course, title="Learning rewards", policies=samplers)
    return [_finding(contest, expert, rule, settings) for contest, expert in zip(contests, experts, strict=True)]


def _sampler_seats(agents: int, rule: Rule, settings: Settings, rng: np.random.Generator) -> Any:
    """Which of a role's agents the sampler plays: True for all, or in a crowd, a scattered few `[B, N]`.

    The crowd then stays near the experts' own, as MF-AIRL asks. Otherwise the judge would tell the two apart by their
    crowds, which no one agent's reward can explain.
    """
    if agents <= MOST_FOR_JOINT_VIEW or rule.pooled:
        return True
    return rng.random((settings.copies, agents)) < settings.sampler_share


def _finding(contest: Contest, expert: Evidence, rule: Rule, settings: Settings) -> Finding:
    reward, losses = _with_entropy(contest, rule, expert), contest.losses[~np.isnan(contest.losses)]
    rows, lasting = np.flatnonzero(contest.memory.weight > 0), _lasting_rows(contest, settings)
    recent = contest.memory.reward_input[rows[lasting:] if len(rows) > lasting else rows]
    earned = float(np.mean(jax.jit(Mlp.__call__)(reward.network, recent))) if len(recent) else np.nan
    confusion = None if rule.judge == "margin" or len(losses) < LEAST_ROUNDS else losses[-(len(losses) // 10) :].mean()
    return Finding(contest.learner.policy, reward, earned, confusion=confusion)


def _with_entropy(contest: Contest, rule: Rule, expert: Evidence) -> RewardNetwork:
    """Add to the reward what the sampler earned a step from its entropy.

    Where episodes can end, the reward's level decides whether to stay alive. With this added, it decides rightly for a
    learner that is paid no entropy.
    """
    entropy = float(_entropy(contest.learner.policy.chooser, expert.policy_input, expert.action))
    return contest.reward.raised(rule.future_temperature * entropy)


@jax.jit
def _entropy(chooser: Chooser, inputs: Any, actions: Any) -> Array:
    return chooser.assess(inputs, actions)[1].mean()


def _open(
    view: View, role: int, demonstrations: Rollout, rule: Rule, settings: Settings, rng: np.random.Generator
) -> tuple[Contest, Evidence]:
    reward = new_reward(view, role, settings.reward_hidden, rule.pooled, rng)
    potential = Mlp([input_sizes(view, role)[1], *settings.critic_hidden, 1], rng, gain=0.01)
    rows = np.flatnonzero(demonstrations[role].acted).astype(np.int32)
    expert = evidence_of(reward, demonstrations, rows, settings.discount)
    size = settings.memory * settings.reward_updates * settings.batch
    memory = jax.tree.map(lambda column: np.zeros((size, *column.shape[1:]), column.dtype), expert)
    learner, moments = new_learner(view, role, settings, rng), new_moments((reward.network, potential))
    return Contest(learner, reward, potential, moments, memory, np.full(settings.rounds, np.nan)), expert


def _round(
    contest: Contest,
    expert: Evidence,
    rollout: Rollout,
    rule: Rule,
    settings: Settings,
    number: int,
    rng: np.random.Generator,
) -> Contest:
    """The judge learns from this rollout and from earlier ones; then the sampler learns from the new reward."""
    steps, fresh = rollout[contest.reward.role], settings.reward_updates * settings.batch
    latest = evidence_of(contest.reward, rollout, draw_rows(steps.acted, (fresh,), rng), settings.discount)
    lasting = _lasting_rows(contest, settings)
    remember(contest.memory, latest, number, lasting, rng)

    shape, pace = (settings.reward_updates, settings.batch), cooling(number / settings.rounds)
    shown = rng.integers(len(expert.weight), size=shape)
    sampled = rng.integers(fresh * min(number + 1, settings.memory), size=shape)
    both = expert.take(shown), contest.memory.take(sampled)
    if _is_supple(contest):
        both = blurred(both[0], settings.blur, rng), blurred(both[1], settings.blur, rng)
    recent = (sampled >= lasting) | (number * fresh < lasting)
    numbers = np.array([settings.reward_rate * pace, settings.reward_penalty, settings.discount], np.float32)
    judge, chooser = (contest.reward.network, contest.potential), contest.learner.policy.chooser
    (network, potential), moments, loss = _judge(judge, contest.moments, chooser, both, recent, numbers, rule.judge)
    reward = RewardNetwork(network, contest.reward.view, contest.reward.role, rule.pooled)

    rates = Rates(settings.rate * pace, rule.temperature, rule.future_temperature, settings.discount, settings.trace)
    learner = improve(contest.learner, rollout, reward(rollout), rates, settings, rng)
    require_finite((loss, learner.value_scale), number)
    contest.losses[number] = loss
    return Contest(learner, reward, potential, moments, contest.memory, contest.losses)


def _is_supple(contest: Contest) -> bool:
    """Whether the reward is a network over continuous actions, which can both overfit and forget."""
    return isinstance(contest.learner.policy.chooser.space, Box) and len(contest.reward.network.weights) > 1


def _lasting_rows(contest: Contest, settings: Settings) -> int:
    """How much of the memory is a sample of the whole run.

    Without it the reward drifts in the places that the sampler has learned to avoid, and traps a new learner there.
    """
    return settings.memory // 4 * settings.reward_updates * settings.batch if _is_supple(contest) else 0


@eqx.filter_jit
def _judge(
    judge: tuple[Mlp, Mlp],
    moments: Any,
    chooser: Chooser,
    batches: tuple[Evidence, Evidence],
    recent: Any,
    numbers: Any,
    kind: str,
) -> tuple[tuple[Mlp, Mlp], Any, Array]:
    """One update for each row of the batches. The loss returned is that on the `recent` steps alone."""
    rate, penalty, discount = numbers

    def misfit(scores: Array, weight: Array) -> Array:
        if kind == "margin":
            signed = np.array([[-1], [1]], np.float32) * scores + MARGIN_PENALTY * scores**2
            return jnp.sum(weight * signed) / weight.sum()
        return discriminator_loss(scores[0], scores[1], weight[0], weight[1])

    def loss(judge: tuple[Mlp, Mlp], batch: Evidence) -> tuple[Array, Array]:
        network, potential = judge
        scores = network(batch.reward_input)[..., 0]
        if kind == "airl":
            now, later = POTENTIAL_SCALE * potential(jnp.stack([batch.state, batch.next_state]))[..., 0]
            log_policy, _ = chooser.assess(batch.policy_input, batch.action)
            scores = airl_logit(scores, now, jnp.where(batch.goes_on, later, 0), log_policy, discount)
        return misfit(scores, batch.weight) + penalty * network.squared_weights(), scores

    def update(carry: Any, batch: Evidence) -> tuple[Any, Array]:
        gradient, scores = jax.grad(loss, has_aux=True)(carry[0], batch)
        return descend(carry[0], gradient, carry[1], rate), scores

    paired = jax.tree.map(lambda expert, sampled: jnp.stack([expert, sampled], axis=1), *batches)
    (judge, moments), scores = jax.lax.scan(update, (judge, moments), paired)
    scores, weights = (each.swapaxes(0, 1).reshape(2, -1) for each in (scores, paired.weight * recent[:, None]))
    return judge, moments, misfit(scores, weights)
