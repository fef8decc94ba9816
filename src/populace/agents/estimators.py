"""Learn from demonstrations. Every method but cloning is one `Rule` of the adversarial loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from populace.agents.demonstrations import Demonstrations
from populace.agents.options import settings_for, view_for, world_seed
from populace.agents.reward import Reward
from populace.agents.tables import read_demonstrations
from populace.agents.team import Team, watching
from populace.errors import InputError, NotConverged, listing
from populace.learning.adversarial import Contest, RewardNetwork, Rule, learn_rewards
from populace.learning.averaged import CLONES, averaged_rewards
from populace.learning.networks import Mlp
from populace.learning.policies import Policy
from populace.learning.rounds import Course, digest
from populace.learning.steps import Rollout, scenes
from populace.learning.training import clone, mean_of
from populace.learning.views import CrowdView
from populace.learning.world import MOST_FOR_JOINT_VIEW
from populace.runtime.arguments import (
    one_of,
)
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.saving import PathLike
from populace.worlds import load_world

_AIRL, _GAIL = Rule("airl"), Rule("gail", temperature=0.1)
RULES = {
    "ma-airl": _AIRL, "airl": _AIRL, "mf-airl": _AIRL, "ma-gail": _GAIL, "gail": _GAIL,
    "mfirl": Rule("margin", soft=False), "plirl": Rule("gail", temperature=0.1, pooled=True), "cloning": None,
}  # fmt: skip
_MEAN_FIELD = ("mf-airl", "mfirl", "plirl")
LEAST_CONFUSION, MOST_CONFUSION, LEAST_CLOSURE, LEAST_AGREEMENT = 0.6, 1.0, 0.8, 0.7


@dataclass(frozen=True, repr=False, eq=False)
class Imitation(Result):
    """What a method learned.

    Attributes:
        method: Its name.
        team: The policies that imitate the experts.
        checks: For each role, ways to judge the fit without a true reward. `log_loss` is the policy's on the
            demonstrated actions. `confusion` is the discriminator's last loss: 0.69 when it cannot tell the team from
            the experts, 0 when it always can. `closure` is how far the team has come from random play to the experts,
            by the learned reward. With `averaged`, `agreement` is the correlation between the rewards that two halves
            of the clones give.
    """

    method: str
    team: Team
    learned: Reward | None
    checks: list[dict[str, Any]]

    @property
    def reward(self) -> Reward:
        if self.learned is None:
            raise InputError("Cloning copies the policy and learns no reward. Use the method 'ma-airl' for one.")
        return self.learned

    @property
    def converged(self) -> bool:
        return all(check["converged"] for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        reward = self.learned and self.learned.to_dict()
        return plain({"method": self.method, "converged": self.converged, "roles": self.checks, "reward": reward})

    def summary(self) -> Sequence[Block]:
        title = (
            f"Fitted by {self.method}."
            if self.converged
            else f"NOT CONVERGED: {self.method} has not caught up with the experts."
        )
        table = Table(list(self.checks[0]), [list(check.values()) for check in self.checks])
        return [title, table, *(self.learned.summary() if self.learned else [])]


def fit(
    world: Any, demonstrations: Any, method: str | None = None, *, sees: str | None = None, view: str | None = None,
    partners: str = "cloned", seed: int = 0, checkpoint: PathLike | None = None, strict: bool = True,
    watch: Callable[[Team], bool | None] | None = None, **settings: Any,
) -> Imitation:  # fmt: skip
    """Learn a reward, and policies that imitate the experts. The world's own reward is never read.

    Args:
        world: Anything that `load_world` takes.
        demonstrations: `Demonstrations`, or a table that `read_demonstrations` takes.
        method: `ma-airl` (or `airl`), `ma-gail` (or `gail`), `cloning`, or for crowds `mf-airl`, `mfirl` and `plirl`.
            The default is `mf-airl` for a crowd and `ma-airl` otherwise.
        sees: What the reward depends on: `state`, `next-state`, `state-action` or `transition`.
        view: `joint` or `crowd`, in place of the world's own view.
        partners: With several roles or a crowd, whom a sampler learns among: `cloned` experts, or `learning` ones.
        seed: The same seed gives the same fit.
        checkpoint: A file that keeps the run's state. Repeating the call resumes from it.
        strict: Whether to raise `NotConverged` if the team does not catch up with the experts.
        watch: Called with the team after each round. Returning True stops the learning.
        **settings: Fields of `Settings`, such as `rounds`.
    """
    world, seed = load_world(world), world_seed(seed)
    crowded = isinstance(view_for(world, view), CrowdView)
    method = one_of("method", method or ("mf-airl" if crowded else "ma-airl"), RULES)
    partners = one_of("kind of partners", partners, ("cloned", "learning"))
    rule, chosen = RULES[method], settings_for(world.fit_settings(), settings)
    lens = view_for(world, view or ("crowd" if method in _MEAN_FIELD and not crowded else None), sees)
    if not isinstance(demonstrations, Demonstrations):
        demonstrations = read_demonstrations(demonstrations)
    shown, roles = demonstrations.rollout(world, need_ends=rule is not None), range(len(world.roles))

    if rule is None:
        lens = lens.standardised([shown])
        team = Team(jax.device_get([clone(lens, role, shown, chosen.hidden, seed) for role in roles]), chosen.hidden)
        return Imitation(
            method, team, None, [{**_likelihood(policy, shown), "converged": True} for policy in team.policies]
        )

    aimless = world.sample(world.random_actors(), chosen.copies, seed, restart=True)
    lens = lens.standardised([shown, aimless])
    averaged = chosen.averaged and rule.judge == "airl"
    company = len(roles) > 1 or (len(world.roles[0].agents) > MOST_FOR_JOINT_VIEW and not rule.pooled)
    cloned = averaged or (company and partners == "cloned")
    clones = [clone(lens, role, shown, chosen.hidden, seed) for role in roles if cloned]
    identity = digest(world.identity(), repr((chosen, rule, lens.kind, lens.sees, partners)), shown)
    course = Course(seed, checkpoint, identity, watching(watch, chosen.hidden))
    if averaged:
        more = [[clone(lens, role, shown, chosen.hidden, seed + step) for role in roles] for step in range(1, CLONES)]
        found = averaged_rewards(world, [clones, *more], chosen, course)
        findings = [_Finding(policy, *each) for policy, each in zip(clones, found, strict=True)]
    else:
        contests = learn_rewards(world, lens, shown, rule, chosen, course, partners=clones or None)
        findings = [_finding(contest, rule) for contest in contests]
    checks = [_checks(finding, shown, aimless) for finding in findings]
    policies, networks = jax.device_get(([each.policy for each in findings], [each.reward for each in findings]))
    result = Imitation(method, Team(policies, chosen.hidden), Reward(networks, method), checks)
    if strict and not result.converged:
        behind = [check["role"] for check in checks if not check["converged"]]
        fault = "gets no steady estimate" if averaged else "plays unlike the experts"
        raise NotConverged(
            f"After {chosen.rounds} rounds {listing(behind)} still {fault}, so the reward cannot be trusted. "
            "Raise `rounds`, and check that the demonstrations come from this world.", result,
        )  # fmt: skip
    return result


class _Finding(NamedTuple):
    """One role's sampler and reward, what the one earns a step by the other, and the checks that the method has."""

    policy: Policy
    reward: RewardNetwork
    earned: float
    agreement: float | None = None
    confusion: float | None = None


def _finding(contest: Contest, rule: Rule) -> _Finding:
    losses = contest.losses[~np.isnan(contest.losses)]
    recent = contest.memory.reward_input[contest.memory.weight > 0]
    earned = float(np.mean(jax.jit(Mlp.__call__)(contest.reward.network, recent))) if len(recent) else np.nan
    confusion = None if rule.judge == "margin" or not len(losses) else losses[-max(len(losses) // 10, 1) :].mean()
    return _Finding(contest.learner.policy, contest.reward, earned, confusion=confusion)


def _checks(finding: _Finding, shown: Rollout, aimless: Rollout) -> dict[str, Any]:
    policy, reward, earned, agreement, confusion = finding
    expert, random = (mean_of(reward(rollout), rollout[reward.role].acted) for rollout in (shown, aimless))
    closure = (earned - random) / (expert - random) if expert > random else None
    # A loss far above that of guessing says that the discriminator failed, and nothing of the team.
    converged = LEAST_CONFUSION <= (confusion or 0) <= MOST_CONFUSION or (closure or 0) >= LEAST_CLOSURE
    converged &= agreement is None or agreement >= LEAST_AGREEMENT
    own = {"confusion": confusion} if agreement is None else {"agreement": agreement}
    return {**_likelihood(policy, shown), **own, "closure": closure, "converged": bool(converged)}


def _likelihood(policy: Policy, shown: Rollout) -> dict[str, Any]:
    loss = -mean_of(_log_policy(policy, shown), shown[policy.role].acted)
    return {"role": policy.view.roles[policy.role].name, "log_loss": loss}


@eqx.filter_jit
def _log_policy(policy: Policy, shown: Rollout) -> Any:
    inputs = policy.view.policy_input(policy.role, scenes(shown, slice(-1)))
    return policy.chooser.assess(inputs, shown[policy.role].actions)[0]
