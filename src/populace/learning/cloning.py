"""Behaviour cloning: a policy by maximum likelihood."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.learning.optimiser import descend, new_moments
from populace.learning.policies import Chooser, Policy, new_policy
from populace.learning.rounds import require_finite
from populace.learning.steps import Rollout, draw_rows, flat, scenes
from populace.learning.views import View

HELD_OUT_SLACK = 0.005


class Effort(NamedTuple):
    """How many gradient steps to take, and the first learning rate."""

    updates: int
    rate: float


QUICK = Effort(2000, 8e-3)


def clone(view: View, role: int, demonstrations: Rollout, hidden: Sequence[int], seed: int, effort: Effort) -> Policy:
    """Training stops where a tenth of the episodes, held out, fit best."""
    rng = np.random.default_rng([seed, role])
    policy, steps = new_policy(view, role, hidden, rng), demonstrations[role]
    acted = np.asarray(steps.acted)
    held = np.arange(acted.shape[1])[:, None] % 10 == 9
    held_rows = draw_rows(acted & held if (acted & held).any() else acted, (2048,), rng)
    rows = draw_rows(acted & ~held, (effort.updates // 50, 50, 256), rng)
    chooser = _clone(policy, demonstrations, rows, held_rows, new_moments(policy.chooser), effort.rate)
    require_finite(chooser, 0)
    return Policy(chooser, view, role)


@eqx.filter_jit
def _clone(policy: Policy, demonstrations: Rollout, rows: Any, held_rows: Any, moments: Any, rate: float) -> Chooser:
    inputs = flat(policy.view.policy_input(policy.role, scenes(demonstrations, slice(-1))))
    actions = flat(demonstrations[policy.role].actions)

    def loss(chooser: Chooser, rows: Array) -> Array:
        return -chooser.assess(inputs[rows], actions[rows])[0].mean()

    def stretch(carry: Any, plan: tuple[Array, Array]) -> tuple[Any, tuple[Chooser, Array]]:
        def update(carry: Any, batch: Array) -> tuple[Any, None]:
            chooser, moments = descend(carry[0], jax.grad(loss)(carry[0], batch), carry[1], plan[1])
            return (chooser.restrained(), moments), None

        carry, _ = jax.lax.scan(update, carry, plan[0])
        return carry, (carry[0], loss(carry[0], held_rows))

    rates = rate * jnp.linspace(1, 0.02, len(rows), dtype=jnp.float32)
    _, (choosers, losses) = jax.lax.scan(stretch, (policy.chooser, moments), (rows, rates))
    # Among near ties the latest is the least noisy, since the rate has fallen.
    chosen = jnp.where(losses <= losses.min() + HELD_OUT_SLACK, np.arange(len(rows)), -1).argmax()
    return jax.tree.map(lambda leaf: leaf[chosen], choosers)
