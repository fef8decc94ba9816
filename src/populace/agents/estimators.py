"""Learn from demonstrations. Every method but cloning is one `Rule` of the adversarial loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from populace.agents.alignment import as_rollout
from populace.agents.checks import clone_checks, reward_checks, why_not_converged
from populace.agents.options import settings_for, view_for, world_seed
from populace.agents.reward import Reward
from populace.agents.tables import as_demonstrations
from populace.agents.team import Team, watching
from populace.errors import InputError, NotConverged
from populace.learning.adversarial import Rule, learn_rewards
from populace.learning.averaged import CLONES, THOROUGH, averaged_rewards
from populace.learning.cloning import QUICK, Effort, clone
from populace.learning.policies import Policy
from populace.learning.pytrees import digest
from populace.learning.rewards import worth_lasting
from populace.learning.rounds import Course
from populace.learning.settings import Settings
from populace.learning.steps import Rollout
from populace.learning.views import CrowdView, View
from populace.learning.world import MOST_FOR_JOINT_VIEW
from populace.runtime.arguments import one_of
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.saving import PathLike
from populace.worlds import load_world

_AIRL, _GAIL = Rule("airl"), Rule("gail", temperature=0.1)
RULES = {
    "ma-airl": _AIRL,
    "airl": _AIRL,
    "mf-airl": _AIRL,
    "ma-gail": _GAIL,
    "gail": _GAIL,
    "mfirl": Rule("margin", soft=False),
    "plirl": Rule("gail", temperature=0.1, pooled=True),
    "cloning": None,
}
_MEAN_FIELD = ("mf-airl", "mfirl", "plirl")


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
        title = f"Fitted by {self.method}."
        if not self.converged:
            title = f"NOT CONVERGED: {self.method} has not caught up with the experts."
        table = Table(list(self.checks[0]), [list(check.values()) for check in self.checks])
        return [title, table, *(self.learned.summary() if self.learned else [])]


def fit(
    world: Any,
    demonstrations: Any,
    method: str | None = None,
    *,
    sees: str | None = None,
    view: str | None = None,
    partners: str = "cloned",
    seed: int = 0,
    checkpoint: PathLike | None = None,
    strict: bool = True,
    watch: Callable[[Team], bool | None] | None = None,
    **settings: Any,
) -> Imitation:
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
    shown = as_rollout(as_demonstrations(demonstrations), world, need_ends=rule is not None)

    if rule is None:
        clones = jax.device_get(_clones(lens.standardised([shown]), shown, chosen, seed))
        return Imitation(method, Team(clones, chosen.hidden), None, [clone_checks(each, shown) for each in clones])

    aimless = world.sample(world.random_actors(), chosen.copies, seed, restart=True)
    lens = lens.standardised([shown, aimless])
    own_blur = None if chosen.blur == Settings.blur else chosen.blur  # It is not in the repr.
    identity = digest(world.identity(), repr((chosen, rule, lens.kind, lens.sees, partners)), own_blur, shown)
    course = Course(seed, checkpoint, identity, watching(watch, chosen.hidden))
    if chosen.averaged and rule.judge == "airl":
        teams = [_clones(lens, shown, chosen, seed + step, THOROUGH) for step in range(CLONES)]
        findings = averaged_rewards(world, teams, chosen, course)
    else:
        company = len(world.roles) > 1 or (len(world.roles[0].agents) > MOST_FOR_JOINT_VIEW and not rule.pooled)
        clones = _clones(lens, shown, chosen, seed) if company and partners == "cloned" else None
        findings = learn_rewards(world, lens, shown, rule, chosen, course, partners=clones)

    checks = [reward_checks(finding, shown, aimless) for finding in findings]
    rewards = [worth_lasting(finding.reward, shown, aimless) for finding in findings]
    policies, networks = jax.device_get(([finding.policy for finding in findings], rewards))
    result = Imitation(method, Team(policies, chosen.hidden), Reward(networks, method), checks)
    if strict and not result.converged:
        raise NotConverged(why_not_converged(checks, chosen.rounds), result)
    return result


def _clones(view: View, shown: Rollout, settings: Settings, seed: int, effort: Effort = QUICK) -> list[Policy]:
    return [clone(view, role, shown, settings.hidden, seed, effort) for role in range(len(view.roles))]
