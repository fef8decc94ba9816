"""Judge a fit with no true reward. `Imitation` says what each check means."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx

from populace.errors import listing
from populace.learning.policies import Policy
from populace.learning.rewards import Finding
from populace.learning.steps import Rollout, mean_of, scenes

# A loss far above that of guessing says that the discriminator failed, and nothing of the team.
LEAST_CONFUSION, MOST_CONFUSION = 0.6, 1.0
LEAST_CLOSURE = 0.8
LEAST_AGREEMENT = 0.7


def clone_checks(policy: Policy, shown: Rollout) -> dict[str, Any]:
    return {**_likelihood(policy, shown), "converged": True}


def reward_checks(finding: Finding, shown: Rollout, aimless: Rollout) -> dict[str, Any]:
    """One role's checks. `shown` is the experts' play, and `aimless` random play."""
    policy, reward, earned, agreement, confusion = finding
    expert, random = reward.mean(shown), reward.mean(aimless)
    closure = (earned - random) / (expert - random) if expert > random else None
    converged = LEAST_CONFUSION <= (confusion or 0) <= MOST_CONFUSION or (closure or 0) >= LEAST_CLOSURE
    converged &= agreement is None or agreement >= LEAST_AGREEMENT
    own = {"confusion": confusion} if agreement is None else {"agreement": agreement}
    return {**_likelihood(policy, shown), **own, "closure": closure, "converged": bool(converged)}


def why_not_converged(checks: Sequence[dict[str, Any]], rounds: int) -> str:
    behind = [check["role"] for check in checks if not check["converged"]]
    fault = "gets no steady estimate" if "agreement" in checks[0] else "plays unlike the experts"
    return (
        f"After {rounds} rounds {listing(behind)} still {fault}, so the reward cannot be trusted. "
        "Raise `rounds`, and check that the demonstrations come from this world."
    )


def _likelihood(policy: Policy, shown: Rollout) -> dict[str, Any]:
    loss = -mean_of(_log_policy(policy, shown), shown[policy.role].acted)
    return {"role": policy.view.roles[policy.role].name, "log_loss": loss}


@eqx.filter_jit
def _log_policy(policy: Policy, shown: Rollout) -> Any:
    inputs = policy.view.policy_input(policy.role, scenes(shown, slice(-1)))
    return policy.chooser.assess(inputs, shown[policy.role].actions)[0]
