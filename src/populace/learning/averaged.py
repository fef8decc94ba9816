"""AIRL's discriminator with chance averaged out, for a linear reward in a world where outcomes are uncertain.

On one sampled step, f = r + g h(s') - h(s) carries the luck of that step, and the discriminator does best by shrinking
whatever is paid by luck: a kill, say. We use the mean of f given the state and the action, with h the value of the
experts' play, and hold the sampler where the contest ends, at a clone of the experts. To second order the
discriminator's loss is then the mean of (f - log p)^2, which least squares minimises.

The mean of f is linear in the advantages of the reward's terms. Those are estimated from the clones' play, within the
span of the policy's scores (compatible function approximation, Sutton et al. 2000). A term that choices barely feel
can change sign from one clone to the next, so several clones take turns and their sums are pooled.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from populace.errors import InputError
from populace.learning.policies import Chooser, Policy
from populace.learning.ppo import advantages
from populace.learning.rewards import Finding, RewardNetwork, new_reward
from populace.learning.rounds import Course, Round, require_finite, run_rounds
from populace.learning.settings import Settings
from populace.learning.steps import Rollout, draw_rows, scenes
from populace.learning.views import input_sizes, joined
from populace.learning.world import World

MOST_WEIGHTS, MOST_TERMS = 2048, 64
CLONES = 8
HINGES = 96
CHUNK, FISHER_ROWS = 2048, 512
DAMPING = 1e-3


class Tally(NamedTuple):
    """One clone's sums over rounds. `K` counts the terms, a constant and the entropy, and `P` the clone's weights."""

    reward: RewardNetwork
    hinges: np.ndarray  # Fixed random features of the state, in which the terms' values are linear.
    bellman: np.ndarray  # The two sides of the least-squares temporal-difference equations.
    earned: np.ndarray
    gradients: np.ndarray  # [P, K + 1]: the policy gradient of each term and of the log-policy.
    fisher: np.ndarray  # [P, P]
    products: np.ndarray  # [K, K]: of every two terms, a step
    rounds: np.ndarray


def averaged_rewards(
    world: World, teams: Sequence[Sequence[Policy]], settings: Settings, course: Course
) -> list[Finding]:
    """Each role's reward, from `settings.rounds` of play. `teams` holds `CLONES` clones of the whole team."""
    rng = np.random.default_rng(course.seed)

    def advance(tallies: list[list[Tally]], now: Round) -> list[list[Tally]]:
        turn = now.number % len(teams)
        rollout = world.sample(teams[turn], settings.copies, int(now.rng.integers(2**31)), restart=now.first)
        rollout = tuple(steps._replace(rewards=None) for steps in jax.device_get(rollout))
        added = [_add(*pair, rollout, settings, now.rng) for pair in zip(tallies[turn], teams[turn], strict=True)]
        require_finite([tally.gradients for tally in added], now.number)
        return [*tallies[:turn], added, *tallies[turn + 1 :]]

    start = [[_open(clone, settings, rng) for clone in team] for team in teams]
    rounds = max(settings.rounds, len(teams))
    tallies = run_rounds(start, advance, rounds, course, title="Learning rewards", policies=lambda _: list(teams[0]))
    return [_solve(clone, of_role) for clone, *of_role in zip(teams[0], *tallies, strict=True)]


def _open(clone: Policy, settings: Settings, rng: np.random.Generator) -> Tally:
    _, state, terms = input_sizes(clone.view, clone.role)
    weights, basis = sum(leaf.size for leaf in jax.tree.leaves(clone.chooser)), state + HINGES + 1
    if settings.reward_hidden or weights > MOST_WEIGHTS or terms > MOST_TERMS:
        raise InputError(
            f"`averaged` needs a linear reward of up to {MOST_TERMS} terms, and a policy of up to {MOST_WEIGHTS} "
            f"weights. Here there are {terms} terms, `reward_hidden` is {list(settings.reward_hidden)}, and the policy "
            f"has {weights} weights. Set `averaged` to false, or make them smaller."
        )
    hinges = rng.normal(size=(state + 1, HINGES)).astype(np.float32) * np.float32(3 / np.sqrt(state + 1))
    count = terms + 2
    shapes = (basis, basis), (basis, count), (weights, count + 1), (weights, weights), (count, count), ()
    return Tally(new_reward(clone.view, clone.role, (), False, rng), hinges, *map(np.zeros, shapes))


def _add(tally: Tally, clone: Policy, rollout: Rollout, settings: Settings, rng: np.random.Generator) -> Tally:
    steps = rollout[clone.role]
    if not steps.acted.any():
        return tally
    inputs, terms, basis, surprise = jax.device_get(_describe(tally.reward, clone, tally.hinges, rollout))
    now, later, paid = basis[:-1][steps.acted], basis[1:][steps.acted], terms[steps.acted]
    bellman = tally.bellman + now.T @ (now - settings.discount * later)
    earned = tally.earned + now.T @ paid
    values = basis @ np.linalg.solve(bellman + np.eye(len(bellman)), earned).astype(np.float32)
    gains = np.asarray(_advantages(terms, values, steps.acted[..., None], settings.discount, settings.trace))
    gains = np.concatenate([gains - gains[steps.acted].mean(axis=0), surprise[..., None]], axis=-1)

    columns = [column.reshape(steps.acted.size, *column.shape[3:]) for column in (inputs, steps.actions, gains)]
    chunks = draw_rows(steps.acted, (max(steps.acted.sum() // CHUNK, 1), CHUNK), rng)
    gradients = np.mean([_gradients(clone.chooser, *(column[rows] for column in columns)) for rows in chunks], axis=0)
    fisher = _fisher(clone.chooser, *(column[chunks[0, :FISHER_ROWS]] for column in columns[:2]))
    return tally._replace(
        bellman=bellman,
        earned=earned,
        gradients=tally.gradients + gradients,
        fisher=tally.fisher + np.asarray(fisher),
        products=tally.products + paid.T @ paid / len(paid),
        rounds=tally.rounds + 1,
    )


def _solve(clone: Policy, tallies: Sequence[Tally]) -> Finding:
    moments = np.array([_moments(tally) for tally in tallies])
    products = np.sum([tally.products for tally in tallies], axis=0) / max(sum(tally.rounds for tally in tallies), 1)
    means, weights = products[-2], _weights(moments.mean(axis=0))
    weights[-1] += means[-1]  # As in the adversarial loop, the level includes the entropy of a step.
    layer = weights[:-1, None].astype(np.float32), weights[-1:].astype(np.float32)
    reward = eqx.tree_at(lambda old: (old.network.weights[0], old.network.biases[0]), tallies[0].reward, layer)

    pair = np.stack([_weights(half.mean(axis=0)) for half in (moments[::2], moments[1::2])])
    covariance = pair @ (products - np.outer(means, means))[:-1, :-1] @ pair.T
    agreement = covariance[0, 1] / np.sqrt(max(covariance[0, 0] * covariance[1, 1], 1e-12))
    return Finding(clone, reward, float(weights @ means[:-1]), agreement=float(agreement))


def _moments(tally: Tally) -> np.ndarray:
    """The covariances, over a clone's choices, of the terms' advantages, later entropy and the log-policy."""
    gradients, fisher = (each / max(tally.rounds, 1) for each in (tally.gradients, tally.fisher))
    return gradients.T @ np.linalg.solve(fisher + DAMPING * np.eye(len(fisher)), gradients)


def _weights(moments: np.ndarray) -> np.ndarray:
    ridge = 1e-6 * np.eye(len(moments) - 2)  # A term that no choice changes gets no weight.
    return np.linalg.solve(moments[:-2, :-2] + ridge, moments[:-2, -1] - moments[:-2, -2])


_advantages = jax.jit(advantages)


@eqx.filter_jit
def _describe(reward: RewardNetwork, clone: Policy, hinges: Any, rollout: Rollout) -> tuple[Array, ...]:
    view, steps, one = clone.view, rollout[clone.role], jnp.ones(1, jnp.float32)
    inputs = view.policy_input(clone.role, scenes(rollout, slice(-1)))
    log_policy, entropy = clone.chooser.assess(inputs, steps.actions)
    states = joined(view.state_input(clone.role, scenes(rollout)), one)
    basis = joined(states, jax.nn.relu(states @ hinges)) * steps.present[..., None]
    return inputs, joined(reward.inputs(rollout), one, entropy[..., None]), basis, log_policy + entropy


@jax.jit
def _gradients(chooser: Chooser, inputs: Any, actions: Any, gains: Any) -> Array:
    weights, rebuilt = ravel_pytree(chooser)
    _, pull_back = jax.vjp(lambda weights: rebuilt(weights).assess(inputs, actions)[0], weights)
    return jax.lax.map(lambda column: pull_back(column)[0], gains.T).T / len(gains)


@jax.jit
def _fisher(chooser: Chooser, inputs: Any, actions: Any) -> Array:
    weights, rebuilt = ravel_pytree(chooser)
    score = jax.grad(lambda weights, seen, action: rebuilt(weights).assess(seen, action)[0])
    scores = jax.vmap(score, in_axes=(None, 0, 0))(weights, inputs, actions)
    return jnp.einsum("np,nq->pq", scores, scores) / len(scores)
